"""Chooses each activation's int8 range from sample images."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import tensorflow as tf

from hedgerow.export.statistics import activation, graph_values
from hedgerow.graph import kinds
from hedgerow.graph.flat import Graph, Node

Range = tuple[float, float]

_VALUES_PER_IMAGE = 4096
_PERCENTILE = 99.995
_LEVELS = 255
# Beyond this, the sigmoid is within a quarter of a step of 0 or of 1.
_SATURATED = 7.0


def ranges(
    graph: Graph, nodes: Sequence[Node], images: Iterable[np.ndarray], method: str
) -> dict[Node, Range]:
    """Calibrates the range of each of `nodes` on `images`, by one of `CALIBRATIONS`."""

    @tf.function(autograph=False)
    def observe(image: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor, tf.Tensor]]:
        values = graph_values(graph, tf.cast(image, tf.float32)[None])
        return [(tf.reduce_min(v), tf.reduce_max(v), _sample(v)) for v in map(values.get, nodes)]

    seen = [tf.nest.map_structure(np.asarray, observe(image)) for image in images]
    chosen = {}
    for node, observations in zip(nodes, zip(*seen, strict=True), strict=True):
        lows, highs, samples = zip(*observations, strict=True)
        low, high = float(min(lows)), float(max(highs))
        # The rare extremes of a model's own outputs are its answers, so they are never clipped.
        if not node.is_output:
            low, high = _METHODS[method](np.concatenate(samples), low, high)
        chosen[node] = _unsaturated(node, min(low, 0.0), max(high, 0.0))
    return chosen


def _unsaturated(node: Node, low: float, high: float) -> Range:
    """Narrows a range to the values that the activation after `node` can tell apart."""
    if activation(node) == "sigmoid":
        # LiteRT's int8 sigmoid has this range and no other.
        return 0.0, _LEVELS / (_LEVELS + 1)
    after = node.only_consumer
    if after and activation(after) == "sigmoid":
        return max(low, -_SATURATED), min(high, _SATURATED)
    if after and kinds.is_silu(after.layer):
        return max(low, -_SATURATED), high
    return low, high


def _sample(values: tf.Tensor) -> tf.Tensor:
    count = values.shape.num_elements()
    places = np.random.default_rng(0).permutation(count)[:_VALUES_PER_IMAGE]
    return tf.gather(tf.reshape(values, [-1]), places)


def _percentile(sample: np.ndarray, low: float, high: float) -> Range:
    low, high = np.percentile(sample, [100 - _PERCENTILE, _PERCENTILE]).tolist()
    return low, high


def _least_error(sample: np.ndarray, low: float, high: float) -> Range:
    """Narrows the range for as long as finer steps gain more than clipping loses."""

    def error(share: float) -> float:
        step = max(share * (high - low), 1e-9) / _LEVELS
        rounded = np.rint(sample.clip(share * low, share * high) / step) * step
        return float(np.mean(np.square(rounded - sample)))

    share = min(np.linspace(1, 0.2, 33).tolist(), key=error)
    return share * low, share * high


_METHODS: dict[str, Callable[[np.ndarray, float, float], Range]] = {
    "minmax": lambda sample, low, high: (low, high),
    "percentile": _percentile,
    "mse": _least_error,
}
