"""Scores decoded predictions, whether a checkpoint or an exported file made them."""

from typing import Any, Protocol

import numpy as np

from hedgerow.inference.codecs import Prediction


class Scorer(Protocol):
    def add(self, index: int, prediction: Prediction) -> None:
        """Counts the prediction for the split's example number `index`."""

    def rows(self) -> np.ndarray:
        """What has been counted, as a table. Several workers' tables are joined end to end."""

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        """The figures of the examples that `rows` counts."""


def add_batch(
    scorer: Scorer, indices: np.ndarray, weights: np.ndarray, predictions: Prediction
) -> None:
    """Counts each example of a batch that is not padding."""
    for row in np.flatnonzero(weights):
        scorer.add(int(indices[row]), {name: value[row] for name, value in predictions.items()})
