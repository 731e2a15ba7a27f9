"""Each example's gradients from one pass over the batch, for plain convolutions and dense layers.

A kernel's gradient is the product of the layer's input and the gradient at its output, and one
backward pass gives the latter for every example (Goodfellow, 2015). That holds only while no layer
lets examples meet, so any model with a layer that is not known here goes the slower, general way.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.graph import flat, kinds
from hedgerow.graph.flat import Node
from hedgerow.graph.layers import Dropout

_EXAMPLEWISE = (
    layers.Conv2D, layers.DepthwiseConv2D, layers.Dense, layers.Activation, layers.Rescaling,
    layers.MaxPooling2D, layers.AveragePooling2D, layers.GlobalAveragePooling2D, layers.Resizing,
    layers.Add, layers.Multiply, layers.Concatenate, layers.Flatten, layers.Reshape,
    layers.ZeroPadding2D, layers.BatchNormalization, layers.GroupNormalization, Dropout,
)  # fmt: skip
_ELEMENTWISE = "linear relu relu6 tanh sigmoid gelu swish silu hard_swish hard_sigmoid".split()  # noqa: SIM905
# Whole pixels are gathered faster than single values are.
_GATHER_FROM_CHANNELS = 8


class Gradient(NamedTuple):
    """One weight's per-example gradients, as their squared norms and any weighted sum of them."""

    squared_norms: tf.Tensor
    weighted_sum: Callable[[tf.Tensor], tf.Tensor]


def stacked(gradients: tf.Tensor) -> Gradient:
    """Wraps per-example gradients that are stored with the batch as their first axis."""
    rows = tf.reshape(gradients, [gradients.shape[0], -1])
    return Gradient(tf.reduce_sum(tf.square(rows), 1), lambda factors: factors[None] @ rows)


def supports(model: tf_keras.Model) -> bool:
    """Whether every layer of the model is one that this module's method holds for."""

    def is_plain(layer: layers.Layer, nodes: list[Node]) -> bool:
        is_dense = type(layer) is layers.Dense and len(nodes[0].shape) == 1
        is_conv = type(layer) is layers.Conv2D and layer.groups == 1
        return (is_dense or is_conv) and len(nodes) == 1 and kinds.is_linear(layer.activation)

    return bool(getattr(model, "inputs", None)) and all(
        all(node.kind in _EXAMPLEWISE for node in nodes)
        and "call" not in vars(layer)
        and kinds.activation_name(getattr(layer, "activation", tf.nn.relu)) in _ELEMENTWISE
        and getattr(layer, "axis", -1) != 0
        and (not layer.trainable_weights or is_plain(layer, nodes))
        for layer, nodes in flat.Graph(model).calls().items()
    )


def forward(
    model: tf_keras.Model, images: tf.Tensor
) -> tuple[Any, Callable[[Any], list[Gradient]]]:
    """Returns the outputs, and a function from their gradients to the weights' `Gradient`s."""
    seen: dict[layers.Layer, tuple[tf.Tensor, tf.Tensor]] = {}

    def rule(node: Node, inputs: list[tf.Tensor]) -> tf.Tensor:
        output = node.call.within(training=True).run(node.layer, inputs)
        if node.layer.trainable_weights:
            tape.watch(output)
            seen[node.layer] = inputs[0], output
        return output

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        outputs = flat.Graph(model).replay(images, rule)
        outputs = tf.nest.map_structure(lambda output: tf.cast(output, tf.float32), outputs)

    def backward(at_outputs: Any) -> list[Gradient]:
        made = [output for _, output in seen.values()]
        ends, upstream = tf.nest.flatten(outputs), tf.nest.flatten(at_outputs)
        found: dict[int, Gradient] = {}
        for layer, dy in zip(seen, tape.gradient(ends, made, upstream, "zero"), strict=True):
            own = _of_layer(layer, tf.cast(seen[layer][0], tf.float32), tf.cast(dy, tf.float32))
            found |= dict(zip(map(id, layer.trainable_weights), own, strict=False))
        return [found[id(weight)] for weight in model.trainable_variables]

    return outputs, backward


def _of_layer(layer: layers.Layer, inputs: tf.Tensor, dy: tf.Tensor) -> list[Gradient]:
    """Returns the kernel's and the bias's `Gradient`, given `dy` at the layer's output."""
    if isinstance(layer, layers.Dense):
        # An outer product's norm is that of its factors, so it is never formed.
        norms = tf.reduce_sum(tf.square(inputs), 1) * tf.reduce_sum(tf.square(dy), 1)
        kernel = Gradient(norms, lambda f: tf.matmul(inputs, f[:, None] * dy, transpose_a=True))
        return [kernel, stacked(dy)]
    dy = tf.reshape(dy, [dy.shape[0], -1, dy.shape[-1]])
    patches = tf.reshape(_patches(layer, inputs), [*dy.shape[:2], -1])
    return [stacked(tf.matmul(patches, dy, transpose_a=True)), stacked(tf.reduce_sum(dy, 1))]


def _patches(conv: layers.Conv2D, inputs: tf.Tensor) -> tf.Tensor:
    def extract(images: tf.Tensor) -> tf.Tensor:
        window, strides, rates = (
            [1, *x, 1] for x in (conv.kernel_size, conv.strides, conv.dilation_rate)
        )
        return tf.image.extract_patches(images, window, strides, rates, conv.padding.upper())

    count, height, width, channels = inputs.shape
    if channels < _GATHER_FROM_CHANNELS or conv.padding != "valid":
        return extract(inputs)
    places = extract(tf.reshape(tf.range(height * width), [1, height, width, 1]))
    return tf.gather(tf.reshape(inputs, [count, -1, channels]), tf.reshape(places, [-1]), axis=1)
