"""Scores decoded predictions, whether a checkpoint or an exported file made them."""

from typing import Any, Protocol

import numpy as np

from hedgerow.inference.codecs import Prediction


class Scorer(Protocol):
    """Collects predictions, and computes metrics that need a whole split, such as AP."""

    def add(self, index: int, prediction: Prediction) -> None:
        """Counts the prediction for the split's example number `index`."""

    def rows(self) -> np.ndarray:
        """Returns what has been counted, as a table. Workers' tables are concatenated."""

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        """Computes the metrics of the examples that `rows` counts."""
