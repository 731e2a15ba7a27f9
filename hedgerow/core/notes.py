"""Plain values in a checkpoint."""

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from hedgerow.errors import UserError


class Notes(tf.train.experimental.PythonState):
    """A dictionary that is saved as JSON, and replaced by a restore."""

    def __init__(self, **values: Any) -> None:
        self.values = values

    def serialize(self) -> str:
        return json.dumps(self.values)

    def deserialize(self, string_value: str) -> None:
        self.values = json.loads(string_value)


def read(prefix: Path, name: str) -> dict[str, Any] | None:
    """The notes that the checkpoint holds under `name`, if it has any."""
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
    except tf.errors.OpError:
        raise UserError(f"{prefix} is not a readable checkpoint. Name another.") from None
    key = f"{name}/.ATTRIBUTES/py_state"
    return json.loads(reader.get_tensor(key)) if reader.has_tensor(key) else None
