"""Finds copies of one picture: resized, recompressed, mirrored, turned, brightened or cropped.

Thumbnails propose a few pairs for each image. Those are then compared at a size that tells a copy
from the next frame of a video.
"""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage

from hedgerow.data.thumbnails import Thumbnails
from hedgerow.inference import images

_LEAST_SIMILARITY = 0.95
_LEAST_GRID, _MOST_GRID = 16, 96
_MOST_BRIGHTENING, _NEARLY_WHITE = 1.3, 230
_LEAST_CROP, _LEAST_TEXTURE = 0.75, 2
_ALIGNMENT = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4
# Of the least and the largest grid. Small images look alike by chance, and so must agree better.
_MOST_EDGE_GAPS = 0.02, 0.08
_MOST_LOCAL_GAP = 0.33
# In levels of 255. Recompression changes a flat patch by less than these.
_LEAST_CONTRAST, _MOST_TINT = 16, 20

_Box = tuple[float, float, float, float]


class Pair(NamedTuple):
    """The rows of two copies, and their `likeness`."""

    first: int
    second: int
    score: float


def pairs(thumbnails: Thumbnails) -> list[Pair]:
    """Finds the pairs of copies. Of many copies of one picture, each is paired with a few."""
    (candidates, similarities), compare = thumbnails.candidates, _comparer(thumbnails)
    near = candidates[similarities >= _LEAST_SIMILARITY].tolist()
    return [Pair(a, b, score) for a, b in near if (score := compare(a, b))]


def of(wanted: Iterable[int], thumbnails: Thumbnails, links: np.ndarray) -> dict[int, int]:
    """Maps each other row that is a copy of one of the rows `wanted` to that row.

    Only rows that the pairs in `links` lead to are compared.
    """
    compare, linked = _comparer(thumbnails), collections.defaultdict(list)
    for first, second in links.tolist():
        linked[first].append(second)
        linked[second].append(first)
    originals, found = dict.fromkeys(wanted), {}
    for original in originals:
        waiting, tried = list(linked[original]), set()
        while waiting:
            row = waiting.pop()
            if row not in originals and row not in found and row not in tried:
                tried.add(row)
                # Always with the original, or a chain would lead through a whole video.
                if compare(original, row):
                    found[row] = original
                    waiting += linked[row]
    return found


