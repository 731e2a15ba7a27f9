"""Opens a run or an export as a function from pixels to predictions."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.task import DataConfig
from hedgerow.core import scorer
from hedgerow.errors import UserError
from hedgerow.export import directory, formats
from hedgerow.export.saved_model import TensorFlowRuntime
from hedgerow.export.serving import Serving
from hedgerow.inference.runtimes.runtime import Outputs, Runtime
from hedgerow.io.storage import BucketPath
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks.image_task import ImageTask
from hedgerow.workflows import resolving


@dataclasses.dataclass(frozen=True)
class Predictor:
    task: ImageTask
    runtime: Runtime
    raw_outputs: bool = False

    def run(self, pixels: np.ndarray) -> Outputs:
        outputs = self.runtime.run(pixels)
        if not self.raw_outputs:
            return outputs
        decoded = self.task.decode_raw(tf.nest.map_structure(tf.constant, outputs))
        return tf.nest.map_structure(np.asarray, decoded)

    def score(self, params: DataConfig, batches: Sequence[int] = ()) -> dict[str, Any]:
        """The task's own figures on a whole split, or on some of its `batches`."""
        feed, counter = self.task.evaluation_feed(params), self.task.build_scorer(params)
        assert counter is not None
        examples = 0
        for step in batches or range(feed.steps):
            batch = feed.batch(step)
            rows = np.flatnonzero(batch["weight"])
            if len(rows):
                predictions = self.run(batch["image"][rows])
                scorer.add_batch(counter, batch["index"][rows], batch["weight"][rows], predictions)
                examples += len(rows)
        unreadable = len(self.task.unreadable(params))
        return {
            **counter.result(counter.rows()),
            "examples": examples,
            **({"unreadable": unreadable} if unreadable else {}),
        }


def exported_file(path: Path) -> dict[str, Any] | None:
    """The report of an export that has a runtime. Weights alone open as a run does."""
    report = directory.read_report(path)
    return report if report and report["format"] != "weights" else None


def of_model(task: ImageTask, model: tf_keras.Model) -> Predictor:
    function = Serving(model, task.decode, model.input_shape).function()
    return Predictor(task, TensorFlowRuntime(function.get_concrete_function(), function))


def open_model(
    path: Path, overrides: Sequence[str] = (), checkpoint: str | None = None, threads: int = 0
) -> tuple[ExperimentConfig, Predictor]:
    """With `threads` at 0, a runtime uses every core."""
    run = RunDirectory.finished(path)
    config = run.config(overrides)
    task = resolving.as_image_task(resolving.task_of(config))
    report = exported_file(path)
    if report is None:
        return config, of_model(task, opening.load_model(task, run.find_checkpoint(checkpoint)[1]))
    if checkpoint:
        raise UserError(f"{path} is an export, which has one set of weights. Remove --checkpoint.")
    if config.task.model != run.config().task.model:
        raise UserError(f"the model in {path} is fixed. Override task.model, and export again.")
    if isinstance(path, BucketPath):
        raise UserError(f"runtimes open local files only. Copy {path} to this machine.")
    file_format = formats.get(report["format"])
    try:
        runtime = file_format.load(path / file_format.file, threads or os.cpu_count() or 1)
    except Exception as error:  # Each runtime has its own classes of error.
        raise UserError(
            f"{path / file_format.file} does not load ({error}). Export it again."
        ) from None
    return config, Predictor(task, runtime, report["raw_outputs"])
