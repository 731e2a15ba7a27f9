"""The folder that `predict` fills."""

import contextlib
import errno
import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from PIL import Image

from hedgerow.errors import UserError
from hedgerow.inference.video import BrokenVideoError
from hedgerow.io import files
from hedgerow.io.outputs import PREDICTING, PREDICTIONS

logger = logging.getLogger(__name__)

PICTURES = ("masks", "overlays")
# These would fail every other picture too.
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class PredictionFolder:
    """Writes `predict`'s lines and pictures as drafts, and moves each in place when it is whole.

    Drafts have short names, whatever the length of the final ones.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.lines, self._size = path, 0, 0
        # After a kill it also marks the pictures as ours. The next command clears it away.
        self._drafts = path / PREDICTING

    @property
    def is_ours(self) -> bool:
        return (self.path / PREDICTIONS).exists() or self._drafts.exists()

    def check(self) -> None:
        """Refuses a folder in which someone else's files would be replaced."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Give a folder as --output.")
        if (taken := self._taken()) and not self.is_ours:
            raise UserError(f"{taken[0]} holds other files. Give another --output.")

    @contextlib.contextmanager
    def filling(self) -> Iterator[None]:
        """Locks the folder and opens `predictions.jsonl`, for the length of the block.

        The lines of a stopped command are kept too, unless they would replace earlier ones.
        """
        final = self.path / PREDICTIONS
        with self._claimed(), files.writing(final):
            is_done = False
            try:
                with self.draft(PREDICTIONS).open("w") as self._file:
                    yield
                is_done = True
            except BrokenVideoError:
                is_done = True
                raise
            finally:
                # A full disk may have cut the last line.
                is_whole = self.lines and self._size == self.draft(PREDICTIONS).stat().st_size
                if is_whole and (is_done or not final.exists()):
                    self.keep(PREDICTIONS)

    def add_line(self, line: dict[str, Any]) -> None:
        self._size += self._file.write(json.dumps(line) + "\n")
        self.lines += 1

    def draft(self, name: str) -> Path:
        return self._drafts / name

    def keep(self, name: str) -> None:
        """Puts the finished draft `name` in its place."""
        files.flush(self.draft(name))
        self.draft(name).replace(self.path / name)

    def save(self, picture: Image.Image, name: Path) -> bool:
        """Stores a picture under the relative `name`, as `publish` does."""
        picture.save(draft := self.draft(f"picture{name.suffix}"), quality=90)
        return self.publish(draft, name)

    def publish(self, draft: Path, name: Path) -> bool:
        """Moves `draft` to the relative `name`. If it cannot, it warns and returns False."""
        try:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self.path / name)
        except OSError as error:
            if error.errno in _FATAL:
                raise
            logger.warning("%s cannot be written: %s.", self.path / name, error.strerror)
            return False
        return True

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        is_new = not self.path.exists()
        lock = filelock.FileLock(self.draft("lock"))
        try:
            self._drafts.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"another process is predicting into {self.path}. Give another --output."
            ) from None
        except OSError as error:
            raise UserError(f"{self.path}: {error.strerror}. Give another --output.") from None
        try:
            yield
        finally:
            shutil.rmtree(self._drafts, ignore_errors=True)
            lock.release()
            if self._taken() and not self.is_ours:
                self._drafts.mkdir()
            elif is_new and not any(self.path.iterdir()):
                self.path.rmdir()

    def _taken(self) -> list[Path]:
        return [self.path / name for name in PICTURES if any((self.path / name).glob("*"))]
