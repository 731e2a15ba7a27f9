"""Records a run's figures in `metrics.jsonl` and for TensorBoard."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from hedgerow.io import files


class History:
    """A run's log of figures, in lines such as `{"step": 100, "split": "train", "loss": 0.3}`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writers: dict[str, tf.summary.SummaryWriter] = {}

    def read(self) -> list[dict[str, Any]]:
        entries = []
        # A killed run may have left half a line, and a power cut a line of zeros.
        for line in self._path.read_bytes().split(b"\n")[:-1] if self._path.exists() else ():
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def flush(self) -> None:
        with files.writing(self._path):
            files.flush(self._path)

    def rewind(self, step: int) -> None:
        """Drops what was logged after `step`, since a resume logs it again."""
        kept = [entry for entry in self.read() if 0 < entry["step"] <= step]
        files.write_text(self._path, "".join(json.dumps(entry) + "\n" for entry in kept))

    def log(self, split: str, step: int, figures: Mapping[str, Any]) -> None:
        numbers = scalars(figures)
        with files.writing(self._path), self._path.open("a") as file:
            file.write(json.dumps({"step": step, "split": split, **numbers}) + "\n")
        with files.writing(folder := self._path.parent / split, tf.errors.OpError):
            if split not in self._writers:
                self._writers[split] = tf.summary.create_file_writer(str(folder))
            with self._writers[split].as_default(step=step):
                for name, value in numbers.items():
                    tf.summary.scalar(name, value)
            self._writers[split].flush()


def scalars(figures: Mapping[str, Any]) -> dict[str, float]:
    """Returns the figures that are single numbers."""
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}
