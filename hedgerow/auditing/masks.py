"""Compares labelled masks with a segmenter's, and finds whole regions where they disagree."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.data.masks import IGNORED

Masks = Callable[[Item], tuple[np.ndarray, np.ndarray]]
"""Gives the labelled class ids, and the predicted ones."""

_SIDE = 256
_THINNEST = 3
"""In pixels of that side. What is thinner is the two masks' edges being a little apart."""
_LEAST_SCORE = 0.4


@dataclasses.dataclass(frozen=True)
class _Comparison:
    """Each class's area in an image's two masks, and where they agree, as shares of the image."""

    item: Item
    given: np.ndarray
    predicted: np.ndarray
    agreed: np.ndarray
    disputed: dict[tuple[int, int], float]
    """By the labelled and the predicted class."""


def findings(items: Iterable[Item], masks_of: Masks, names: Sequence[str]) -> Iterator[Finding]:
    """Yields at most one finding for each image: the pair of classes most in dispute."""
    compared = [_compare(item, *masks_of(item), len(names)) for item in items]
    given = np.array([each.given for each in compared])
    predicted = np.array([each.predicted for each in compared])
    agreed = np.array([each.agreed for each in compared])
    # A model's word counts for as much as it is usually right, so its own weak classes stay out.
    recall, precision = (agreed.sum(0) / (areas.sum(0) + 1e-9) for areas in (given, predicted))
    usual = np.array([np.median(areas[areas > 0]) if areas.any() else 0 for areas in given.T])

    def score(each: _Comparison, pair: tuple[int, int]) -> float:
        """Weighs the disputed area by the smaller class, so that a missed object stands out."""
        ours, theirs = pair
        whole = min(max(each.given[ours], usual[ours]), max(each.predicted[theirs], usual[theirs]))
        return float(each.disputed[pair] / whole * recall[ours] * precision[theirs])

    def draw(item: Item) -> list[Image.Image]:
        return pictures.with_masks(item, masks_of(item), names)

    for each in filter(lambda each: each.disputed, compared):
        pair = max(each.disputed, key=functools.partial(score, each))
        if (worst := score(each, pair)) >= _LEAST_SCORE:
            details = {"label": names[pair[0]], "suggested": names[pair[1]]}
            shown = {**details, "share": round(each.disputed[pair], 4)}
            yield Finding("mask", each.item.file, worst, shown, functools.partial(draw, each.item))


def _compare(item: Item, given: np.ndarray, predicted: np.ndarray, count: int) -> _Comparison:
    step = max(1, round(max(given.shape) / _SIDE))
    given, predicted = given[::step, ::step], predicted[::step, ::step].astype(np.int64)
    known = given != IGNORED
    thick = ndimage.binary_opening(known & (given != predicted), np.ones((_THINNEST, _THINNEST)))
    pairs, pixels = np.unique(predicted[thick] * count + given[thick], return_counts=True)
    shares = zip(pairs.tolist(), (pixels / given.size).tolist(), strict=True)
    disputed = {(pair % count, pair // count): share for pair, share in shares}

    def areas(ids: np.ndarray) -> np.ndarray:
        return np.bincount(ids, minlength=count) / given.size

    agreed = areas(given[given == predicted])
    return _Comparison(item, areas(given[known]), areas(predicted[known]), agreed, disputed)
