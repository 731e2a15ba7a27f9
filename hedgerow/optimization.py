"""Optimizers and learning-rate schedules from a config."""

import hedgerow.loader  # noqa: F401 (lets the config take Model Garden's keys)
from hedgerow.configs.optimization import OptimizationConfig
from hedgerow.optimizers.factory import OptimizerFactory
from hedgerow.optimizers.moving_average import ExponentialMovingAverage

__all__ = ["ExponentialMovingAverage", "OptimizationConfig", "OptimizerFactory"]
