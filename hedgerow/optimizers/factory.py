"""Builds the optimizer that a config describes."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import gin
import tensorflow as tf
import tf_keras
from official.modeling.optimization import lamb, lars, legacy_adamw

from hedgerow.configs.optimization import OptimizationConfig
from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.optimizers.moving_average import ExponentialMovingAverage
from hedgerow.optimizers.muon import Muon
from hedgerow.optimizers.noise import GaussianNoise, GradientsAndVariables
from hedgerow.optimizers.schedules import Schedule

GradientTransformer = Callable[[GradientsAndVariables], GradientsAndVariables]

# Keras' legacy optimizers, because they update in fused kernels and take gradient transformers.
_OPTIMIZERS = {
    "sgd": tf_keras.optimizers.legacy.SGD,
    "adam": tf_keras.optimizers.legacy.Adam,
    "adamw": legacy_adamw.AdamWeightDecay,
    "muon": Muon,
    "rmsprop": tf_keras.optimizers.legacy.RMSprop,
    "adagrad": tf_keras.optimizers.legacy.Adagrad,
    "lamb": lamb.LAMB,
    "lars": lars.LARS,
}


class OptimizerFactory:
    """Builds a learning rate, then an optimizer on that rate.

    Args:
        config: An experiment's `trainer.optimizer_config`.

    Example:
        factory = OptimizerFactory(config.trainer.optimizer_config)
        optimizer = factory.build_optimizer(factory.build_learning_rate())
    """

    def __init__(self, config: OptimizationConfig) -> None:
        config.validate()
        self._config = config

    def build_learning_rate(self) -> Schedule:
        """Builds the learning-rate schedule, with its warm-up."""
        return Schedule(self._config)

    @gin.configurable(module="hedgerow.OptimizerFactory", allowlist=["gradient_transformers"])
    def build_optimizer(
        self,
        rate: Schedule | float,
        gradient_transformers: Sequence[GradientTransformer] | None = None,
        *,
        loss_scale: str | float | None = None,
        dp_config: DifferentialPrivacy | None = None,
    ) -> Any:
        """Builds the optimizer, inside an `ExponentialMovingAverage` if the config has `ema`.

        The gradients are summed over replicas, get the noise of `dp_config`, pass through
        `gradient_transformers` in order, and are then clipped as the config says.
        `loss_scale` is a number or "dynamic".
        """
        keys = self._config.optimizer.get().as_dict()
        keys |= {
            key: _with_norms(keys[key]) for key in keys if key.startswith(("include", "exclude"))
        }
        noise = [GaussianNoise(dp_config)] if dp_config else []
        transformers = [*noise, *(gradient_transformers or ()), *_take_clipping(keys)]
        optimizer = _OPTIMIZERS[str(self._config.optimizer.type)](
            learning_rate=rate, gradient_transformers=transformers, **keys
        )
        if loss_scale is not None:
            fixed = (
                {} if loss_scale == "dynamic" else {"dynamic": False, "initial_scale": loss_scale}
            )
            optimizer = tf_keras.mixed_precision.LossScaleOptimizer(optimizer, **fixed)
        if self._config.ema is None:
            return optimizer
        return ExponentialMovingAverage(optimizer, **self._config.ema.as_dict())


def _with_norms(patterns: list[str] | None) -> list[str] | None:
    """Adds our names for a norm's weights to patterns that pick them by Keras' names."""
    names = ("batch_normalization", "layer_normalization", "LayerNorm")
    means_norms = any(
        re.search(p, name) and not re.search(p, "conv2d") for p in patterns or () for name in names
    )
    return [*(patterns or ()), "/(gamma|beta):"] if means_norms else patterns


def _take_clipping(keys: dict[str, Any]) -> list[GradientTransformer]:
    """Removes the clipping keys from `keys`, and returns their transformer if any is set."""
    value, norm, together = (
        keys.pop("clipvalue"),
        keys.pop("clipnorm"),
        [keys.pop("global_clipnorm")],
    )
    if "gradient_clip_norm" in keys:
        # Garden's AdamW would clip each replica's share, so the result would depend on their count.
        together.append(keys["gradient_clip_norm"])
        keys["gradient_clip_norm"] = 0.0

    def clip(pairs: GradientsAndVariables) -> GradientsAndVariables:
        gradients = [gradient for gradient, _ in pairs]
        if value:
            gradients = [tf.clip_by_value(each, -value, value) for each in gradients]
        if norm:
            gradients = [tf.clip_by_norm(each, norm) for each in gradients]
        for limit in filter(None, together):
            gradients = tf.clip_by_global_norm(gradients, limit)[0]
        return list(zip(gradients, (variable for _, variable in pairs), strict=True))

    return [clip] if value or norm or any(together) else []
