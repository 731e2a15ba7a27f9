"""A classifier's figures, overall and by class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.data.records import Record
from hedgerow.inference.codecs import Prediction
from hedgerow.inference.thresholds import Thresholds
from hedgerow.tasks.thresholds import ScoredPredictions

# The matrix grows with the square of the classes, and stops being readable long before this.
MAX_CONFUSION_CLASSES = 1024


class ClassificationScorer:
    def __init__(self, records: Sequence[Record], names: Sequence[str], top_k: int) -> None:
        self._records, self._names, self._top_k = records, names, top_k
        self._rows: list[tuple[int, int, int, float]] = []

    def add(self, index: int, prediction: Prediction) -> None:
        probabilities, label = prediction["probabilities"], self._records[index].label
        assert label is not None
        # A tie goes to the earlier class, as in `argmax`. int8 files make ties common.
        own = probabilities[label]
        rank = (probabilities[:label] >= own).sum() + (probabilities[label:] > own).sum()
        self._rows.append((label, int(probabilities.argmax()), int(rank), probabilities.max()))

    def rows(self) -> np.ndarray:
        return np.array(self._rows, float).reshape(-1, 4)

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        labels, guesses, ranks = rows[:, :3].astype(int).T
        count = len(self._names)
        examples, guessed, right = (
            np.bincount(values, minlength=count).tolist()
            for values in (labels, guesses, labels[labels == guesses])
        )
        figures = {
            "accuracy": float(np.mean(labels == guesses)),
            f"top_{self._top_k}_accuracy": float(np.mean(ranks < self._top_k)),
            "per_class": {
                name: {
                    "precision": right[i] / guessed[i] if guessed[i] else None,
                    "recall": right[i] / examples[i] if examples[i] else None,
                    "examples": examples[i],
                }
                for i, name in enumerate(self._names)
            },
        }
        if count <= MAX_CONFUSION_CLASSES:
            cells = np.bincount(labels * count + guesses, minlength=count**2)
            figures["confusion_matrix"] = cells.reshape(count, count).tolist()
        answers = ScoredPredictions(
            self._names, guesses, rows[:, 3], labels == guesses, np.array(examples)
        )
        return figures | answers.curves()


class MultiLabelScorer:
    """The area under the curve of precision and recall, over all labels and by class."""

    def __init__(self, records: Sequence[Record], names: Sequence[str]) -> None:
        self._records, self._names = records, names
        self._rows = [np.zeros((0, 1 + len(names)))]
        self._fixed: Thresholds | None = None

    def fix_thresholds(self, thresholds: Thresholds) -> None:
        self._fixed = thresholds

    def add(self, index: int, prediction: Prediction) -> None:
        self._rows.append(np.array([[index, *prediction["probabilities"]]]))

    def rows(self) -> np.ndarray:
        return np.concatenate(self._rows)

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        """The figures. A class with no example is left out of the mean."""
        from sklearn.metrics import average_precision_score

        scores, truth = rows[:, 1:], np.zeros(rows[:, 1:].shape, bool)
        for row, index in enumerate(rows[:, 0].astype(int)):
            truth[row, list(self._records[index].class_ids())] = True
        areas = {
            name: float(average_precision_score(truth[:, i], scores[:, i]))
            for i, name in enumerate(self._names)
            if truth[:, i].any()
        }
        classes = np.tile(np.arange(len(self._names)), len(rows))
        guesses = ScoredPredictions(
            self._names, classes, scores.ravel(), truth.ravel(), truth.sum(axis=0)
        )
        return {
            "meanPR-AUC": sum(areas.values()) / max(len(areas), 1),
            "globalPR-AUC": float(average_precision_score(truth.ravel(), scores.ravel())),
            "per_class": {
                name: {"PR-AUC": areas.get(name), "examples": int(truth[:, i].sum())}
                for i, name in enumerate(self._names)
            },
            **guesses.figures(self._fixed),
        }
