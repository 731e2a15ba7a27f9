"""A loss that belongs to the model, and to no example."""

import tensorflow as tf

from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch


def added(so_far: dict[str, Loss], name: str, value: tf.Tensor, batch: Batch) -> dict[str, Loss]:
    """`value` for every example, on top of what an earlier technique of its kind gave as `name`."""
    earlier = so_far[name].values if name in so_far else 0.0
    return {name: Loss(earlier + tf.fill(tf.shape(batch["image"])[:1], value))}
