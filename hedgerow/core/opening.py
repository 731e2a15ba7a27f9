"""Opens a checkpoint as the model that evaluation, prediction and export all use."""

from pathlib import Path

import tf_keras

from hedgerow.core import checkpoints, runtime, weights
from hedgerow.core.task import Task
from hedgerow.core.trainer import saved_variables
from hedgerow.errors import UserError, some


def load_model(task: Task, prefix: Path, dtype: str = "float32") -> tf_keras.Model:
    """The finished model, with the averaged weights if there are any."""
    with runtime.precision(dtype):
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
