"""Measures the inputs of a model's layers as training would see them, and changes no state."""

from collections.abc import Callable, Collection, Iterable

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.core.loss import Batch
from hedgerow.graph import flat, resizing
from hedgerow.graph.flat import Node


def mean_of_inputs(
    model: tf_keras.Model,
    watched: Collection[layers.Layer],
    summarize: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]],
    batches: Iterable[Batch],
) -> dict[layers.Layer, np.ndarray]:
    """Applies `summarize` to each watched layer's input, and averages that over `batches`."""

    @tf.function(autograph=False)
    def observe(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        found = {}

        def rule(node: Node, inputs: list[tf.Tensor]) -> tf.Tensor:
            layer = node.layer
            if layer in watched:
                found[layer.name] = tf.stack(summarize(tf.cast(inputs[0], tf.float32)))
            if not node.uses_batch_statistics:
                return node.apply(inputs)
            # By the batch's own statistics, since the moving ones may be new or stale.
            values = tf.cast(inputs[0], tf.float32)
            normal = tf.nn.batch_normalization(
                values, *moments(values), layer.beta, layer.gamma, layer.epsilon
            )
            return tf.cast(normal, inputs[0].dtype)

        flat.Graph(resizing.for_size(model, pixels.shape[1:3])).replay(pixels, rule)
        return found

    seen = [observe(batch["image"]) for batch in batches]
    return {
        layer: np.mean([each[layer.name] for each in seen], axis=0) for layer in watched if seen
    }


def moments(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each channel's mean and variance."""
    return tf.nn.moments(values, list(range(values.shape.rank - 1)))


def extremes(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.reduce_min(values), tf.reduce_max(values)
