"""Compresses one layer at a time, with no training, so that what it loses can be measured."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.compression import importance, masks, observing
from hedgerow.compression.channel_plan import ChannelPlan
from hedgerow.graph import flat, narrowing, quantizers
from hedgerow.graph.rounding import FROZEN, Rounding

Changes = Sequence[tuple[tf.Variable, np.ndarray | tf.Tensor | float]]


class Ablations:
    """Lists the changes of variables that would prune or quantize one layer of `model`.

    Apply them with `applied`. Only variables change, so `model` is traced once for all of them.
    """

    def __init__(self, model: tf_keras.Model, sample: np.ndarray, round_to: int = 1) -> None:
        graph = flat.Graph(model)
        self.layers = [layer for layer in graph.calls() if flat.has_kernel(layer)]
        self.plan = ChannelPlan(graph, self.layers, round_to)
        self._roundings = {
            point.node: Rounding(point.owner, 8, symmetric=False, learned=False)
            for point in quantizers.with_own_range(graph)
        }
        self.model = graph.followed_by(self._roundings)
        own = set(self._roundings.values())
        seen = observing.mean_of_inputs(self.model, own, observing.extremes, [{"image": sample}])
        for layer, ends in seen.items():
            layer.range.assign(ends)

    def sparse(self, layer: layers.Layer, share: float) -> Changes:
        """Zeroes that share of the layer's weights, the smallest first."""
        kernel = flat.kernel(layer)
        return [(kernel, kernel * masks.keep_highest([tf.abs(kernel)], share)[0])]

    def narrow(self, layer: layers.Layer, share: float) -> Changes:
        """Zeroes that share of the layer's channels, and those tied to them. May be empty."""
        plan = self.plan
        alive = plan.all_channels()
        ids = np.unique(
            [plan.coupled.ids[node] for node in plan.makers if node.layer is layer]
        ).astype(int)
        ids = ids[~plan.coupled.fixed[ids]]
        if not len(ids):
            return []
        tied = [node for node in plan.makers if np.isin(plan.coupled.ids[node], ids).any()]
        scores = plan.scores({n: importance.of_weights(n, "l2", alive) for n in tied}, alive)
        alive[ids[np.argsort(scores[ids])[: int(share * len(ids))]]] = False
        kept = plan.kept(alive)
        return [
            (weight, weight * tf.cast(mask, tf.float32))
            for each, (node, *_) in plan.graph.calls().items()
            for weight, mask in zip(each.weights, narrowing.weight_masks(node, kept), strict=False)
            if weight.trainable and not np.all(mask)
        ]

    def int8(self, layer: layers.Layer) -> Changes:
        """Rounds the layer's kernel and its output to 8 bits."""
        kernel = flat.kernel(layer)
        own = [r for r in self._roundings.values() if quantizers.base_name(r.point) == layer.name]
        return [(kernel, quantizers.on_grid(kernel, layer)), *((r.phase, FROZEN) for r in own)]


@contextlib.contextmanager
def applied(changes: Changes) -> Iterator[None]:
    """Gives the variables their changed values for the length of the block."""
    before = [variable.numpy() for variable, _ in changes]
    try:
        for variable, value in changes:
            variable.assign(value)
        yield
    finally:
        for (variable, _), value in zip(changes, before, strict=True):
            variable.assign(value)
