"""Where an int8 model rounds its activations, and how it rounds its weights.

The placement holds with batch norm in the graph or folded away, so that training and export agree.
"""

import dataclasses
import re
from collections.abc import Collection

import numpy as np
import tensorflow as tf
from tf_keras import layers

from hedgerow.graph import flat, folding, kinds
from hedgerow.graph.flat import Graph, Node
from hedgerow.graph.layers import Dropout, Tap

WEIGHT_LIMIT = 127

# Runtimes fuse these into the operation before them, so nothing is rounded in between.
_FUSED_ACTIVATIONS = ("relu", "relu6")
_FUSING = (*flat.KERNEL_LAYERS, layers.BatchNormalization, layers.Add, layers.Multiply)
# These only move or pick values, and their int8 kernels keep the scale of their input.
_KEEP_RANGE = (
    layers.MaxPooling2D,
    layers.AveragePooling2D,
    layers.ZeroPadding2D,
    layers.Resizing,
    layers.Reshape,
    layers.Flatten,
    Dropout,
    Tap,
)


@dataclasses.dataclass(frozen=True)
class Point:
    """A node whose output is rounded to 8 bits."""

    node: Node
    owner: str
    """The layer that users know it by: the first of a convolution, its norm and its activation."""
    range_of: Node
    """The node whose values decide the range: itself, or one whose range it must keep."""


def place(graph: Graph, in_float: Collection[str] = ()) -> dict[Node, Point]:
    """Finds the nodes whose outputs are rounded. `in_float` names layers that stay in float."""
    names = graph.call_names()
    owners: dict[Node, str] = {}
    points = {graph.input: Point(graph.input, graph.input.name, graph.input)}
    for node in graph.nodes:
        source = node.inputs[0]
        owners[node] = owners[source] if _fuses_onward(source) else names[node]
        if _fuses_onward(node):
            continue
        keeps = node.kind in _KEEP_RANGE and source in points
        points[node] = Point(node, owners[node], points[source].range_of if keeps else node)

    def is_float(node: Node) -> bool:
        if node.kind in _KEEP_RANGE:
            return is_float(node.inputs[0])
        return node in owners and base_name(owners[node]) in in_float

    # Between two float layers there is nothing to round.
    return {
        node: point
        for node, point in points.items()
        if not (is_float(node) and all(map(is_float, node.consumers)))
    }


def with_own_range(graph: Graph, in_float: Collection[str] = ()) -> list[Point]:
    """Lists the points whose range must be calibrated, since no other point decides it."""
    points = place(graph, in_float).values()
    return [p for p in points if p.range_of is p.node and p.node is not graph.input]


def base_name(name: str) -> str:
    """Returns the name of the trained layer that a folded one was made from."""
    return re.sub(r"\.\d+$", "", name)


def chain_end(node: Node) -> Node:
    """Returns the last of the nodes that runtimes fuse with `node`."""
    return chain_end(node.consumers[0]) if _fuses_onward(node) else node


def on_grid(kernel: tf.Tensor, layer: layers.Layer, bits: int = 8) -> tf.Tensor:
    """Rounds `kernel` symmetrically about zero, with one step for each output channel."""
    columns = tf.reshape(kernel, [-1, flat.output_channels(layer)])
    steps = tf.maximum(tf.reduce_max(tf.abs(columns), 0), 1e-12) / (2 ** (bits - 1) - 1)
    return tf.reshape(tf.round(columns / steps) * steps, kernel.shape)


def grid_bits(layer: layers.Layer) -> int | None:
    """Returns the bits that the layer's kernel has been rounded to, or None."""
    kernel = flat.kernel(layer).numpy()
    fits = (b for b in range(2, 9) if np.allclose(on_grid(kernel, layer, b), kernel, 1e-4, 1e-12))
    return next(fits, None)


def _fuses_onward(node: Node) -> bool:
    after = node.only_consumer
    if after is None or node.kind not in _FUSING:
        return False
    is_activation = after.kind is layers.Activation
    fused = is_activation and kinds.activation_name(after.layer.activation) in _FUSED_ACTIVATIONS
    return fused or after is folding.following_norm(node)
