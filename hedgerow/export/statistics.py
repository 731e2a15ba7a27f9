"""Gathers statistics of a folded model's tensors on sample images, channel by channel."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
import tensorflow as tf
from tf_keras import layers

from hedgerow.graph import flat, kinds
from hedgerow.graph.flat import Graph, Node

_PIXELS_IN_BATCH = 2**19
_WINDOWS_PER_IMAGE = 32, 128
# A covariance takes the square of this in time and memory.
_MOST_COVARYING = 1280


@dataclasses.dataclass(frozen=True)
class Windows:
    """The moments of the input patches that a kernel is multiplied with, by group and row."""

    count: int
    mean: np.ndarray
    products: np.ndarray | None
    """The mean product of each pair of them. None for a very large kernel."""

    def scaled(self, by_channel: np.ndarray) -> "Windows":
        """Returns the moments as they would be with each input channel times a factor."""
        factors = by_channel.reshape(len(self.mean), -1)
        factors = np.tile(factors, self.mean.shape[1] // factors.shape[1])
        both = factors[:, :, None] * factors[:, None, :]
        products = None if self.products is None else self.products * both
        return Windows(self.count, self.mean * factors, products)


@dataclasses.dataclass(frozen=True)
class Statistics:
    peaks: dict[Node, np.ndarray]
    """Each channel's largest magnitude."""
    windows: dict[Node, Windows]


def gather(graph: Graph, kernels: Collection[Node], images: Sequence[np.ndarray]) -> Statistics:
    """Runs the model on `images`, for every node's peaks and the windows of `kernels`."""
    outputs = [graph.input, *graph.nodes]

    @tf.function(input_signature=[tf.TensorSpec([None, *graph.input.shape])], autograph=False)
    def observe(pixels: tf.Tensor) -> tuple[list[tf.Tensor], list[list[tf.Tensor]]]:
        values = graph_values(graph, pixels)
        peaks = [tf.reduce_max(tf.abs(values[n]), tuple(range(len(n.shape)))) for n in outputs]
        return peaks, [_sums(_windows(n.layer, values[n.inputs[0]])) for n in kernels]

    size = max(1, _PIXELS_IN_BATCH // (images[0].shape[0] * images[0].shape[1]))
    peaks, sums = None, None
    for start in range(0, len(images), size):
        batch = np.asarray(images[start : start + size], np.float32)
        highest, added = tf.nest.map_structure(np.asarray, observe(batch))
        peaks = tf.nest.map_structure(np.maximum, peaks, highest) if peaks else highest
        sums = tf.nest.map_structure(np.add, sums, added) if sums else added
    windows = [
        Windows(int(count), total / count, products[0] / count if products else None)
        for count, total, *products in sums or ()
    ]
    return Statistics(
        dict(zip(outputs, peaks or (), strict=True)), dict(zip(kernels, windows, strict=True))
    )


def graph_values(graph: Graph, pixels: tf.Tensor) -> dict[Node, tf.Tensor]:
    """Runs the graph, and returns every node's output."""
    values = {graph.input: pixels}
    for node in graph.nodes:
        values[node] = node.apply([values[source] for source in node.inputs])
    return values


def activation(node: Node) -> str | None:
    """Returns the name of the node's function, if it is an activation layer."""
    return kinds.activation_name(node.layer.activation) if node.kind is layers.Activation else None


def groups(layer: layers.Layer) -> int:
    """Returns the number of groups into which a kernel layer splits its input channels."""
    is_depthwise = type(layer) is layers.DepthwiseConv2D
    return flat.kernel(layer).shape[2] if is_depthwise else getattr(layer, "groups", 1)


def _windows(layer: layers.Layer, x: tf.Tensor) -> tf.Tensor:
    """Samples the patches of `x` that the kernel meets, as `[groups, windows, kernel's rows]`."""
    channels, offsets = x.shape[-1], np.zeros(1, int)
    if type(layer) is layers.Dense:
        starts = np.arange(x.shape[1:-1].num_elements())
    else:
        down, across = (
            np.arange(side) * rate
            for side, rate in zip(layer.kernel_size, layer.dilation_rate, strict=True)
        )
        if layer.padding == "same" and (down[-1] or across[-1]):
            sides = [[span // 2, span - span // 2] for span in (down[-1], across[-1])]
            x = tf.pad(x, [[0, 0], *sides, [0, 0]])
        height, width = x.shape[1:3]
        starts = np.add.outer(np.arange(height - down[-1]) * width, range(width - across[-1]))
        offsets = np.add.outer(down * width, across).ravel()
    count = groups(layer)
    rows = len(offsets) * channels // count
    chosen = np.random.default_rng(0).permutation(starts.ravel())
    chosen = chosen[: np.clip(rows, *_WINDOWS_PER_IMAGE)]
    places = tf.reshape(x, [-1, x.shape[1:-1].num_elements(), channels])
    found = tf.gather(places, np.add.outer(chosen, offsets), axis=1)
    by_group = tf.transpose(
        tf.reshape(found, [-1, len(offsets), count, channels // count]), [2, 0, 1, 3]
    )
    return tf.reshape(by_group, [count, -1, rows])


def _sums(windows: tf.Tensor) -> list[tf.Tensor]:
    sums = [tf.shape(windows)[1], tf.reduce_sum(windows, 1)]
    if windows.shape[-1] <= _MOST_COVARYING:
        sums.append(tf.matmul(windows, windows, transpose_a=True))
    return sums
