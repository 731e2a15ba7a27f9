"""Runs a candidate's file and the baseline's on the same images, to compare them one by one."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hedgerow.data.records import Record
from hedgerow.evaluation import drops, intervals, predictors
from hedgerow.evaluation.drops import Drop
from hedgerow.evaluation.predictors import Predictor


@dataclasses.dataclass
class Evidence:
    """Compares exports with the baseline, on validation data and on `unlabelled` new images."""

    baseline: Path
    unlabelled: Sequence[Record]

    def drop_of(self, export: Path, measured: float, risk: float) -> Drop:
        """Bounds the drop of `export`, which scores `measured` less than the baseline."""
        candidate = _opened(export)
        if candidate.task.main_metric != "accuracy":
            return drops.of_folds(measured, self._folds, _by_fold(candidate), risk)
        parent, labels = self._answers
        return drops.of_accuracy(parent, self._probabilities(candidate)[0], labels, risk)

    @functools.cached_property
    def _folds(self) -> Sequence[float]:
        return _by_fold(_opened(self.baseline))

    @functools.cached_property
    def _answers(self) -> tuple[np.ndarray, np.ndarray]:
        return self._probabilities(_opened(self.baseline))

    def _probabilities(self, predictor: Predictor) -> tuple[np.ndarray, np.ndarray]:
        """A row for each validation image and then each unlabelled one, and the labels."""
        feed = predictor.task.evaluation_feed(predictor.task.config.validation_data)
        rows = dict(predictor.predictions(feed))
        labels = np.array([feed.dataset.records[index].label for index in rows])
        found = [each["probabilities"] for each in rows.values()]
        for record in self.unlabelled:
            pixels = predictor.task.inputs.evaluation_pixels(record)[np.newaxis]
            found.extend(predictor.run(pixels)["probabilities"])
        return np.stack(found), labels


def _opened(export: Path) -> Predictor:
    return predictors.open_model(export)[1]


def _by_fold(predictor: Predictor) -> Sequence[float]:
    return intervals.without_each_fold(predictor, predictor.task.config.validation_data)
