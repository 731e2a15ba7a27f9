"""Plain values in a checkpoint."""

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from hedgerow.errors import UserError

FORMAT_VERSION = 1
"""Of the whole checkpoint, since each that training saves has notes."""


class Notes(tf.train.experimental.PythonState):
    """A dictionary that is saved as JSON, and replaced by a restore."""

    def __init__(self, **values: Any) -> None:
        self.values = values

    def serialize(self) -> str:
        return json.dumps({**self.values, "format_version": FORMAT_VERSION})

    def deserialize(self, string_value: str) -> None:
        self.values = _parse(string_value, "the checkpoint")


def read(prefix: Path, name: str) -> dict[str, Any] | None:
    """The notes that the checkpoint holds under `name`, if it has any."""
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
    except tf.errors.OpError:
        raise UserError(f"{prefix} is not a readable checkpoint. Name another.") from None
    key = f"{name}/.ATTRIBUTES/py_state"
    return _parse(reader.get_tensor(key), str(prefix)) if reader.has_tensor(key) else None


def _parse(text: str | bytes, source: str) -> dict[str, Any]:
    values = json.loads(text)
    if values.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise UserError(f"{source} is of a later release. Upgrade hedgerow.")
    return values
