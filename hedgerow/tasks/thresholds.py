"""Chooses the score thresholds with the best F1, and counts what a threshold keeps."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.inference.thresholds import Thresholds

CURVE_THRESHOLDS = np.linspace(0, 1, 21)
CHOSEN = ("thresholds", "at_thresholds")
"""The figures that are fitted to the data that they are measured on."""


@dataclasses.dataclass(frozen=True)
class ScoredPredictions:
    """Every prediction on a split with its score, and each class's true count, in `wanted`."""

    names: Sequence[str]
    classes: np.ndarray
    scores: np.ndarray
    is_right: np.ndarray
    wanted: np.ndarray

    def best_thresholds(self) -> Thresholds | None:
        """The thresholds with the best F1: overall, and for each class that is ever right."""
        overall = best_threshold(self.scores, self.is_right, int(self.wanted.sum()))
        if overall is None:
            return None
        own = {name: best_threshold(*share) for name, share in self._by_class().items()}
        return Thresholds(overall, {name: t for name, t in own.items() if t is not None})

    def curves(self) -> dict[str, Any]:
        """`by_threshold`: each class's precision and recall at `CURVE_THRESHOLDS`."""
        found = {}
        for name, (scores, is_right, wanted) in self._by_class().items():
            kept, right = (
                (len(some) - np.searchsorted(np.sort(some), CURVE_THRESHOLDS)).tolist()
                for some in (scores, scores[is_right])
            )
            if wanted:
                found[name] = {
                    "precision": [_share(*pair) for pair in zip(right, kept, strict=True)],
                    "recall": [_share(count, wanted) for count in right],
                }
        return {"by_threshold": found}

    def figures(self, fixed: Thresholds | None = None) -> dict[str, Any]:
        """The curves, the `fixed` or else the best `thresholds`, and the counts `at_thresholds`."""
        if (best := fixed or self.best_thresholds()) is None:
            return self.curves()
        per_class = {
            name: _counts(*share, best.by_class.get(name, best.min_score))
            for name, share in self._by_class().items()
        }
        overall = _counts(self.scores, self.is_right, int(self.wanted.sum()), best.min_score)
        counts = {"overall": overall, "per_class": per_class}
        return {"thresholds": best.as_dict(), "at_thresholds": counts, **self.curves()}

    def _by_class(self) -> dict[str, tuple[np.ndarray, np.ndarray, int]]:
        order = np.argsort(self.classes, kind="stable")
        starts = np.searchsorted(self.classes[order], np.arange(1, len(self.names)))
        shares = zip(self.names, np.split(order, starts), self.wanted.tolist(), strict=True)
        return {name: (self.scores[own], self.is_right[own], count) for name, own, count in shares}


def best_threshold(scores: np.ndarray, is_right: np.ndarray, wanted: int) -> float | None:
    """The threshold with the best F1, halfway between the last score kept and the first dropped.

    Every threshold in that gap does as well on this data, and its middle is the safest on other
    data, or after the scores have been rounded to int8.
    """
    if not is_right.any():
        return None
    order = np.argsort(-scores, kind="stable")
    ranked = np.append(scores[order].astype(float), -np.inf)
    f1 = 2 * np.cumsum(is_right[order]) / (np.arange(1, len(order) + 1) + wanted)
    # No threshold parts equal scores.
    last = int(np.where(ranked[:-1] > ranked[1:], f1, -1).argmax())
    kept, dropped = float(ranked[last]), max(float(ranked[last + 1]), 0.0)
    short = round(middle := (kept + dropped) / 2, 4)
    return short if dropped < np.float32(short) <= kept else middle


def without_chosen(figures: dict[str, Any]) -> dict[str, Any]:
    """Drops the thresholds from the figures of test data, on which nothing may be chosen."""
    return {name: value for name, value in figures.items() if name not in CHOSEN}


def _counts(
    scores: np.ndarray, is_right: np.ndarray, wanted: int, min_score: float
) -> dict[str, Any]:
    is_kept = scores >= np.float32(min_score)
    kept, right = int(is_kept.sum()), int((is_kept & is_right).sum())
    return {
        "min_score": min_score,
        "precision": _share(right, kept),
        "recall": _share(right, wanted),
        "F1": _share(2 * right, kept + wanted),
        "right": right,
        "false": kept - right,
        "missed": wanted - right,
    }


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None
