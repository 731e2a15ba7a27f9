"""Tells which series of numbered files are the frames of a video.

Cameras number photos as programs number frames. In a video, though, a frame is nearly always more
like the next one than like those a little later. Among photos that holds about half the time.
"""

import collections
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.data.file_names import Frame

# Frames a second apart reach 0.86 and more. Photos of a walk, with some bursts, reach 0.77.
_LEAST_SHARE = 0.82
_LATER = range(5, 21, 3)
_LEAST_LENGTH = 12


class Series(NamedTuple):
    """Files whose names differ only in their numbers."""

    first: Frame
    rows: list[int]
    """In the order of their numbers."""


def series_in(frames: Mapping[int, Frame], folders: Sequence[str]) -> list[Series]:
    """Finds the series of rows that are named alike. Folders divide one if its numbers clash."""
    named = collections.defaultdict(list)
    for row in sorted(frames, key=frames.__getitem__):
        named[frames[row].series].append(row)
    found = []
    for rows in named.values():
        places = {(frames[row].number, folders[row]) for row in rows}
        clash = len({number for number, _ in places}) < len(places)
        by_folder = collections.defaultdict(list)
        for row in rows:
            by_folder[folders[row] if clash else ""].append(row)
        found += [Series(frames[own[0]], own) for own in by_folder.values() if len(own) > 1]
    return found


def among(every: Iterable[Series], colors: np.ndarray) -> Iterator[Series]:
    """Yields the series that are videos, by their names or by each row's coarse `colors`."""
    short = collections.defaultdict(list)
    for series in every:
        if series.first.is_of_a_video:
            yield series
        elif len(series.rows) < _LEAST_LENGTH:
            short[re.sub(r"\d+", "0", "/".join(series.first.series))].append(series)
        elif _changes_gradually([series], colors):
            yield series
    # A short one says too little alone, so `clip1_*` is judged with `clip2_*` and the like.
    for family in short.values():
        if _changes_gradually(family, colors):
            yield from family


def _changes_gradually(family: Sequence[Series], colors: np.ndarray) -> bool:
    pictures = colors[[row for series in family for row in series.rows]].astype(np.float32)
    has_next = np.concatenate([np.arange(len(each.rows))[::-1] > 0 for each in family])
    if has_next.sum() < _LEAST_LENGTH - 1:
        return False

    def distances(step: int) -> np.ndarray:
        return np.square(pictures[step:] - pictures[:-step]).sum(axis=1)

    to_next = distances(1)
    outcomes = [
        (to_next[: len(later)] < later)[has_next[: len(later)]] for later in map(distances, _LATER)
    ]
    return bool(np.concatenate(outcomes).mean() >= _LEAST_SHARE)
