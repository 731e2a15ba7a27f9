"""Scales weak channels up, since all the channels of an int8 tensor share one range.

The kernels that make a channel are multiplied by a factor, and those that read it are divided by
it, so the model computes the same (Nagel et al., 2019).
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from tf_keras import layers

from hedgerow.export import statistics
from hedgerow.graph import flat, kinds
from hedgerow.graph.flat import Graph, Node

_WEAKEST = 2.0**-10
_POWER, _POWER_AROUND_A_SIGMOID = 0.5, 0.85
# Scaling a channel before these is the same as scaling it after them.
_LINEAR = (
    *(layers.Add, layers.ZeroPadding2D, layers.Resizing, layers.Reshape),
    *(layers.MaxPooling2D, layers.AveragePooling2D, layers.GlobalAveragePooling2D),
)


def equalize(
    graph: Graph, peaks: Mapping[Node, np.ndarray], rounded: Collection[Node]
) -> dict[Node, np.ndarray]:
    """Changes the weights of a folded model, and returns the factors of each node that changed.

    `peaks` has the largest magnitude of each node's channels. `rounded` are those kept in int8.
    """
    gains: dict[Node, np.ndarray] = {}
    for group in _groups(graph):
        known = [_reach(node, peaks) * _gate(node, peaks) for node in group if node in rounded]
        if not np.any(known):
            continue
        highest = np.max(known, 0)
        gain = (highest / highest.max()).clip(_WEAKEST) ** -_power(group)
        for node in group:
            if statistics.activation(node) == "relu6":
                # It then clips only beyond the samples, as the range does too.
                gain = np.minimum(gain, np.sqrt(6 / peaks[node].clip(1e-6)))
        gains |= dict.fromkeys(group, gain)
    for node in filter(_has_kernel, graph.nodes):
        _rescale(node.layer, gains.get(node.inputs[0]), gains.get(node))
    return gains


def _power(group: set[Node]) -> float:
    """Returns how far to even out a group's channels, from 0 for not at all to 1 for wholly.

    Less than wholly leaves room for images that stir a channel more than the samples did, and
    shares the burden with the kernels that read it.

    A SiLU is decomposed only where its channels are very uneven, so those need more.
    """
    factors = (source for node in group if node.kind is layers.Multiply for source in node.inputs)
    is_silu = any(
        statistics.activation(gate) == "sigmoid" and gate.shape[0] != 1 for gate in factors
    )
    return _POWER_AROUND_A_SIGMOID if is_silu else _POWER


def _groups(graph: Graph) -> Iterator[set[Node]]:
    """Yields the sets of nodes that must share their factors, and that are free to be scaled."""
    joined, fixed = DisjointSet([graph.input, *graph.nodes]), {graph.input}
    for node in graph.nodes:
        if not _has_kernel(node):
            carried = _carried(node)
            fixed |= {source for source in node.inputs if source not in carried}
            if not carried:
                fixed.add(node)
            for source in carried:
                joined.merge(source, node)
    for group in joined.subsets():
        if not any(node in fixed or node.is_output for node in group):
            yield group


def _carried(node: Node) -> list[Node]:
    """Returns the inputs whose factors pass through `node`."""
    kind = node.kind
    if any(source.shape[-1:] != node.shape[-1:] for source in node.inputs):
        return []
    if kind is layers.Multiply and len(set(node.inputs)) == len(node.inputs):
        return [source for source in node.inputs if source.shape == node.shape][:1]
    return (
        node.inputs if kind in _LINEAR or statistics.activation(node) in ("relu", "relu6") else []
    )


def _reach(node: Node, peaks: Mapping[Node, np.ndarray]) -> np.ndarray:
    """Returns each channel's peak, taken before any activation.

    A channel that the samples seldom lift above zero is not weak: other images lift it far.
    """
    source = node.inputs[0] if statistics.activation(node) else node
    return np.minimum(peaks[source], peaks[node].max())


def _gate(node: Node, peaks: Mapping[Node, np.ndarray]) -> float:
    """Returns the most that `node` is multiplied by, which puts it in the product's units."""
    products = [each for each in node.consumers if each.kind is layers.Multiply]
    gates = [source for product in products for source in product.inputs if source is not node]
    return max((peaks[gate].max() for gate in gates), default=1.0)


def _has_kernel(node: Node) -> bool:
    return node.kind in flat.KERNEL_LAYERS and kinds.is_linear(node.layer.activation)


def _rescale(layer: layers.Layer, inward: np.ndarray | None, outward: np.ndarray | None) -> None:
    kernel, bias = layer.get_weights()
    groups = statistics.groups(layer)
    columns = flat.by_output_channel(kernel, layer)
    if inward is not None:
        by_group = inward.reshape(groups, -1).T[:, :, None]
        split = columns.reshape(-1, len(by_group), groups, len(bias) // groups)
        columns = (split / by_group).reshape(columns.shape)
    if outward is not None:
        columns, bias = columns * outward, bias * outward
    layer.set_weights([columns.reshape(kernel.shape), bias])
