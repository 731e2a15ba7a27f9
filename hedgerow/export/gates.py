"""Decomposes hard sigmoid, hard swish and SiLU into a gate, or a value times a gate.

For MobileNetV3's hard sigmoid and hard swish, runtimes have fast int8 kernels for the parts, and
would otherwise go through float. And a channel's scale passes through a product, so the channels
around a decomposed hard swish or SiLU can be equalized.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.export.statistics import graph_values
from hedgerow.graph import flat, kinds, quantizers
from hedgerow.graph.flat import Node, Tensor

_INPUTS = np.linspace(-8, 8, 33, dtype=np.float32).reshape(1, 1, 1, -1)
_HARD_SIGMOID = (_INPUTS + 3).clip(0, 6) / 6
# A decomposed SiLU is slower, so it is kept for layers where a quarter of the channels are this
# much weaker than the strongest.
_UNEVEN = 8.0
_IMAGES = 4


def decompose(
    folded: tf_keras.Model, in_float: Collection[str], images: Sequence[np.ndarray]
) -> tf_keras.Model:
    """Returns an equal model with those activations in parts. It alters `folded`'s layers."""
    graph = flat.Graph(folded)
    uneven = _uneven_silus(graph, images[:_IMAGES])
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
            if is_hard_sigmoid(node.layer):
                rules[node] = _hard_sigmoid
            elif _computes(node.layer, _INPUTS * _HARD_SIGMOID):
                rules[node] = _hard_swish
            elif node in uneven:
                rules[node] = _silu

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


def is_hard_sigmoid(layer: layers.Activation) -> bool:
    """Whether `layer` computes `relu6(x + 3) / 6`. Keras gives that name to another slope."""
    return _computes(layer, _HARD_SIGMOID)


def _computes(layer: layers.Activation, outputs: np.ndarray) -> bool:
    return np.allclose(layer.activation(tf.constant(_INPUTS)), outputs, 1e-4, 1e-6)


def _uneven_silus(graph: flat.Graph, images: Sequence[np.ndarray]) -> set[Node]:
    """Finds the SiLUs whose channels differ so much in size that they need equalizing."""
    peaks = dict.fromkeys((node for node in graph.nodes if kinds.is_silu(node.layer)), np.zeros(()))
    if not peaks:
        return set()
    for image in images:
        values = graph_values(graph, tf.cast(image, tf.float32)[None])
        for node, seen in peaks.items():
            before = np.abs(values[node.inputs[0]]).reshape(-1, node.shape[-1])
            peaks[node] = np.maximum(seen, before.max(0))
    return {node for node, seen in peaks.items() if seen.max() > _UNEVEN * np.percentile(seen, 25)}


def _silu(node: Node, x: Tensor) -> Tensor:
    gate = layers.Activation("sigmoid", name=f"{node.name}/gate")(_affine(x, 1, 0, node.name))
    return layers.Multiply(name=f"{node.name}/multiply")([x, gate])


def _hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    conv = node.inputs[0].layer
    conv.bias.assign(conv.bias + 3)
    return _affine(_clipped(x, node.name), 1 / 6, 0, node.name)


def _hard_swish(node: Node, x: Tensor) -> Tensor:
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
