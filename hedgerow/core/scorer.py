"""Scores decoded predictions, whether a checkpoint or an exported file made them."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from hedgerow.inference.codecs import Prediction
from hedgerow.inference.thresholds import Thresholds


class Scorer(Protocol):
    """Collects predictions, and computes metrics that need a whole split, such as AP."""

    def add(self, index: int, prediction: Prediction) -> None:
        """Counts the prediction for the split's example number `index`."""

    def rows(self) -> np.ndarray:
        """Returns what has been counted, as a table. Workers' tables are concatenated."""

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        """Computes the metrics of the examples that `rows` counts."""


@runtime_checkable
class ThresholdScorer(Scorer, Protocol):
    """A scorer that also counts the right, false and missed predictions at score thresholds."""

    def fix_thresholds(self, thresholds: Thresholds) -> None:
        """Has `result` count at a model's own thresholds, and not choose the best ones."""
