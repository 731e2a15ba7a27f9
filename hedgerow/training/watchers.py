"""Tracks validation metrics for the best checkpoint, early stopping and the plateau schedule.

Their state is in variables, so that a resumed run reacts as an unbroken one would.
"""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from hedgerow.configs.optimization import Plateau
from hedgerow.errors import UserError, suggest
from hedgerow.runs.history import scalars


class MetricWatcher(tf.Module):
    """Tracks the best value of one metric, and how many validations have passed since."""

    def __init__(self, metric: str, better: str | None, min_delta: float = 0.0) -> None:
        super().__init__()
        self.metric = metric
        self._sign = -1 if better == "lower" or (better is None and "loss" in metric) else 1
        self._min_delta = min_delta
        self._best = tf.Variable(-math.inf, dtype=tf.float64, trainable=False)
        self.misses = tf.Variable(0, trainable=False)

    def check(self, figures: Mapping[str, Any]) -> None:
        """Refuses a metric that validation does not report."""
        # None is a figure that these images say nothing of, as `APs` with no small object.
        if self.metric not in scalars(figures) and figures.get(self.metric, "") is not None:
            hint = suggest(self.metric, scalars(figures))
            raise UserError(f"the config watches {self.metric}, which validation lacks. {hint}")

    def has_reached(self, value: float) -> bool:
        return bool(self._best.numpy() >= self._sign * value)

    def update(self, figures: Mapping[str, Any]) -> bool:
        """Takes a validation's metrics, and returns whether the watched one improved."""
        value = math.nan if figures[self.metric] is None else self._sign * figures[self.metric]
        improved = bool(value > self._best.numpy() + self._min_delta)
        self.misses.assign(0 if improved else self.misses + 1)
        if improved:
            self._best.assign(value)
        return improved


class PlateauWatcher(MetricWatcher):
    """Lowers `rate` each time the patience runs out."""

    def __init__(self, config: Plateau, main_metric: str, rate: tf.Variable) -> None:
        super().__init__(config.metric or main_metric, config.mode, config.min_delta)
        self._patience, self._factor = config.patience, config.factor
        self._floor = config.min_learning_rate
        self._rate = rate

    def update(self, figures: Mapping[str, Any]) -> bool:
        improved = super().update(figures)
        if self.misses >= self._patience:
            self._rate.assign(max(float(self._rate.numpy()) * self._factor, self._floor))
            self.misses.assign(0)
        return improved
