"""Makes a layer compute with a masked or rounded kernel, while it trains the original one.

The layer stays the same standard layer, so techniques that come later in the list still find it.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers
from tf_keras.src.engine.base_layer_utils import call_context

from hedgerow.graph import flat
from hedgerow.graph.flat import Node, Tensor

Adjustment = Callable[[tf.Tensor, bool], tf.Tensor]
"""From a float32 kernel, and whether the model is training, to the kernel to use."""

_KEY = "_hedgerow_adjustments"


def adjust_kernel(layer: layers.Layer, adjustment: Adjustment) -> None:
    """Adds `adjustment` after any that `layer` already has."""
    # Through `vars`, since Keras would otherwise track these as part of the layer's state.
    state = vars(layer)
    if _KEY not in state:
        state[_KEY], plain = [], layer.call
        name = "depthwise_kernel" if isinstance(layer, layers.DepthwiseConv2D) else "kernel"

        def call(inputs: tf.Tensor) -> tf.Tensor:
            variable = state[name]
            state[name] = tf.cast(adjusted_kernel(layer, _training()), layer.compute_dtype)
            try:
                return plain(inputs)
            finally:
                state[name] = variable

        state["call"] = call
    state[_KEY].append(adjustment)


def adjusted_kernel(layer: layers.Layer, training: bool = False) -> tf.Tensor:
    """Returns the layer's kernel after all its adjustments."""
    kernel = in_float32(flat.kernel(layer))
    for adjustment in vars(layer).get(_KEY, ()):
        kernel = adjustment(kernel, training)
    return kernel


def in_float32(variable: Any) -> tf.Tensor:
    """Reads a weight in float32, also inside a mixed-precision layer."""
    return tf.convert_to_tensor(getattr(variable, "_variable", variable))


def bake(model: tf_keras.Model) -> tf_keras.Model:
    """Builds a model of plain layers, whose kernels are the adjusted ones."""
    graph = flat.Graph(model)
    plain = {
        layer: flat.remade(
            layer,
            [adjusted_kernel(layer).numpy(), *([layer.bias.numpy()] if layer.use_bias else [])],
        )
        for layer in graph.calls()
        if _KEY in vars(layer)
    }

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        return node.apply(inputs, plain.get(node.layer))

    return graph.rewrite(rule) if plain else model


def _training() -> bool:
    """Reads `training` from the enclosing call, since a convolution takes no such argument."""
    return bool(call_context().training)
