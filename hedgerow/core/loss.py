"""A batch, and its loss before that is averaged."""

from typing import NamedTuple

import tensorflow as tf

Batch = dict[str, tf.Tensor]
"""`image` and the task's labels. Optional: `weight` (0 for padding), `index` (the example's number
in its split) and `key` (an integer that seeds the example's dropout)."""


class Loss(NamedTuple):
    """A value and a weight for each example. The step divides their sums over all replicas.

    For a mean over pixels, the value is an image's total and the weight its count of pixels.
    Where the weights add up to zero, as for masks that are all ignored, nothing is divided.

    Args:
        values: `[batch]`, each already multiplied by its weight.
        weights: `[batch]`, or one number for every example.
        extra_weight: Added once to the sum of the weights.
        min_weight: The least that the sum of the values is divided by.

    Example:
        Loss(tf.constant([0.2, 0.6]), tf.constant([0.1, 0.3]))  # Comes to 0.8 / 0.4 = 2.
    """

    values: tf.Tensor
    weights: tf.Tensor | float = 1.0
    extra_weight: float = 0.0
    min_weight: float = 0.0

    def times(self, factor: tf.Tensor | float) -> "Loss":
        """This loss, scaled by `factor`."""
        return self._replace(values=factor * self.values)


def penalty(so_far: dict[str, Loss], name: str, value: tf.Tensor, batch: Batch) -> dict[str, Loss]:
    """Returns a penalty on the weights as the loss `name`, added to any of that name `so_far`."""
    earlier = so_far[name].values if name in so_far else 0.0
    return {name: Loss(earlier + tf.fill(tf.shape(batch["image"])[:1], value))}
