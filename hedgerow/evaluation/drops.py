"""How much a candidate loses on images like the validation set's, and how sure that is.

Both models are scored on the same images, so whatever makes an image hard for both cancels.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from hedgerow.evaluation import confidence, intervals

RISK = 0.1
"""The chance that a whole search passes any candidate that is beyond its budget."""
_DRAWS = 20_000


@dataclasses.dataclass(frozen=True)
class Drop:
    """How much of the main metric a candidate loses, in points."""

    measured: float
    low: float
    high: float
    """The ends of a 95% interval."""
    bound: float
    """The most that it can be, allowing for the candidates that have missed before it."""


def risk_of(misses: int) -> float:
    """The share of `RISK` for a candidate that comes after so many misses. They add up to `RISK`.

    A candidate beyond the budget either passes, and the search has erred, or is the next miss. So
    each share is staked on one such candidate at most, and a pass uses none up.
    """
    return RISK / ((misses + 1) * (misses + 2))


def of_accuracy(parent: np.ndarray, candidate: np.ndarray, labels: np.ndarray, risk: float) -> Drop:
    """The drop in accuracy, from both models' probabilities. Rows beyond `labels` have none."""
    before, after = (each[: len(labels)].argmax(1) == labels for each in (parent, candidate))
    lost, won = int(np.sum(before & ~after)), int(np.sum(after & ~before))
    measured, most = (lost - won) / len(labels), _with_one_more_lost(lost, won, len(labels))
    # Either way of bounding the drop can be the one that errs, so they share the risk.
    by_labels = np.quantile(most, 1 - risk / 2)
    by_confidence = confidence.most_drop(parent, candidate, labels, risk / 2)
    # With many labels the two limits close in, and what `confidence` assumes no longer matters.
    bound = np.clip(by_confidence, measured, max(by_labels, measured))
    low = -np.quantile(_with_one_more_lost(won, lost, len(labels)), 1 - intervals.TAIL)
    return _in_points(measured, low, np.quantile(most, 1 - intervals.TAIL), bound)


def of_folds(
    measured: float, parent: Sequence[float], candidate: Sequence[float], risk: float
) -> Drop:
    """The drop in any metric, by the jackknife, from both models' scores without each fold."""
    drops = np.subtract(parent, candidate)
    if len(drops) < 2:
        return _in_points(measured, -1, 1, 1)
    reach, margin = (intervals.margin(drops, tail) for tail in (intervals.TAIL, risk))
    return _in_points(measured, measured - reach, measured + reach, measured + margin)


def images_needed(measured: float, bound: float, max_drop: float, examples: int) -> int | None:
    """How many images would bring `bound` within `max_drop`, if the measured drop held."""
    if measured >= max_drop:
        return None
    # A gain on so few images is not counted on.
    expected = max(measured, 0) if max_drop else measured
    count = examples * ((bound - measured) / (max_drop - expected)) ** 2
    step = 10 ** max(int(math.log10(count)) - 1, 0)
    return step * math.ceil(count / step)


def _with_one_more_lost(lost: int, won: int, images: int) -> np.ndarray:
    """Draws of the drop by the Bayesian bootstrap.

    The added image stands for losses too rare to have shown. With none won, the quantiles are
    Clopper and Pearson's exact limits.
    """
    weights = np.random.default_rng(0).gamma([lost + 1, won, images - lost - won], size=(_DRAWS, 3))
    return (weights[:, 0] - weights[:, 1]) / weights.sum(1)


def _in_points(*shares: float) -> Drop:
    return Drop(*(round(100 * float(share), 4) for share in shares))
