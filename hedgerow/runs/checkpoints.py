"""Saves checkpoints, finds them, and reads the weights in them.

A checkpoint holds `weights/NAME` for each weight, `averages/NAME` under a moving average, and
whatever else a resume needs. Names, and not positions, let it load into a changed model.
"""

import logging
import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from hedgerow.errors import RunError, UserError
from hedgerow.io import files, storage

logger = logging.getLogger(__name__)

_INDEX = re.compile(r"ckpt-(\d+)\.index")
_DATA = r"data-\d+-of-\d+"
_KEY = re.compile(r"(weights|averages)/([^/]+)/\.ATTRIBUTES/VARIABLE_VALUE")
_OUT_OF_REACH = "permission denied|HTTP|retry attempts|unavailable|timed out|input/output error"
_DAMAGE = (tf.errors.OpError, IndexError, RuntimeError, ValueError)


class Checkpoints:
    """The `ckpt-STEP` files of one folder."""

    def __init__(self, folder: Path, keep: int = 1) -> None:
        self.folder = folder
        self._keep = keep

    def steps(self) -> list[int]:
        found = (_INDEX.fullmatch(path.name) for path in self.folder.glob("ckpt-*.index"))
        return sorted(int(match[1]) for match in found if match)

    def prefix(self, step: int) -> Path:
        return self.folder / f"ckpt-{step}"

    def latest(self) -> int | None:
        """Returns the newest step whose checkpoint is whole."""
        steps = self.steps()
        for step in reversed(steps):
            if _is_whole(self.prefix(step)):
                return step
            logger.warning("%s is damaged, so it is passed over.", self.prefix(step))
        if steps:
            raise UserError(
                f"every checkpoint in {self.folder} is damaged. Restore one, or train in a new "
                "directory."
            )
        return None

    def save(self, checkpoint: tf.train.Checkpoint, step: int) -> None:
        """Writes `checkpoint`, and only then removes the oldest."""
        try:
            with files.writing(self.prefix(step), tf.errors.OpError):
                # TensorFlow writes the data under a temporary name, and the index last.
                checkpoint.write(str(self.prefix(step)))
                for path in self.folder.glob(f"ckpt-{step}.*"):
                    files.flush(path)
        finally:
            self._remove_drafts()
        kept = [known for known in self.steps() if known <= step][-self._keep :]
        point_at(self.folder, [self.prefix(known) for known in kept])
        for old in set(self.steps()) - set(kept):
            for path in self._named(rf"ckpt-{old}\.(index|{_DATA})")[::-1]:
                path.unlink()

    def _remove_drafts(self) -> None:
        """Removes the files of a save that failed, or that a kill cut short."""
        for path in self._named(r"ckpt-\d+_temp(_[0-9a-f]+)?"):
            tf.io.gfile.rmtree(str(path))
        whole = {f"ckpt-{step}" for step in self.steps()}
        for path in self._named(rf"ckpt-\d+\.{_DATA}(\.tempstate\d+)?"):
            if path.stem not in whole:
                path.unlink()

    def _named(self, pattern: str) -> list[Path]:
        """Matches whole names, since a user's copy such as `ckpt-300-keep` begins like ours."""
        return sorted(p for p in self.folder.glob("ckpt-*") if re.fullmatch(pattern, p.name))


def point_at(folder: Path, prefixes: list[Path]) -> None:
    """Has `tf.train.latest_checkpoint(folder)` give the last of `prefixes`, even after a move."""
    names = ["/".join(prefix.parts[len(folder.parts) :]) for prefix in prefixes]
    state = tf.compat.v1.train.generate_checkpoint_state_proto("/", names[-1], names)
    files.write_text(folder / "checkpoint", str(state))


def read_weights(prefix: Path) -> dict[str, np.ndarray]:
    """Reads the weights to evaluate: each one's moving average, where it has one."""
    groups: dict[str, dict[str, np.ndarray]] = {"weights": {}, "averages": {}}
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(storage.literal(prefix))
        for key in reader.get_variable_to_shape_map():
            if match := _KEY.fullmatch(key):
                # TensorFlow writes a slash in a name as ".S", and a dot as "..".
                name = re.sub(r"\.(.)", lambda m: "/" if m[1] == "S" else ".", match[2])
                groups[match[1]][name] = np.asarray(reader.get_tensor(key))
    except _DAMAGE:
        raise UserError(f"{prefix} is not a readable checkpoint. Name another.") from None
    return groups["weights"] | groups["averages"]


def _is_whole(prefix: Path) -> bool:
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(storage.literal(prefix))
        keys = reader.get_variable_to_shape_map()
        for key in keys:
            reader.get_tensor(key)  # Verifies the tensor's checksum.
    except _DAMAGE as error:
        # The reader wraps most of the file system's errors in a plain `OpError`.
        if re.search(_OUT_OF_REACH, str(error).replace(str(prefix), ""), re.IGNORECASE):
            raise RunError(f"{prefix} cannot be read now: {error}. Try again.") from None
        return False
    return bool(keys)
