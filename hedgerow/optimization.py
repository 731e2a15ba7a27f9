"""Optimizers and learning-rate schedules from a config."""

from hedgerow.configs.optimization import OptimizationConfig
from hedgerow.optimizers.factory import OptimizerFactory
from hedgerow.optimizers.moving_average import ExponentialMovingAverage

__all__ = ["ExponentialMovingAverage", "OptimizationConfig", "OptimizerFactory"]
