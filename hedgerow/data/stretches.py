"""Cuts a video into stretches, where it is too large to be kept whole."""

import collections
from collections.abc import Sequence

import numpy as np

from hedgerow.data.groups import Groups

_NEARLY_ALL = 0.8
_STRETCHES = 10
_LEAST_IMAGES = 5


def cut(groups: Groups, rows: Sequence[int], labels: Sequence[object]) -> list[list[int]]:
    """The stretches of each group that has nearly all of `rows`, or of one label's.

    Args:
        groups: Those that the user stated are never cut.
        rows: The images that a hold-out is drawn from.
        labels: Each row's class if images have one each, and otherwise None.
    """
    label_of, totals = dict(zip(rows, labels, strict=True)), collections.Counter(labels)
    members = collections.defaultdict(list)
    for row in rows:
        members[groups.numbers[row]].append(row)
    found = []
    for own in (own for own in members.values() if len(own) >= _LEAST_IMAGES):
        counts = collections.Counter(label_of[row] for row in own).items()
        # A stretch ends when it has its share of any label that is found almost only here.
        shares = {k: n / _STRETCHES for k, n in counts if n > _NEARLY_ALL * totals[k]}
        is_most = len(own) > _NEARLY_ALL * len(rows)
        if (shares or is_most) and not groups.is_stated[own].any():
            stretches = _joined(_pieces(groups, own), label_of, shares, len(own) / _STRETCHES)
            found += stretches if len(stretches) > 1 else []
    return found


def _pieces(groups: Groups, rows: list[int]) -> list[list[int]]:
    """What no cut may divide, in order: a short scene, or else an image and its siblings."""
    sizes, pieces = np.bincount(groups.scenes[rows]), collections.defaultdict(list)
    for row in sorted(rows, key=groups.order.__getitem__):
        scene = groups.scenes[row]
        is_short = sizes[scene] <= len(rows) / _STRETCHES
        pieces[scene, None if is_short else groups.siblings[row]].append(row)
    return list(pieces.values())


def _joined(
    pieces: list[list[int]], label_of: dict[int, object], shares: dict[object, float], size: float
) -> list[list[int]]:
    stretches: list[list[int]] = [[]]
    counts = collections.Counter[object]()
    for piece in pieces:
        if len(stretches[-1]) >= size or any(n >= shares.get(k, size) for k, n in counts.items()):
            stretches.append([])
            counts.clear()
        stretches[-1] += piece
        counts.update(label_of[row] for row in piece)
    return stretches
