"""A float model that rounds as an int8 one does, for converters to read."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.export import calibration
from hedgerow.graph import flat, folding, patterns, quantizers, rounding
from hedgerow.graph.flat import Node

_PIXELS = (0.0, 255.0)
_DEAD_WIDTH = 2e-4


class Int8Model:
    """A folded model with rounded kernels, and a range at each quantization point.

    A range that quantization-aware training has left is used as it is, and any other is calibrated.
    """

    def __init__(
        self,
        model: tf_keras.Model,
        images: Iterable[np.ndarray],
        method: str,
        float_patterns: Sequence[str] = (),
    ) -> None:
        model, trained = rounding.strip(model)
        self._graph = graph = flat.Graph(folding.fold(model, all_kernels=True))
        kernels = [node for node in graph.nodes if isinstance(node.layer, flat.KERNEL_LAYERS)]
        names = list(dict.fromkeys(quantizers.base_name(node.name) for node in graph.nodes))
        in_float = patterns.select(names, float_patterns, "--float_layers")
        for layer in model.layers if trained else ():
            # Training left this one out, so it has not learned to be rounded.
            if isinstance(layer, flat.KERNEL_LAYERS) and quantizers.grid_bits(layer) is None:
                in_float.add(layer.name)
        self._points = quantizers.place(graph, in_float)
        own = [point for node, point in self._points.items() if point.range_of is node]
        self._ranges = {graph.input: _PIXELS}
        self._ranges |= {
            point.node: trained[point.owner] for point in own if point.owner in trained
        }
        sources = dict.fromkeys(point.range_of for point in self._points.values())
        unknown = [node for node in sources if node not in self._ranges]
        self.is_calibrated = bool(unknown)
        if unknown:
            self._ranges |= calibration.ranges(graph, unknown, images, method)
        # A layer that gives only zeros has no range, and XNNPACK refuses steps as fine as that.
        self._ranges = {
            node: (low, high) if high - low > _DEAD_WIDTH else (0.0, 1.0)
            for node, (low, high) in self._ranges.items()
        }
        self._rounded = {
            node: flat.remade(
                node.layer,
                [quantizers.on_grid(flat.kernel(node.layer), node.layer), node.layer.bias.numpy()],
            )
            for node in kernels
            if quantizers.base_name(node.name) not in in_float
        }
        for node, layer in self._rounded.items():
            layer(tf_keras.Input(node.inputs[0].shape))
        self.float_kernels = {
            node.name: node.layer for node in kernels if node not in self._rounded
        }
        """The layers whose kernels stay in float."""

    def __call__(self, pixels: tf.Tensor) -> tf.Tensor:
        return self._run(pixels, lambda _: True)

    def output_ranges(self) -> Any:
        """Each output's least and greatest value as an array, nested as the outputs are."""

        def rule(node: Node, _: list[Any]) -> np.ndarray | None:
            return np.array(self._ranges[self._points[node].range_of]) if node.is_output else None

        return self._graph.replay(None, rule)

    def worst_layers(self, images: np.ndarray) -> list[tuple[str, float]]:
        """Each layer's error at the outputs when it alone is int8, as a share; the worst first."""
        pixels = tf.cast(images, tf.float32)

        def outputs(name: str | None) -> np.ndarray:
            values = self._run(pixels, lambda owner: quantizers.base_name(owner) == name)
            return np.concatenate([np.ravel(value) for value in tf.nest.flatten(values)])

        exact = outputs(None)
        errors: collections.Counter[str] = collections.Counter()
        for name in dict.fromkeys(quantizers.base_name(node.name) for node in self._rounded):
            errors[name] = np.sqrt(np.mean(np.square(outputs(name) - exact))) / exact.std()
        return [(name, float(error)) for name, error in errors.most_common()]

    def _run(self, pixels: tf.Tensor, is_int8: Callable[[str], bool]) -> tf.Tensor:
        def rounded(node: Node, values: tf.Tensor) -> tf.Tensor:
            point = self._points.get(node)
            if point is None or not is_int8(point.owner):
                return values
            return tf.quantization.fake_quant_with_min_max_args(
                values, *self._ranges[point.range_of]
            )

        def rule(node: Node, inputs: list[tf.Tensor]) -> tf.Tensor:
            layer = self._rounded.get(node, node.layer) if is_int8(node.name) else node.layer
            return rounded(node, flat.call(layer, inputs))

        return self._graph.replay(rounded(self._graph.input, pixels), rule)
