"""Mean IoU and pixel accuracy, at each mask's own size."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from hedgerow.data.masks import IGNORED
from hedgerow.inference.codecs import Prediction

Compare = Callable[[int, Prediction], tuple[np.ndarray, np.ndarray]]


class SegmentationScorer:
    """Counts the pixels of the `scored` classes. `compare` gives the true and predicted masks."""

    def __init__(self, compare: Compare, names: Sequence[str], scored: Collection[int]) -> None:
        self._compare, self._names, self._scored = compare, names, scored
        self._counts = np.zeros((3, len(names)), np.int64)

    def add(self, index: int, prediction: Prediction) -> None:
        truth, guess = self._compare(index, prediction)
        counted = truth != IGNORED
        truth, guess = truth[counted], guess[counted]
        for row, values in enumerate((truth, guess, truth[truth == guess])):
            self._counts[row] += np.bincount(values, minlength=len(self._names))

    def rows(self) -> np.ndarray:
        return self._counts[None]

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        """The figures. A class that neither masks nor predictions have is left out of the mean."""
        true, guessed, right = rows.sum(axis=0).tolist()
        ious = {
            i: right[i] / union
            for i in sorted(self._scored)
            if (union := true[i] + guessed[i] - right[i])
        }
        return {
            "mean_iou": sum(ious.values()) / max(len(ious), 1),
            "pixel_accuracy": sum(right) / max(sum(true), 1),
            "per_class": {
                name: {"iou": ious.get(i), "pixels": true[i]} for i, name in enumerate(self._names)
            },
        }
