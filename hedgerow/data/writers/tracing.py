"""Traces a mask as polygons that cover the same pixels when they are drawn as COCO draws them."""

from collections.abc import Sequence
from typing import Any

import contourpy
import numpy as np

from hedgerow.inference.patches import Patch


def polygons(patch: Patch) -> list[np.ndarray]:
    """Returns `[points, 2]` for each connected piece. A slit of no width leads to each hole."""
    if not patch.inside.any():
        return []
    padded = np.pad(patch.inside, 1).astype(float)
    tracer = contourpy.contour_generator(z=padded, fill_type="OuterOffset")
    pieces: Any = tracer.filled(0.5, 2)
    # The tracer counts from the centre of the padding's first pixel.
    origin = patch.left - 0.5, patch.top - 0.5
    return [
        joined([_corners(ring[:-1]) for ring in np.split(points + origin, starts[1:-1])])
        for points, starts in zip(*pieces, strict=True)
    ]


def joined(rings: Sequence[np.ndarray]) -> np.ndarray:
    """Joins rings that do not overlap into one, by the shortest way there and back to each."""
    if len(rings) == 1:
        return rings[0]
    from scipy.spatial import KDTree  # It is slow to import, and most masks are in one piece.

    first, *others = sorted(rings, key=len, reverse=True)
    tree, detours = KDTree(first), []
    for ring in others:
        distances, nearest = tree.query(ring)
        start = int(distances.argmin())
        there = np.roll(ring, -start, axis=0)
        detours.append((nearest[start], np.vstack([first[nearest[start]], there, there[0]])))
    places = np.concatenate([np.full(len(points), at) for at, points in detours])
    return np.insert(first, places, np.concatenate([points for _, points in detours]), axis=0)


def _corners(ring: np.ndarray) -> np.ndarray:
    """Drops the points at which the ring goes straight on."""
    steps = ring - np.roll(ring, 1, axis=0)
    return ring[(steps != np.roll(steps, -1, axis=0)).any(axis=1)]
