"""A model's normalization: of its input's pixels, and in batch norm's place."""

import functools

import numpy as np
import tf_keras
from numpy.typing import ArrayLike
from tf_keras import layers

from hedgerow.graph import flat, kinds
from hedgerow.graph.flat import Node, Tensor

_MOST_GROUPS = 32
# With fewer, a group at the end of a network may have too few values for a variance.
_LEAST_GROUP_SIZE = 4


def of_pixels(image: Tensor, mean: ArrayLike, deviation: ArrayLike) -> Tensor:
    """Subtracts `mean` and divides by `deviation`, or by their averages for a grey image."""
    mean, deviation = np.array(mean), np.array(deviation)
    if image.shape[-1] == 1:
        mean, deviation = mean.mean(), deviation.mean()
    scale, offset = (1 / deviation).tolist(), (-mean / deviation).tolist()
    return layers.Rescaling(scale, offset, name="normalize")(image)


def replaced(model: tf_keras.Model, kind: str) -> tf_keras.Model:
    """Freezes batch norm, or puts group norm in its place, as `norm_activation.norm` says."""
    if kind == "frozen_batch":
        for layer in model.submodules:
            if isinstance(layer, layers.BatchNormalization):
                layer.trainable = False
    if kind != "group":
        return model
    grouped = functools.cache(_grouped)

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        is_norm = kinds.of(node.layer) is layers.BatchNormalization
        return node.apply(inputs, grouped(node.layer) if is_norm else None)

    return flat.Graph(model).rewrite(rule)


def _grouped(norm: layers.BatchNormalization) -> layers.Layer:
    channels = norm.moving_mean.shape[0]
    most = max(1, min(_MOST_GROUPS, channels // _LEAST_GROUP_SIZE))
    groups = max(count for count in range(1, most + 1) if channels % count == 0)
    keys = {key: getattr(norm, key) for key in ("epsilon", "center", "scale", "name", "trainable")}
    layer = layers.GroupNormalization(groups, **keys)
    flat.start_from(layer, [w.numpy() for w in (norm.gamma, norm.beta) if w is not None])
    return layer
