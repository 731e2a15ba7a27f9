"""A second output for a classifier: how unlike the training images an image is.

The network's last levels are averaged over the image, and each is scaled to one length. The score
is what the training images' first principal components leave unexplained of them. Being sure of a
class is a poor guide, and so are the last features alone, which training narrows to the classes.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import in_float
from hedgerow.export.statistics import graph_values
from hedgerow.graph.flat import Graph, Node, in_order
from hedgerow.graph.layers import Dropout, Tap
from hedgerow.graph.rounding import Rounding

_MOST_LEVELS = 10
# More channels of each level made the head larger, and no better.
_MOST_CHANNELS = 128
_EPSILON = 1e-6
# Room in the int8 ranges for images that stray further than any training image.
_HEADROOM = 1.5
# The average of what these give is that of what they take, or nearly.
_PASSING_ON = (
    *(layers.GlobalAveragePooling2D, layers.AveragePooling2D, layers.ZeroPadding2D),
    *(layers.Reshape, layers.Flatten, Dropout, Tap, Rounding),
)
# Runtimes fuse these with the layer before them, unless something else reads that layer.
_FINISHING = (layers.Activation, layers.ReLU, layers.BatchNormalization, layers.Multiply)


class Levels:
    """A classifier's network that also gives the pooled features of its last levels."""

    def __init__(self, network: tf_keras.Model | Int8Model) -> None:
        self.is_int8 = isinstance(network, Int8Model)
        self._values: Callable[[tf.Tensor], dict[Node, tf.Tensor]]
        if isinstance(network, Int8Model):
            graph, self._values = network.graph, network.values
        else:
            graph = Graph(network)
            self._values = functools.partial(graph_values, graph)
        self._graph, found = graph, _block_outputs(graph)
        last = found[len(found) // 2 :][-_MOST_LEVELS:]
        widths = sorted(node.shape[-1] for node in last) or [0]
        self.channels = min(widths[(len(widths) - 1) // 2], _MOST_CHANNELS)
        self.nodes = [node for node in last if node.shape[-1] >= self.channels]
        """Empty for a network with no hidden layer."""

    def __call__(self, pixels: tf.Tensor) -> tuple[Any, tf.Tensor]:
        """Returns the usual outputs, and `[batch, levels, 1, channels]` features of one length."""
        values = self._values(pixels)
        pooled = tf.concat([self._pooled(values[node]) for node in self.nodes], 1)
        # Of a sum, LiteRT would make an operator that its GPU delegate lacks.
        squares = tf.reduce_mean(pooled * pooled, 3, keepdims=True)
        outputs = self._graph.replay(None, lambda node, _: values[node])
        return outputs, pooled * tf.math.rsqrt(squares + _EPSILON)

    def _pooled(self, x: tf.Tensor) -> tf.Tensor:
        # Four axes throughout, as phones' GPUs need.
        if x.shape.rank != 4:
            x = tf.reshape(x, [-1, 1, x.shape[1:-1].num_elements(), x.shape[-1]])
        if x.shape[-1] > self.channels:
            x = x[:, :, :, : self.channels]
        # LiteRT would round all the levels to the range of one.
        x = in_float(x) if self.is_int8 else x
        return x if x.shape[1:3] == [1, 1] else tf.reduce_mean(x, [1, 2], keepdims=True)


@dataclasses.dataclass(frozen=True)
class OutlierHead:
    """The subspace that the training images' `Levels` lie near."""

    scale: np.ndarray
    """Makes each level count the same, and the training images' total variance 1."""
    mean: np.ndarray
    components: np.ndarray
    """As the kernel of a convolution."""
    peaks: np.ndarray
    """The largest magnitudes before and after that convolution, for their int8 ranges."""

    @classmethod
    def fit(cls, features: np.ndarray, rank: int) -> Self:
        count, *shape = features.shape
        variances = features.var(0, keepdims=True).sum(3, keepdims=True)
        scale = 1 / np.sqrt(shape[0] * np.maximum(variances, _EPSILON))
        mean = (features * scale).mean(0, keepdims=True)
        centred = (features * scale - mean).reshape(count, -1)
        components = np.linalg.svd(centred, full_matrices=False)[2][:rank].T
        peaks = np.array([np.abs(centred).max(), np.abs(centred @ components).max()])
        return cls(scale, mean, components.reshape(*shape, -1), np.maximum(peaks, 0.1))

    def score(self, features: Any, is_int8: bool) -> tf.Tensor:
        """Returns each image's squared distance from the subspace."""

        def rounded(x: tf.Tensor, peak: float) -> tf.Tensor:
            if not is_int8:
                return x
            step = _HEADROOM * float(peak) / 127
            return tf.quantization.fake_quant_with_min_max_args(x, -128 * step, 127 * step)

        with tf.name_scope("outlier_head"):
            centred = features * self.scale - self.mean
            # Only this branch is clipped to a range, so a far image's score can only rise by it.
            inside = tf.nn.conv2d(rounded(centred, self.peaks[0]), self.components, 1, "VALID")
            inside = rounded(inside, self.peaks[1])
            whole, explained = (tf.reduce_sum(x * x, [1, 2, 3]) for x in (centred, inside))
            return whole - explained


def _trunk(graph: Graph) -> list[Node]:
    """The hidden nodes, without a head that joins centred vectors: those have lost their length."""
    for node in graph.nodes:
        is_joined = node.kind is layers.Concatenate and len(node.shape) == 1
        if is_joined and all(each.kind is layers.BatchNormalization for each in node.inputs):
            return [*in_order(node.inputs[-1].inputs, lambda each: each.inputs)][1:]
    return graph.nodes[:-1]


def _block_outputs(graph: Graph) -> list[Node]:
    """Lists the hidden nodes that hold all that the network knows at their depth.

    Those are the nodes that no connection bypasses, and residual sums, which a head that reads
    several depths may bypass. Vectors that are joined count one by one.
    """
    hidden = _trunk(graph)
    places = {node: place for place, node in enumerate(hidden)}
    found, reach = [], max(places.get(node, len(hidden)) for node in graph.input.consumers)
    for place, node in enumerate(hidden):
        is_whole = reach <= place or node.kind is layers.Add
        readers = [each for each in node.consumers if each in places or each.is_output]
        reach = max([reach, *(places.get(each, len(hidden)) for each in readers)])
        is_unfinished = any(each.kind in _FINISHING for each in readers)
        if not is_whole or not node.shape or None in node.shape:
            continue
        if node.kind is layers.Concatenate and len(node.shape) == 1:
            found += node.inputs
        elif node.kind not in _PASSING_ON and not is_unfinished:
            found.append(node)
    return found
