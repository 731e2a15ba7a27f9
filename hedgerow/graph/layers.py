"""The few layers that a flat graph needs beyond Keras' own."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.core import randomness


class Dropout(tf_keras.layers.Layer):
    """Dropout whose masks follow from each example's key.

    With `whole_examples` it drops all of an example or none, which is stochastic depth.
    """

    def __init__(self, rate: float, whole_examples: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.whole_examples = rate, whole_examples

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not training:
            return inputs
        shape = [1 if self.whole_examples else side for side in inputs.shape[1:]]
        kept = randomness.uniform(tf.shape(inputs)[0], shape, self.name) >= self.rate
        return inputs * (tf.cast(kept, inputs.dtype) / (1 - self.rate))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rate": self.rate, "whole_examples": self.whole_examples}


class Opaque(tf_keras.layers.Layer):
    """Wraps an operation that no standard layer does. Rewrites leave it whole, or refuse it."""

    def __init__(self, function: Callable[[Sequence[tf.Tensor]], tf.Tensor], name: str) -> None:
        super().__init__(name=name)
        self.function = function

    def call(self, inputs: tf.Tensor | Sequence[tf.Tensor]) -> tf.Tensor:
        return self.function(tf.nest.flatten(inputs))


class Tap(tf_keras.layers.Layer):
    """Passes a tensor on, and keeps it for a loss to read in the same step."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Each replica traces its step in a thread of its own.
        self._latest = threading.local()

    @property
    def value(self) -> tf.Tensor:
        return self._latest.value

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        self._latest.value = inputs
        return inputs
