"""Stores the paths that lie inside an output folder as relative ones, so that it can be moved."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hedgerow.io import outputs

SCHEME = "here://"
"""Starts a path from the folder of the file that holds it. A plain relative path starts from the
working directory."""


def relative(values: Any, folder: Path) -> Any:
    """`values`, as a file in `folder` stores them."""
    top, home = (os.path.abspath(each) for each in (outputs.top_of(folder), folder))

    def stored(text: str) -> str:
        is_inside = "://" not in str(folder) and f"{text}/".startswith(f"{top}/")
        return SCHEME + os.path.relpath(text, home) if is_inside else text

    return _each_text(values, stored)


def absolute(values: Any, folder: Path) -> Any:
    """The inverse of `relative`."""

    def read(text: str) -> str:
        is_relative = text.startswith(SCHEME)
        return os.path.abspath(folder / text.removeprefix(SCHEME)) if is_relative else text

    return _each_text(values, read)


def _each_text(values: Any, change: Callable[[str], str]) -> Any:
    if isinstance(values, dict):
        return {key: _each_text(value, change) for key, value in values.items()}
    if isinstance(values, list):
        return [_each_text(value, change) for value in values]
    return change(values) if isinstance(values, str) else values
