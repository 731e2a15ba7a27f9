"""Fake quantization: the layer that rounds an activation in quantization-aware training."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.graph import cpu_kernels, flat
from hedgerow.graph.flat import Node, Tensor

_MOMENTUM = 0.99
OFF, ADAPTING, FROZEN = 0.0, 1.0, 2.0

Range = tuple[float, float]


class Rounding(tf_keras.layers.Layer):
    """Rounds to `bits` within a range, which it tracks or, if `learned`, has as a trainable weight.

    `point` is the name that the rounded output's owner has once batch norm is folded.
    """

    def __init__(
        self, point: str, bits: int, symmetric: bool, learned: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "autocast": False})
        self.point, self.bits, self.symmetric, self.learned = point, bits, symmetric, learned

    def build(self, _: Any) -> None:
        # Every replica computes the same update, so none needs to be combined.
        same = {"initializer": "zeros", "aggregation": tf.VariableAggregation.ONLY_FIRST_REPLICA}
        self.range = self.add_weight("range", [2], trainable=self.learned, **same)
        self.phase = self.add_weight("phase", [], trainable=False, **same)
        self.built = True

    def ends(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the low and high end of the range, widened to hold zero."""
        adapting = tf.cast(self.phase == ADAPTING, tf.float32)
        ends = adapting * self.range + (1 - adapting) * tf.stop_gradient(self.range)
        low, high = tf.minimum(ends[0], 0.0), tf.maximum(ends[1], 1e-4)
        if not self.symmetric:
            return low, high
        high = tf.maximum(high, -low)
        return tf.where(low < 0, -high, 0.0), high

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        values = tf.cast(inputs, tf.float32)
        if training and not self.learned:
            self._track(tf.stop_gradient(values))
        if not self.learned and cpu_kernels.is_worth_compiling(inputs):
            return _rounded_in_one_pass(inputs, *self.ends(), self.phase == OFF, self.bits)
        # Until rounding begins the range means nothing, and must clip nothing.
        rounded = tf.cond(
            self.phase == OFF,
            lambda: values,
            lambda: tf.quantization.fake_quant_with_min_max_vars(values, *self.ends(), self.bits),
        )
        return tf.cast(rounded, inputs.dtype)

    def get_config(self) -> dict[str, Any]:
        keys = ("point", "bits", "symmetric", "learned")
        return super().get_config() | {key: getattr(self, key) for key in keys}

    def _track(self, values: tf.Tensor) -> None:
        own = tf.stack([tf.reduce_min(values), tf.reduce_max(values)])
        every = tf.distribute.get_replica_context().all_gather(own[None], 0)
        seen = tf.stack([tf.reduce_min(every), tf.reduce_max(every)])
        pull = tf.where(self.phase == ADAPTING, 1 - _MOMENTUM, 0.0)
        self.range.assign_add(pull * (seen - self.range))


def _rounded_in_one_pass(
    inputs: tf.Tensor, low: tf.Tensor, high: tf.Tensor, is_off: tf.Tensor, bits: int
) -> tf.Tensor:
    """Rounds by XLA. The plain kernels make a pass for each cast, and two for the range."""

    @tf.custom_gradient
    def rounded(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return _forward(x, low, high, is_off, bits), lambda dy: _backward(
            dy, x, low, high, is_off, bits
        )

    return rounded(inputs)


@tf.function(jit_compile=True, autograph=False)
def _forward(
    x: tf.Tensor, low: tf.Tensor, high: tf.Tensor, is_off: tf.Tensor, bits: int
) -> tf.Tensor:
    y = tf.quantization.fake_quant_with_min_max_vars(tf.cast(x, tf.float32), low, high, bits)
    return tf.where(is_off, x, tf.cast(y, x.dtype))


@tf.function(jit_compile=True, autograph=False)
def _backward(
    dy: tf.Tensor, x: tf.Tensor, low: tf.Tensor, high: tf.Tensor, is_off: tf.Tensor, bits: int
) -> tf.Tensor:
    wide = (tf.cast(each, tf.float32) for each in (dy, x))
    dx, _, _ = tf.quantization.fake_quant_with_min_max_vars_gradient(*wide, low, high, bits)
    return tf.where(is_off, dy, tf.cast(dx, x.dtype))


def strip(model: tf_keras.Model) -> tuple[tf_keras.Model, dict[str, Range]]:
    """Returns `model` without its `Rounding` layers, and their trained ranges by point."""
    graph = flat.Graph(model)
    found = [layer for layer in graph.calls() if isinstance(layer, Rounding)]
    ranges = {
        layer.point: (float(layer.ends()[0]), float(layer.ends()[1]))
        for layer in found
        if layer.phase != OFF
    }

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        return inputs[0] if isinstance(node.layer, Rounding) else node.apply(inputs)

    return (graph.rewrite(rule) if found else model), ranges
