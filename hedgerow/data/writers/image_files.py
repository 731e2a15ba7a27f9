"""Points label files at the original images."""

import itertools
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from hedgerow.data.readers import user_files
from hedgerow.data.records import Record
from hedgerow.inference import images
from hedgerow.io import cache

# With any suffix, a name then fits in the usual 255 bytes.
_LONGEST_STEM = 230


class Stems:
    """Gives each image a stem of its own, for files that lie in one folder.

    Args:
        reserved: Stems that mean something else to the format.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)

    def of(self, record: Record) -> str:
        """Returns the image's own stem, or if that is taken, one with its folder's name."""
        if not isinstance(record.image, images.File):
            return self._first_free([f"image_{len(self._taken)}"])
        path = Path(record.image.path)
        return self._first_free([path.stem, f"{path.parent.name}_{path.stem}"])

    def _first_free(self, wanted: list[str]) -> str:
        cut = [os.fsencode(each)[:_LONGEST_STEM].decode(errors="ignore") for each in wanted]
        stems = [each.lstrip(".") or "image" for each in cut]
        numbered = (f"{stems[-1]}_{number}" for number in itertools.count(2))
        every = itertools.chain(stems, numbered)
        stem = next(each for each in every if user_files.fold(each) not in self._taken)
        self._taken.add(user_files.fold(stem))
        return stem


def local_path(record: Record) -> str | None:
    """Returns the absolute path of a record's image, unless that is no lasting local file."""
    if not isinstance(record.image, images.File) or "://" in record.image.path:
        return None
    path = Path(record.image.path)
    folder = path.parent.resolve()
    # An archive is unpacked into the cache, which may be emptied at any time.
    return (
        None if folder.is_relative_to(cache.cache_folder().resolve()) else str(folder / path.name)
    )


def place(record: Record, folder: Path, stem: str) -> str:
    """Puts a record's image in `folder`, as `link` does, and returns its name there."""
    suffix = Path(record.image.path).suffix if isinstance(record.image, images.File) else ""
    if suffix.lower() not in images.SUFFIXES:
        with record.image.open() as image:
            suffix = {"JPEG": ".jpg", None: ".png"}.get(image.format, f".{image.format}".lower())
    link(record, folder / f"{stem}{suffix}")
    return f"{stem}{suffix}"


def link(record: Record, path: Path) -> None:
    """Makes `path` a link to a record's image. If it cannot, it copies the image's bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if original := local_path(record):
        try:
            path.symlink_to(os.path.realpath(original))
        except FileExistsError:
            raise
        except OSError:  # Not every file system has links.
            shutil.copyfile(original, path)
    elif encoded := getattr(record.image, "encoded", None):
        path.write_bytes(encoded())
    else:
        record.image.open().save(path, "PNG")


def path_or_copy(record: Record, home: Path, folder: str, stem: str) -> str:
    """Returns the image's absolute path. One that has none is copied to `folder` within `home`."""
    return local_path(record) or Path(folder, place(record, home / folder, stem)).as_posix()
