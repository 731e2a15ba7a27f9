"""Multi-head attention as four dense layers, which techniques can reach, around one opaque leaf."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tf_keras import layers

from hedgerow.core import randomness
from hedgerow.graph import flat, kinds
from hedgerow.graph.calls import Call
from hedgerow.graph.flat import Tensor


class Attention(layers.Layer):
    """Scaled dot-product attention of queries, keys and values, each `[batch, tokens, width]`."""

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


def can_open(layer: layers.Layer, call: Call, inputs: Sequence[Tensor]) -> bool:
    """Whether the call is plain self-attention over tokens, which `parts` can do."""
    if not isinstance(layer, layers.MultiHeadAttention) or not kinds.is_from_a_library(type(layer)):
        return False
    args, kwargs = call.arguments(inputs)
    options = {name for name, value in kwargs.items() if value is not None and value is not False}
    return (
        len(args) <= 3
        and options <= {"value", "key", "return_attention_scores"}
        and len(set(map(id, inputs))) == 1
        and inputs[0].shape.rank == 3
        and layer._use_bias
        and layer._key_dim == layer._value_dim
        and tuple(layer._attention_axes) == (1,)
        and layer._output_dense.bias.shape.rank == 1
    )


def parts(layer: layers.MultiHeadAttention, name: str) -> list[layers.Layer]:
    """Splits the layer into its three input projections, `Attention` and its output projection."""
    query, key, value, output = (
        as_dense(getattr(layer, f"_{role}_dense"), f"{name}/{role}")
        for role in ("query", "key", "value", "output")
    )
    mix = Attention(layer._num_heads, layer._dropout, name=f"{name}/mix")
    return [query, key, value, mix, output]


def as_dense(layer: layers.EinsumDense, name: str) -> layers.Dense:
    """Converts an `EinsumDense` to a `Dense` with no activation, with all heads on one axis."""
    kernel, bias = layer.get_weights()
    dense = layers.Dense(
        bias.size,
        kernel_initializer="zeros",
        kernel_regularizer=layer.kernel_regularizer,
        bias_regularizer=layer.bias_regularizer,
        trainable=layer.trainable,
        name=name,
    )
    flat.start_from(dense, [kernel.reshape(-1, bias.size), bias.ravel()])
    return dense
