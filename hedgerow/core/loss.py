"""A loss before it is averaged."""

from typing import NamedTuple

import tensorflow as tf


class Loss(NamedTuple):
    """A value and a weight for each example. The step divides their sums over all replicas.

    For a mean over pixels, the value is an image's total and the weight its count of pixels.
    """

    values: tf.Tensor
    weights: tf.Tensor | float = 1.0
    extra_weight: float = 0.0
    """Added once to the sum of the weights."""

    def times(self, factor: tf.Tensor | float) -> "Loss":
        return self._replace(values=factor * self.values)
