"""Keeps decoded images, and what was worked out from image files, in memory."""

import functools
import os
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from hedgerow.inference import images

R = TypeVar("R")

MAX_BYTES = 2**30
_MOST_FILES = 2**17


class ImageCache:
    """Holds decoded images until it is full. Under a shuffled cycle, evicting would not pay."""

    def __init__(self) -> None:
        self._held: dict[Hashable, Any] = {}
        self._room = MAX_BYTES

    def get(self, key: Hashable, load: Callable[[], Any]) -> Any:
        """Returns the image or array under `key`, which the caller must not change."""
        if key in self._held:
            return self._held[key]
        value = load()
        size = _bytes(value)
        if size <= self._room:
            self._room -= size
            self._held[key] = value
        return value


def can_hold(sizes: Iterable[tuple[int, int]], least_side: int) -> bool:
    """Whether colour images of these sizes fit, once they are shrunk towards `least_side`."""
    areas = (w * h / max(1, min(w, h) // least_side) ** 2 for w, h in sizes)
    return 4 * sum(areas) <= MAX_BYTES


def until_changed(function: Callable[..., R]) -> Callable[..., R]:
    """Caches what `function` returns for a local file, until that file changes."""

    @functools.lru_cache(maxsize=_MOST_FILES)
    def remembered(source: images.File, stamp: Hashable, *arguments: Hashable) -> R:
        return function(source, *arguments)

    @functools.wraps(function)
    def call(source: images.Source, *arguments: Hashable) -> R:
        if not isinstance(source, images.File) or not os.path.isfile(source.path):
            return function(source, *arguments)
        # A program can put a file's time of modification back, but not its time of change.
        stat = os.stat(source.path)
        return remembered(source, (stat.st_ino, stat.st_size, stat.st_ctime_ns), *arguments)

    return call


def _bytes(value: Image.Image | np.ndarray) -> int:
    overhead = 512
    if isinstance(value, np.ndarray):
        return value.nbytes + overhead
    return value.width * value.height * (1 if value.mode == "L" else 4) + overhead
