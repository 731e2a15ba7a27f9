"""Opens a run as a function from pixels to predictions."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.core.run_directory import RunDirectory
from hedgerow.core.task import Task
from hedgerow.workflows import resolving, trained


@dataclasses.dataclass(frozen=True)
class Predictor:
    config: ExperimentConfig
    task: Task
    run: Callable[[np.ndarray], dict[str, np.ndarray]]


def open_model(
    path: Path, overrides: Sequence[str] = (), checkpoint: str | None = None
) -> Predictor:
    directory = RunDirectory(path)
    config = directory.config(overrides)
    task = resolving.task_of(config)
    model = trained.load_model(task, directory.find_checkpoint(checkpoint)[1])
    function = tf.function(lambda pixels: task.decode(model(pixels)), reduce_retracing=True)
    return Predictor(config, task, lambda x: tf.nest.map_structure(np.asarray, function(x)))
