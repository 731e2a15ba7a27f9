"""Compares labelled masks with a segmenter's, and finds whole regions where they disagree."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from hedgerow.auditing import judge, pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.auditing.judge import Agreement, Judge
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


def findings(
    items: Iterable[Item], masks_of: Masks, names: Sequence[str], held_out: np.ndarray
) -> tuple[Judge, list[Finding]]:
    """Measures the model, and returns it as a judge with its findings in the classes it judges.

    An image gets at most one finding: the pair of classes most in dispute. `held_out` says whether
    the model is known not to have been trained on each image.
    """
    compared = [_compare(item, *masks_of(item), len(names)) for item in items]
    given = np.array([each.given for each in compared])
    predicted = np.array([each.predicted for each in compared])
    agreed = np.array([each.agreed for each in compared])
    agreements = [
        _agreement(given[:, number], predicted[:, number], agreed[:, number], held_out)
        for number in range(len(names))
    ]
    model = judge.assess("model", dict(zip(names, agreements, strict=True)), needs_two_classes=True)
    usual = np.array([np.median(areas[areas > 0]) if areas.any() else 0 for areas in given.T])

    def score(each: _Comparison, pair: tuple[int, int]) -> float:
        """Weighs the disputed area by the smaller class, so that a missed object stands out."""
        ours, theirs = pair
        whole = min(max(each.given[ours], usual[ours]), max(each.predicted[theirs], usual[theirs]))
        # A model's word counts for as much as it is usually right.
        trust = agreements[ours].recall * agreements[theirs].precision
        return float(each.disputed[pair] / whole * trust)

    def draw(item: Item) -> list[Image.Image]:
        return pictures.with_masks(item, masks_of(item), names)

    found = []
    for each in compared:
        pairs = [pair for pair in each.disputed if model.may_doubt(names[pair[0]], names[pair[1]])]
        pair = max(pairs, key=functools.partial(score, each), default=None)
        if pair and (worst := score(each, pair)) >= _LEAST_SCORE:
            share = round(each.disputed[pair], 4)
            details = {"label": names[pair[0]], "suggested": names[pair[1]], "share": share}
            shown = functools.partial(draw, each.item)
            found.append(each.item.finding("mask", worst, details, shown))
    return model, found


def _agreement(
    given: np.ndarray, predicted: np.ndarray, agreed: np.ndarray, held_out: np.ndarray
) -> Agreement:
    """Sums one class's areas, which have an entry for each image."""
    chosen, is_held_out = judge.images_to_measure(given > 0, held_out)
    examples = int(np.count_nonzero(given[chosen]))
    return Agreement(
        examples, given[chosen].sum(), predicted[chosen].sum(), agreed[chosen].sum(), is_held_out
    )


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
