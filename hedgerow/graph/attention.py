"""Multi-head attention as four dense layers, which techniques can reach, around one opaque leaf."""

import math
from typing import Any

import tensorflow as tf
from tf_keras import layers

from hedgerow.core import randomness
from hedgerow.graph import flat
from hedgerow.graph.flat import Tensor


class Attention(layers.Layer):
    """Mixes values by how well queries match keys. All three are `[batch, tokens, width]`."""

    def __init__(self, heads: int, dropout_rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.dropout_rate = heads, dropout_rate

    def call(self, inputs: list[tf.Tensor], training: bool | None = None) -> tf.Tensor:
        tokens, width = inputs[0].shape[1:]
        depth = width // self.heads
        queries, keys, values = (
            tf.transpose(tf.reshape(x, [-1, tokens, self.heads, depth]), [0, 2, 1, 3])
            for x in inputs
        )
        weights = tf.nn.softmax(tf.matmul(queries * (1 / math.sqrt(depth)), keys, transpose_b=True))
        if training and self.dropout_rate:
            draws = randomness.uniform(tf.shape(weights)[0], weights.shape[1:], self.name)
            weights *= tf.cast(draws >= self.dropout_rate, weights.dtype) / (1 - self.dropout_rate)
        return tf.reshape(tf.transpose(weights @ values, [0, 2, 1, 3]), [-1, tokens, width])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads, "dropout_rate": self.dropout_rate}


def opened(layer: layers.MultiHeadAttention, x: Tensor, name: str) -> Tensor:
    """Self-attention on `x`, with `layer`'s weights."""
    config = layer.get_config()
    parts = [
        as_dense(getattr(layer, f"_{role}_dense"), f"{name}/{role}")(x)
        for role in ("query", "key", "value")
    ]
    mixed = Attention(config["num_heads"], config["dropout"], name=f"{name}/mix")(parts)
    return as_dense(layer._output_dense, f"{name}/output")(mixed)


def as_dense(layer: layers.EinsumDense, name: str) -> layers.Dense:
    """The layer without its activation, and with its heads side by side on one axis."""
    kernel, bias = layer.get_weights()
    dense = layers.Dense(
        bias.size,
        kernel_initializer="zeros",
        kernel_regularizer=layer.kernel_regularizer,
        name=name,
    )
    flat.start_from(dense, [kernel.reshape(-1, bias.size), bias.ravel()])
    return dense
