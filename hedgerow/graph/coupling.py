"""Finds which channels can only be removed together.

Each output channel of a kernel gets an id. Ids pass through the layers that keep channels apart,
and are joined where they meet: in a sum, a product, a shared layer or a grouped convolution.
"""

import dataclasses

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from tf_keras import layers

from hedgerow.graph import flat, kinds
from hedgerow.graph.flat import Graph, Node
from hedgerow.graph.layers import Dropout, Tap
from hedgerow.graph.rounding import Rounding

_CHANNELWISE = (
    layers.BatchNormalization, layers.Activation, layers.Resizing, layers.ZeroPadding2D,
    layers.MaxPooling2D, layers.AveragePooling2D, layers.GlobalAveragePooling2D,
    Dropout, Rounding, Tap,
)  # fmt: skip
_MERGES = (layers.Add, layers.Multiply)


@dataclasses.dataclass(frozen=True)
class Coupling:
    """Which of a graph's channels must be pruned together, and which cannot be pruned."""

    ids: dict[Node, np.ndarray]
    """For each node, the id of each output channel. Channels with one id go or stay together."""
    fixed: np.ndarray
    """By id: whether it must stay, as the image's, the outputs' and an unknown layer's do."""
    opaque: list[str]
    """The layers whose channels could not be followed."""


def makes_channels(layer: layers.Layer) -> bool:
    """Whether the layer is a convolution or dense layer whose outputs can be pruned singly."""
    is_known = kinds.of(layer) in (layers.Conv2D, layers.Dense)
    return is_known and kinds.keeps_channels_apart(layer.activation)


def couple(graph: Graph) -> Coupling:
    """Gives every channel of the graph an id, which coupled channels share."""
    count = 0
    ids: dict[Node, np.ndarray] = {}
    links: list[np.ndarray] = []
    fixed: list[np.ndarray] = []
    opaque = []

    def fresh(width: int) -> np.ndarray:
        nonlocal count
        count += width
        return np.arange(count - width, count)

    def join(*rows: np.ndarray) -> None:
        links.extend(np.stack([rows[0], row]) for row in rows[1:])

    fixed.append(ids.setdefault(graph.input, fresh(graph.input.shape[-1])))
    for node in graph.nodes:
        layer, kind, inputs = node.layer, _kind(node), [ids[source] for source in node.inputs]
        # An operation may give something that is no map of features, such as a tensor's shape.
        width = (node.shape and node.shape[-1]) or 1
        same_width = all(len(row) == width for row in inputs)
        if makes_channels(layer):
            ids[node] = fresh(width)
            # Every group must keep as many channels as every other.
            for side in (inputs[0], ids[node]):
                join(*side.reshape(getattr(layer, "groups", 1), -1))
        elif kind is layers.DepthwiseConv2D:
            ids[node] = np.repeat(inputs[0], layer.depth_multiplier)
        elif kind is layers.Concatenate and layer.axis in (-1, len(node.shape)):
            ids[node] = np.concatenate(inputs)
        elif kind in (*_CHANNELWISE, *_MERGES, layers.Reshape) and same_width:
            ids[node] = inputs[0]
            join(*inputs)
        else:
            ids[node] = fresh(width)
            fixed += [*inputs, ids[node]]
            opaque += [] if node.inputs == [graph.input] else [node.name]
        if node.is_output:
            fixed.append(ids[node])
    for layer, nodes in graph.calls().items():
        if kinds.of(layer) in (*flat.KERNEL_LAYERS, layers.BatchNormalization):
            join(*(ids[node] for node in nodes))
            join(*(ids[node.inputs[0]] for node in nodes))
    pairs = np.concatenate([np.zeros((2, 0), int), *links], axis=1)
    matrix = sparse.coo_array((np.ones(pairs.shape[1]), pairs), shape=(count, count))
    total, joined = csgraph.connected_components(matrix, directed=False)
    stays = np.isin(np.arange(total), joined[np.concatenate(fixed)])
    return Coupling({node: joined[row] for node, row in ids.items()}, stays, opaque)


def _kind(node: Node) -> kinds.Kind:
    has_activation = node.kind in (*flat.KERNEL_LAYERS, layers.Activation)
    mixes = has_activation and not kinds.keeps_channels_apart(node.layer.activation)
    return None if mixes else node.kind
