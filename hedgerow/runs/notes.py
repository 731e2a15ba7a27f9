"""Stores plain values, such as a run's privacy ledger, in a checkpoint."""

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from hedgerow import versions
from hedgerow.errors import UserError
from hedgerow.io import storage


class Notes(tf.train.experimental.PythonState):
    """A dictionary that is saved as JSON, and replaced by a restore."""

    def __init__(self, **values: Any) -> None:
        self.values = values

    def serialize(self) -> str:
        return json.dumps(versions.CHECKPOINT.stamp(self.values))

    def deserialize(self, string_value: str) -> None:
        self.values = _parse(string_value, "the checkpoint")


def read(prefix: Path, name: str) -> dict[str, Any] | None:
    """Reads the notes that the checkpoint holds under `name`, or returns None."""
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(storage.literal(prefix))
    except tf.errors.OpError:
        raise UserError(f"{prefix} is not a readable checkpoint. Name another.") from None
    key = f"{name}/.ATTRIBUTES/py_state"
    return _parse(reader.get_tensor(key), str(prefix)) if reader.has_tensor(key) else None


def _parse(text: str | bytes, source: str) -> dict[str, Any]:
    values = versions.CHECKPOINT.upgrade(json.loads(text), source)
    del values[versions.KEY]
    return values
