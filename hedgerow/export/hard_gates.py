"""Writes MobileNetV3's hard sigmoid and hard swish as a ReLU6, a scale and a product.

Runtimes have fast int8 kernels for those, and would otherwise go through float. It also lets the
channels before a hard swish be equalized.
"""

from collections.abc import Callable, Collection

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.graph import flat, kinds, quantizers
from hedgerow.graph.flat import Node, Tensor

_PROBE = np.linspace(-8, 8, 33, dtype=np.float32).reshape(1, 1, 1, -1)
_SIGMOID = (_PROBE + 3).clip(0, 6) / 6


def opened(folded: tf_keras.Model, in_float: Collection[str]) -> tf_keras.Model:
    """The same function. It takes over the layers of `folded`, and changes their weights."""
    graph = flat.Graph(folded)
    rules: dict[Node, Callable[[Node, Tensor], Tensor]] = {}
    for node in graph.nodes:
        source = node.inputs[0]
        if (
            node.kind is layers.Activation
            and source.kind in flat.CONVOLUTIONS
            and kinds.is_linear(source.layer.activation)
            and kinds.is_from_a_library(node.layer.activation)
            and source.only_consumer is node
            and not {node.name, quantizers.base_name(source.name)} & set(in_float)
        ):
            # By what it computes, since Keras has a `hard_sigmoid` of another slope.
            found = node.layer.activation(tf.constant(_PROBE))
            for curve, opener in ((_SIGMOID, _sigmoid), (_PROBE * _SIGMOID, _swish)):
                rules |= {node: opener} if np.allclose(found, curve, 1e-4, 1e-6) else {}

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        if node.kind is layers.Add:
            # A sum's inputs must be equalized alike. Behind a layer of its own, the first block's
            # input is free of that; its channels are up to thirty times weaker than the sum's.
            inputs = [
                _affine(x, 1, 0, f"{node.name}.{number}")
                if source in rules and not source.only_consumer
                else x
                for number, (source, x) in enumerate(zip(node.inputs, inputs, strict=True), 2)
            ]
        return rules[node](node, inputs[0]) if node in rules else node.apply(inputs)

    return graph.rewrite(rule) if rules else folded


def _sigmoid(node: Node, x: Tensor) -> Tensor:
    conv = node.inputs[0].layer
    conv.bias.assign(conv.bias + 3)
    return _affine(_clipped(x, node.name), 1 / 6, 0, node.name)


def _swish(node: Node, x: Tensor) -> Tensor:
    conv = node.inputs[0].layer
    conv.set_weights([weight / 6 for weight in conv.get_weights()])
    gate = _clipped(_affine(x, 6, 3, node.name), node.name)
    return layers.Multiply(name=f"{node.name}/multiply")([x, gate])


def _clipped(x: Tensor, name: str) -> Tensor:
    return layers.Activation(tf.nn.relu6, name=f"{name}/clip")(x)


def _affine(x: Tensor, scale: float, offset: float, name: str) -> Tensor:
    layer, channels = layers.DepthwiseConv2D(1, name=name), x.shape[-1]
    flat.start_from(layer, [np.full((1, 1, channels, 1), scale), np.full(channels, offset)])
    return layer(x)
