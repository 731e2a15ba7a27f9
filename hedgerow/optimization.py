"""Optimizers and learning-rate schedules from a config."""

from hedgerow.configs.optimization import OptimizationConfig
from hedgerow.core.moving_average import ExponentialMovingAverage
from hedgerow.core.optimizer_factory import OptimizerFactory

__all__ = ["ExponentialMovingAverage", "OptimizationConfig", "OptimizerFactory"]
