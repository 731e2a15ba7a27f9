"""The folder that `predict` fills."""

import contextlib
import errno
import json
import logging
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
from PIL import Image

from hedgerow import versions
from hedgerow.errors import UserError, some
from hedgerow.inference.video import BrokenVideoError
from hedgerow.io import files
from hedgerow.io.outputs import PREDICTED_LABELS, PREDICTING, PREDICTIONS

logger = logging.getLogger(__name__)

_PICTURES = ("masks", "overlays")
COCO_FILES = (PREDICTED_LABELS, "coco_results.json")
_MANIFEST = ".predicted.json"
_PICTURE_SUFFIXES = (".png", ".jpg", ".mp4")
# These would fail every other picture too.
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class PredictionFolder:
    """Collects `predict`'s files out of sight, and then swaps them for those of the last command.

    A manifest holds the checksum of each file that was written. No other file is ever replaced or
    removed, and neither is one that somebody has changed since.

    Args:
        path: The folder.
        coco_files: Those of `COCO_FILES` that this command may write.
    """

    def __init__(self, path: Path, coco_files: Sequence[str] = ()) -> None:
        self.path, self.lines, self._size = path, 0, 0
        self._names = PREDICTIONS, *coco_files
        self._drafts = path / PREDICTING
        self._finished = self._drafts / "finished"

    def check(self) -> None:
        """Refuses a folder in which someone else's files would be replaced, or mixed with ours."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Give a folder as --output.")
        self._replaceable()

    def holds(self, file: Path) -> bool:
        """Whether `file` lies where this folder keeps its pictures."""
        homes = ((self.path / name).resolve() for name in _PICTURES)
        return any(map(file.resolve().is_relative_to, homes))

    @contextlib.contextmanager
    def filling(self) -> Iterator[None]:
        """Locks the folder and opens `predictions.jsonl`, for the length of the block.

        The files of a stopped command are kept too, unless they would replace earlier ones.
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
                    self._swap()

    def add_line(self, line: dict[str, Any]) -> None:
        self._size += self._file.write(json.dumps(line) + "\n")
        self.lines += 1

    def draft(self, name: str) -> Path:
        """Returns where to write a file until it is whole."""
        return self._drafts / name

    def keep(self, name: str) -> None:
        """Adds the finished draft `name` to the output."""
        files.flush(self.draft(name))
        self.draft(name).replace(self._finished / name)

    def save(self, picture: Image.Image, name: Path) -> bool:
        """Stores a picture under the relative `name`, as `publish` does."""
        picture.save(draft := self.draft(f"picture{name.suffix}"), quality=90)
        return self.publish(draft, name)

    def publish(self, draft: Path, name: Path) -> bool:
        """Adds `draft` to the output as `name`. If it cannot, it warns and returns False."""
        try:
            (self._finished / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self._finished / name)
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
            shutil.rmtree(self._finished, ignore_errors=True)  # What a killed command left.
            self._finished.mkdir()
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
            if is_new and not any(self.path.iterdir()):
                self.path.rmdir()

    def _swap(self) -> None:
        """Removes the last command's files, and moves the finished ones into their place."""
        earlier, new = self._replaceable(), _checksums(self._finished)
        # Both are listed meanwhile, so that the next command can clear up after a kill.
        self._write_manifest([*earlier.items(), *new.items()])
        for name in earlier:
            (self.path / name).unlink()
            for parent in Path(name).parents[:-1]:
                with contextlib.suppress(OSError):
                    (self.path / parent).rmdir()
        for name in new:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._finished / name, self.path / name)
        self._write_manifest(new.items())

    def _replaceable(self) -> dict[str, int]:
        """Returns the last command's unchanged files. It refuses any other that is in the way."""
        present, listed = _checksums(self.path), self._read_manifest()
        ours = {name: crc for name, crc in present.items() if (name, crc) in listed}
        others = [n for n in present if n not in ours and (n in self._names or n not in COCO_FILES)]
        others += [name for name in _PICTURES if (self.path / name).is_file()]
        others += [name for name in self._names if (self.path / name).is_dir()]
        if others:
            raise UserError(
                f"{self.path} holds other files, which are not as `predict` wrote them: "
                f"{some(others, 3)}. Move them away, or give another --output."
            )
        return ours

    def _read_manifest(self) -> set[tuple[str, int]]:
        path = self.path / _MANIFEST
        try:
            stored = versions.PREDICTED.upgrade(json.loads(path.read_bytes()), path)
            return {(name, crc) for name, crc in stored["files"]}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return set()

    def _write_manifest(self, checksums: Iterable[tuple[str, int]]) -> None:
        content = versions.PREDICTED.stamp({"files": list(checksums)})
        files.write_text(self.path / _MANIFEST, json.dumps(content))


def _checksums(folder: Path) -> dict[str, int]:
    """Returns the CRC-32 of each file in `folder` that `predict` could have written, by name."""
    found = [folder / name for name in (PREDICTIONS, *COCO_FILES)]
    for name in _PICTURES:
        below = sorted((folder / name).rglob("*"))
        found += [file for file in below if file.suffix.lower() in _PICTURE_SUFFIXES]
    return {file.relative_to(folder).as_posix(): _crc(file) for file in found if file.is_file()}


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
    return crc
