"""Prunes the channels that the others can best reconstruct, and refits the next layers.

A layer that reads a removed channel gets, by least squares, the kernel whose output is nearest to
what it gave before. This is Optimal Brain Surgeon (Hassibi and Stork, 1993) for whole channels.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.compression.channel_plan import ChannelPlan
from hedgerow.graph import flat, folding, resizing
from hedgerow.graph.flat import Node

# A share of a channel's mean energy. It holds a kernel near its old values where data is scarce.
_RIDGE = 0.01
_ROUNDS = 24


@dataclasses.dataclass(frozen=True)
class _Reader:
    """A layer that mixes channels, or one group of a grouped convolution."""

    layer: layers.Layer
    outputs: slice
    ids: np.ndarray
    moments: np.ndarray
    """The mean product of each pair of its input channels."""
    scale: np.ndarray
    """What batch norm makes of each output."""

    def kernel(self) -> np.ndarray:
        """Returns the kernel as `[input channels, places in the window, outputs]`."""
        values = self.layer.kernel.numpy()[..., self.outputs]
        return values.reshape(-1, *values.shape[-2:]).swapaxes(0, 1)

    def mixing(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the matrix that refits the kept rows from all, and their moments' inverse."""
        inverse = np.linalg.inv(self.moments[np.ix_(kept, kept)])
        return inverse @ self.moments[kept], inverse


class Reconstruction:
    """Scores channels and refits kernels, from the layers' inputs on some `images`."""

    def __init__(self, plan: ChannelPlan, model: tf_keras.Model, images: Iterable[tf.Tensor]):
        self._plan, self._readers = plan, []
        calls = plan.graph.calls()
        for layer, moments in _input_moments(model, plan, images).items():
            node, groups = calls[layer][0], getattr(layer, "groups", 1)
            norm = folding.following_norm(node)
            scale = (
                found[0] if norm and (found := folding.affine(norm)) else np.ones(node.shape[-1])
            )
            ids = plan.coupled.ids[node.inputs[0]]
            for inputs, outputs in zip(
                _slices(len(ids), groups), _slices(len(scale), groups), strict=True
            ):
                own = moments[inputs, inputs].astype(float)
                own += (_RIDGE * own.diagonal().mean() + 1e-12) * np.eye(len(own))
                self._readers.append(_Reader(layer, outputs, ids[inputs], own, scale[outputs]))

    def scores(self, alive: np.ndarray) -> np.ndarray:
        """Scores each id by the error that pruning it adds, once all weaker ones have gone."""
        alive, scores = alive.copy(), np.zeros(len(alive))
        rows = ((r.kernel() * r.scale).reshape(len(r.ids), -1) for r in self._readers)
        products = [row @ row.T for row in rows]
        for _ in range(_ROUNDS):
            errors = np.zeros(len(alive))
            for reader, product in zip(self._readers, products, strict=True):
                kept = alive[reader.ids]
                mixing, inverse = reader.mixing(kept)
                lost = np.sum(mixing @ product * mixing, 1) / inverse.diagonal()
                np.add.at(errors, reader.ids[kept], lost / (np.vdot(product, reader.moments) or 1))
            for group in self._plan.groups:
                left = group[alive[group]]
                going = left[np.argsort(errors[left])[: math.ceil(len(group) / _ROUNDS)]]
                # Never below an earlier one's, or a cut by score would take them in another order.
                scores[going] = scores[group].max() + errors[going]
                alive[going] = False
        return scores

    def refitted(self, alive: np.ndarray) -> list[tuple[tf.Variable, np.ndarray]]:
        """Lists each kernel that reads a pruned channel, with its refitted values."""
        values: dict[layers.Layer, np.ndarray] = {}
        for reader in self._readers:
            if not (kept := alive[reader.ids]).all():
                old = reader.kernel()
                new = np.zeros_like(old)
                new[kept] = np.tensordot(reader.mixing(kept)[0], old, 1)
                whole = values.setdefault(reader.layer, reader.layer.kernel.numpy())
                whole[..., reader.outputs] = new.swapaxes(0, 1).reshape(*whole.shape[:-1], -1)
        return [(layer.kernel, value) for layer, value in values.items()]


def _slices(count: int, parts: int) -> Iterator[slice]:
    return (slice(start, start + count // parts) for start in range(0, count, count // parts))


def _input_moments(
    model: tf_keras.Model, plan: ChannelPlan, images: Iterable[tf.Tensor]
) -> dict[layers.Layer, np.ndarray]:
    """Sums the products of each layer's input channels over all pixels and all its calls."""
    mixers = {node.name: node.layer for node in plan.makers}

    @tf.function(autograph=False)
    def observe(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        found: dict[str, tf.Tensor] = {}

        def rule(node: Node, inputs: list[tf.Tensor]) -> tf.Tensor:
            if node.name in mixers:
                rows = tf.reshape(tf.cast(inputs[0], tf.float32), [-1, inputs[0].shape[-1]])
                found[node.name] = found.get(node.name, 0) + tf.matmul(rows, rows, True)
            return node.apply(inputs)

        flat.Graph(resizing.for_size(model, pixels.shape[1:3])).replay(pixels, rule)
        return found

    totals = dict.fromkeys(mixers.values(), np.zeros(()))
    for pixels in images:
        for name, moments in observe(pixels).items():
            totals[mixers[name]] = totals[mixers[name]] + moments.numpy()
    return totals
