"""Finds images that fit no class, and classes that are too small to judge."""

import collections
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.data import neighbours

_NEIGHBOURS = 5
_LEAST_IMAGES = 20
_LEAST_DEVIATIONS = 3.0
# A normal distribution's deviation, over its median distance from the median.
_DEVIATION = 1.4826


def findings(
    items: Sequence[Item], vectors: np.ndarray, originals: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """Yields the images that lie much further from their nearest neighbours than is usual."""
    # One of each group of copies, which would otherwise keep each other company.
    firsts, group_of = np.unique(originals, return_inverse=True)
    if len(firsts) < _LEAST_IMAGES:
        return
    _, similarities = neighbours.nearest(vectors[firsts], _NEIGHBOURS)
    distances = 1 - similarities.mean(axis=1)
    usual = np.median(distances)
    limit = usual + _LEAST_DEVIATIONS * _DEVIATION * np.median(abs(distances - usual))
    for item, distance in zip(items, distances[group_of].tolist(), strict=True):
        if distance > limit:
            label = ", ".join(names[number] for number in item.record.class_ids())
            draw = functools.partial(pictures.whole, item)
            yield item.finding("outlier", min(distance, 1), {"label": label}, draw)


def lone_classes(
    items: Sequence[Item], originals: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """Yields the classes that only one image has, or only its copies."""
    holders: dict[int, dict[int, Item]] = collections.defaultdict(dict)
    for item, group in zip(items, originals.tolist(), strict=True):
        for number in item.record.class_ids():
            holders[number].setdefault(group, item)
    for number, by_group in holders.items():
        if len(by_group) == 1:
            (item,) = by_group.values()
            draw = functools.partial(pictures.whole, item)
            yield item.finding("lone_class", 1, {"label": names[number]}, draw)
