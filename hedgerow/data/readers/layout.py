"""Finds files and splits in users' folders."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from hedgerow.configs.task import DataConfig
from hedgerow.errors import UserError
from hedgerow.inference import images
from hedgerow.io import storage

MAX_ANNOTATION_BYTES = 2**31

_SPLITS = {
    "train": re.compile(r"train(ing)?"),
    "validation": re.compile(r"val(id(ation)?)?|dev|eval"),
    "test": re.compile(r"test(ing)?|t10k"),
}
_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir", "__pycache__")


def split_name(name: str) -> str | None:
    """`train`, `validation` or `test`, if `name` is a usual spelling of one, such as `val2017`."""
    word = re.sub(r"[_ -]?(\d{4}|set|data)$", "", name.casefold())
    return next((split for split, spelling in _SPLITS.items() if spelling.fullmatch(word)), None)


def by_split(paths: Iterable[Path]) -> dict[str, Path]:
    """Those of `paths` that are named after a split."""
    found: dict[str, Path] = {}
    for path in paths:
        if split := split_name(path.stem if path.is_file() else path.name):
            if split in found:
                raise UserError(
                    f"{found[split]} and {path} could both be the {split} data. "
                    "Give each split's own path."
                )
            found[split] = path
    return found


def existing(path: str | Path, key: str = "input_path") -> Path:
    place = storage.locate(path)
    if not place.exists():
        raise UserError(f"{path} does not exist. Give the data's path as {key}.")
    return place


def refuse_unused(params: DataConfig, *keys: str) -> None:
    """For `keys` that the format at `params.input_path` has no use for."""
    if given := [key for key in keys if getattr(params, key)]:
        raise UserError(
            f"{params.input_path} is in a format that does not use {given[0]}. Remove that key."
        )


def entries(folder: Path) -> list[Path]:
    """What `folder` holds, in order, without what operating systems leave lying about."""
    try:
        return sorted((p for p in folder.iterdir() if _is_content(p.name)), key=lambda p: p.name)
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Give a folder that can be read.") from None


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def child(folder: Path, *names: str) -> Path | None:
    """The first entry of `folder` that has one of `names`, in any letter case."""
    present = {path.name.casefold(): path for path in entries(folder)} if folder.is_dir() else {}
    return next((present[name.casefold()] for name in names if name.casefold() in present), None)


def files_below(folder: Path, suffixes: tuple[str, ...] = images.SUFFIXES) -> list[Path]:
    """The files with one of `suffixes`, in any letter case and at any depth, in order."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in storage.walk(folder):
        real = os.path.realpath(parent)
        # A link back to a parent would otherwise be followed without end.
        folders[:] = [] if real in visited else sorted(filter(_is_content, folders))
        if real not in visited:
            wanted = (name for name in sorted(names) if name.lower().endswith(suffixes))
            found += [type(folder)(parent, name) for name in wanted if _is_content(name)]
        visited.add(real)
    return found


def is_image_name(name: str) -> bool:
    return name.lower().endswith(images.SUFFIXES)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise UserError(
                f"{path} is over the limit of {MAX_ANNOTATION_BYTES:,} bytes. Split it."
            )
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Give a file that can be read.") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something other than a `#` comment, stripped, each with its number."""
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def locate(name: str, folders: Iterable[Path]) -> Path | None:
    """The file that a list or an annotation calls `name`, in the first folder that has it."""
    relative = name.replace("\\", "/")
    for folder in folders:
        # Pascal VOC's lists start their relative paths with a slash.
        for candidate in (folder / relative, folder / relative.lstrip("/")):
            with contextlib.suppress(OSError):  # Such as a name that is too long.
                if candidate.is_file():
                    return candidate
    return None


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _CLUTTER
