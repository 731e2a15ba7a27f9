"""An export's folder, which appears whole or not at all."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hedgerow.errors import UserError, some

REPORT = "report.json"
FORMAT_VERSION = 1


def read_report(path: Path) -> dict[str, Any] | None:
    """The report, if `path` is an export's folder."""
    try:
        report = json.loads((path / REPORT).read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(report, dict) or not {"format_version", "files"} <= report.keys():
        return None
    if report["format_version"] != FORMAT_VERSION:
        raise UserError(f"{path} was exported by a later release. Upgrade hedgerow.")
    return report


def list_files(path: Path) -> list[str]:
    found = (file for file in path.rglob("*") if not file.is_dir() or file.is_symlink())
    return sorted(file.relative_to(path).as_posix() for file in found)


def check_replaceable(path: Path, source: Path | None = None) -> None:
    """Only an empty folder or an earlier export, with nothing added to it, may be replaced."""
    if source and path.resolve() == source.resolve():
        raise UserError(f"{path} is the model to read, and would be lost. Give another --output.")
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Give a folder as --output.")
    ours = {REPORT, *report["files"]} if (report := read_report(path)) else set()
    if others := [name for name in list_files(path) if name not in ours]:
        raise UserError(f"{path} holds other files: {some(others)}. Give a new folder as --output.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `path` only if the block ends well."""
    path = path.resolve()
    draft, old = (path.with_name(f".{path.name}.{os.getpid()}.{end}") for end in ("draft", "old"))
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise UserError(f"{path.parent}: {error.strerror}. Give another --output.") from None
    try:
        yield draft
        check_replaceable(path)
        if path.exists():
            path.rename(old)
        draft.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