def have_like_colors(ours: list[int], theirs: list[int], thumbnails: Thumbnails) -> np.ndarray:
    """Tells for each pair of rows whether its colours are nearer than nine in ten other images'.

    That is weak evidence, but it outlasts any crop or turn.
    """

    def palettes(rows: list[int] | slice) -> np.ndarray:
        colors = thumbnails.colors[rows].reshape(-1, thumbnails.colors.shape[1] // 3, 3)
        levels = np.sort(colors, axis=1).reshape(len(colors), -1) + 1.0
        return levels / levels.mean(axis=1, keepdims=True)

    own, sample = palettes(ours), palettes(slice(None, None, max(1, len(thumbnails.colors) // 100)))
    usual = np.quantile(
        np.stack([np.linalg.norm(own - each, axis=1) for each in sample]), 0.1, axis=0
    )
    return np.linalg.norm(own - palettes(theirs), axis=1) <= usual


def likeness(first: Image.Image, second: Image.Image) -> float:
    """Returns nearly 1 if one picture is a copy of the other, and otherwise 0."""
    # Resampling and JPEG change the finest detail, and a third of the size is free of most of that.
    grid = int(np.clip(min(*first.size, *second.size) // 3, _LEAST_GRID, _MOST_GRID))
    ours, small = _on_grid(first, grid), second.resize((grid, grid), Image.Resampling.BILINEAR)

    def fit(turn: Image.Transpose | None) -> float:
        return float(np.vdot(ours, np.asarray(small if turn is None else small.transpose(turn))))

    turn = max([None, *images.TURNS.values()], key=fit)
    second = second if turn is None else second.transpose(turn)
    theirs = _on_grid(second, grid)
    if score := _agreement(ours, theirs):
        return score
    # Any two pictures of one object on a plain ground could be cropped to fit.
    if np.median(np.hypot(*np.gradient(_grey(ours)))) < _LEAST_TEXTURE:
        return 0
    for part, whole, picture in ((ours, theirs, second), (theirs, ours, first)):
        if box := _place_inside(part, whole, picture.size):
            return _agreement(part, _on_grid(picture, grid, box))
    return 0


def _on_grid(picture: Image.Image, grid: int, box: _Box | None = None) -> np.ndarray:
    return np.asarray(picture.resize((grid, grid), Image.Resampling.BILINEAR, box), np.float32)


def _place_inside(part: np.ndarray, whole: np.ndarray, size: images.Size) -> _Box | None:
    """Returns the box, in a picture of `size`, that `part` may be cropped from.

    A camera that has moved shows something beyond the edge, and so gives None.
    """
    warp, grid = np.eye(2, 3, dtype=np.float32), len(part)
    try:
        cv2.findTransformECC(_grey(part), _grey(whole), warp, cv2.MOTION_AFFINE, _ALIGNMENT)
    except cv2.error:  # It found no fit.
        return None
    # OpenCV counts from the middle of the first pixel.
    corners = np.array([warp @ (edge - 0.5, edge - 0.5, 1) + 0.5 for edge in (0, grid)])
    is_inside = corners.min() > -0.5 and corners.max() < grid + 0.5
    if not is_inside or np.diff(corners, axis=0).min() < _LEAST_CROP * grid:
        return None
    x0, y0, x1, y1 = (corners.clip(0, grid) / grid * size).ravel().tolist()
    return x0, y0, x1, y1


def _agreement(a: np.ndarray, b: np.ndarray) -> float:
    """Compares two pictures that lie on top of each other, at one brightness."""
    darker, lighter = sorted((a, b), key=np.mean)
    # Brightening cuts off the highlights, so those cannot tell by how much it was.
    is_uncut = lighter < _NEARLY_WHITE
    gain = (lighter[is_uncut].sum() + 1) / (darker[is_uncut].sum() + 1)
    darker = (darker * np.clip(gain, 1, _MOST_BRIGHTENING)).clip(max=255)
    gap = _edge_gap(darker, lighter)
    if gap > np.interp(len(a), (_LEAST_GRID, _MOST_GRID), _MOST_EDGE_GAPS):
        return 0
    return 0 if _differs_somewhere(darker, lighter) else 1 - gap


def _comparer(thumbnails: Thumbnails) -> Callable[[int, int], float]:
    load = functools.lru_cache(maxsize=64)(lambda row: thumbnails.load(row, 4 * _MOST_GRID))
    return lambda first, second: likeness(load(first), load(second))


def _edge_gap(a: np.ndarray, b: np.ndarray) -> float:
    """Returns 0 if the edges agree, and 1 if they are unrelated, as where a camera has moved."""
    ours, theirs = (
        np.append(np.diff(grey, axis=0), np.diff(grey, axis=1)) for grey in map(_grey, (a, b))
    )
    return float(np.mean((ours - theirs) ** 2) / (np.mean(ours**2 + theirs**2) + 1))


def _differs_somewhere(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether any patch differs, as where an object has moved or has another colour."""
    around = functools.partial(ndimage.uniform_filter, size=max(8, len(a) // 8), axes=(0, 1))
    grey = _grey(a + b) / 2
    contrast = (around(grey**2) - around(grey) ** 2).clip(0) ** 0.5 + _LEAST_CONTRAST
    errors = around(_grey(a - b) ** 2).clip(0) ** 0.5
    # JPEG smears colours, so only their mean is compared.
    return (errors / contrast).max() > _MOST_LOCAL_GAP or abs(around(a - b)).max() > _MOST_TINT


def _grey(pixels: np.ndarray) -> np.ndarray:
    """Mixes the channels with JPEG's own weights, since it keeps that mixture best."""
    return pixels @ np.array([0.299, 0.587, 0.114], np.float32)
