"""Opens a checkpoint as the model that evaluation, prediction and export all use."""

import logging
from pathlib import Path
from typing import Any

import tf_keras

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.core import checkpoints, runtime, weights
from hedgerow.core.evaluator import Evaluator
from hedgerow.core.task import Task
from hedgerow.core.trainer import saved_variables
from hedgerow.errors import UserError, some
from hedgerow.graph import cost

logger = logging.getLogger(__name__)


def load_model(task: Task, prefix: Path) -> tf_keras.Model:
    """In float32 whatever it was trained in, with the averaged weights if there are any."""
    with runtime.precision("float32"):
        model = task.build_model()
        variables = saved_variables(task, task.apply_techniques(model))
        values = checkpoints.read_weights(prefix)
        misfits = [
            name
            for name, variable in variables.items()
            if name not in values or values[name].shape != tuple(variable.shape)
        ]
        if misfits:
            raise UserError(
                f"{prefix} is of another model than the config describes: {some(misfits, 3)} "
                "differ. Use the run's own params.yaml."
            )
        weights.restore(variables, values, str(prefix))
        return task.finalize(model)


def results(
    config: ExperimentConfig, task: Task, model: tf_keras.Model, step: int, splits: list[str]
) -> dict[str, Any]:
    """The model's part of `results.json`, scored on those of `splits` that there is data for."""
    figures = {
        "experiment": config.experiment,
        "step": step,
        "weights_sha256": weights.sha256(model),
    }
    for split in splits:
        params = getattr(config.task, f"{split}_data")
        if task.has_data(params):
            cap = config.trainer.validation_steps if split == "validation" else -1
            figures[split] = Evaluator(task, model, params).score(cap)
    # A user's own task may have a model that is no graph of layers.
    if getattr(model, "inputs", None):
        figures["model"] = cost.totals(cost.by_layer(model))
    return figures
