"""Opens a checkpoint as the model that evaluation, prediction and export all use."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.core.task import Task
from hedgerow.distributed import runtime
from hedgerow.errors import UserError, some
from hedgerow.runs import checkpoints, notes, weights


def load_model(task: Task, prefix: Path, dtype: str = "float32") -> tf_keras.Model:
    """Builds the finished model with a checkpoint's weights, averaged if it has averages."""
    with runtime.precision(dtype):
        model = task.build_model()
        variables = weights.saved_variables(task, task.apply_techniques(model))
        weights.restore(variables, fitting_values(variables, prefix), str(prefix))
        return task.finalize(model)


def fitting_values(variables: dict[str, tf.Variable], prefix: Path) -> dict[str, np.ndarray]:
    """Reads the checkpoint's weights, and refuses it unless each of `variables` has one."""
    notes.read(prefix, "notes")  # Refuses a later format.
    values = checkpoints.read_weights(prefix)
    misfits = [
        name
        for name, variable in variables.items()
        if name not in values or values[name].shape != tuple(variable.shape)
    ]
    if misfits:
        raise UserError(
            f"{prefix} is of another model than the config describes: {some(misfits, 3)} differ. "
            "Use the run's own params.yaml, and the code that it was trained with."
        )
    return values
