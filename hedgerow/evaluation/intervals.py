"""Confidence intervals for a model's score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from hedgerow.configs.task import DataConfig
from hedgerow.evaluation.predictors import Predictor

_FOLDS = 20
TAIL = 0.025


def of_score(predictor: Predictor, params: DataConfig, figures: dict[str, Any]) -> dict[str, Any]:
    """The main metric among `figures`, which are the predictor's, and its 95% interval."""
    metric, examples = predictor.task.main_metric, figures["examples"]
    score, low, high = figures[metric], 0.0, 1.0
    if metric == "accuracy":
        low, high = stats.binomtest(round(score * examples), examples).proportion_ci(0.95, "wilson")
    elif scores := without_each_fold(predictor, params):
        reach = margin(np.array(scores), TAIL)
        low, high = max(score - reach, low), min(score + reach, high)
    return {"score": score, "low": float(low), "high": float(high), "examples": examples}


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

    A fold holds neighbours, since frames of one video are not independent of each other.

    Args:
        predictor: The model.
        params: The split.
        names: The images to score, in the order in which folds are cut; by default all.
    """
    feed = predictor.task.evaluation_feed(params)
    records = feed.dataset.records
    places = {name: n for n, name in enumerate(names or [record.name for record in records])}
    count = max(places.values()) + 1
    folds = [s for _ in range(min(_FOLDS, count)) if (s := predictor.task.build_scorer(params))]
    for index, prediction in predictor.predictions(feed):
        if (place := places.get(records[index].name)) is not None:
            folds[place * len(folds) // count].add(index, prediction)
    tables = [fold.rows() for fold in folds]
    others = [tables[:n] + tables[n + 1 :] for n in range(len(folds))] if len(folds) > 1 else []
    return [folds[0].result(np.concatenate(kept)) for kept in (tables, *others)]
