"""Confidence intervals for a model's score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from hedgerow.configs.task import DataConfig
from hedgerow.evaluation.predictors import Predictor
from hedgerow.inference.codecs import Prediction
from hedgerow.tasks.image_task import ImageTask

_FOLDS = 20
TAIL = 0.025


def scored(predictor: Predictor, params: DataConfig) -> tuple[dict[str, Any], dict[str, Any]]:
    """Scores a split in one pass. Returns its figures, and the main one with its 95% interval."""
    folds, metric = _Folds(predictor.task, params), predictor.task.main_metric
    figures = predictor.score(params, on_prediction=folds.add)
    score, examples = figures[metric], figures["examples"]
    low, high = 0.0, 1.0
    if metric == "accuracy":
        low, high = of_accuracy(score, examples)
    elif left_out := [each[metric] for each in folds.figures()[1:]]:
        reach = margin(np.array(left_out), TAIL)
        low, high = max(score - reach, low), min(score + reach, high)
    return figures, {"score": score, "low": low, "high": high, "examples": examples}


def of_accuracy(accuracy: float, examples: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    found = stats.binomtest(round(accuracy * examples), examples).proportion_ci(0.95, "wilson")
    return float(found.low), float(found.high)


def margin(left_out: np.ndarray, tail: float) -> float:
    """By the jackknife, the error that has the chance `tail` of being exceeded on one side."""
    freedom = len(left_out) - 1
    return math.sqrt(freedom * left_out.var()) * float(stats.t.ppf(1 - tail, freedom))


def without_each_fold(predictor: Predictor, params: DataConfig) -> Sequence[float]:
    """The main metric on a split, with each twentieth of it left out in turn."""
    return [each[predictor.task.main_metric] for each in by_fold(predictor, params)[1:]]


def by_fold(
    predictor: Predictor, params: DataConfig, names: Sequence[str] | None = None
) -> list[dict[str, Any]]:
    """Scores a split whole, and then without each of its folds.

    Args:
        predictor: The model.
        params: The split.
        names: The images to score, in the order in which folds are cut; by default all.
    """
    folds = _Folds(predictor.task, params, names)
    for index, prediction in predictor.predictions(predictor.task.evaluation_feed(params)):
        folds.add(index, prediction)
    return folds.figures()


class _Folds:
    """Counts predictions by fold. A fold holds neighbours, since a video's frames are alike."""

    def __init__(
        self, task: ImageTask, params: DataConfig, names: Sequence[str] | None = None
    ) -> None:
        self._names = [record.name for record in task.evaluation_feed(params).dataset.records]
        self._places = {name: place for place, name in enumerate(names or self._names)}
        self._count = max(self._places.values()) + 1
        made = (task.build_scorer(params) for _ in range(min(_FOLDS, self._count)))
        self._scorers = [each for each in made if each]

    def add(self, index: int, prediction: Prediction) -> None:
        if (place := self._places.get(self._names[index])) is not None:
            self._scorers[place * len(self._scorers) // self._count].add(index, prediction)

    def figures(self) -> list[dict[str, Any]]:
        """The figures of all the folds, and then those without each one."""
        tables = [each.rows() for each in self._scorers]
        others = [tables[:n] + tables[n + 1 :] for n in range(len(tables)) if len(tables) > 1]
        return [self._scorers[0].result(np.concatenate(kept)) for kept in (tables, *others)]
