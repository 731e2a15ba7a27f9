"""Puts another normalization in batch norm's place, in any flat model."""

import functools

import tf_keras
from tf_keras import layers

from hedgerow.graph import flat
from hedgerow.graph.flat import Node, Tensor

_MOST_GROUPS = 32
# With fewer, a group at the end of a network may have too few values for a variance.
_LEAST_GROUP_SIZE = 4


def replaced(model: tf_keras.Model, kind: str) -> tf_keras.Model:
    """`model` with the `norm_activation.norm` of `kind`. Layers keep their names and scales."""
    norms = {layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)}
    for layer in norms if kind == "frozen_batch" else ():
        layer.trainable = False
    if kind != "group":
        return model
    grouped = functools.cache(_grouped)

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        return flat.call(grouped(node.layer) if node.layer in norms else node.layer, inputs)

    return flat.Graph(model).rewrite(rule)


def _grouped(norm: layers.BatchNormalization) -> layers.Layer:
    channels = norm.moving_mean.shape[0]
    most = max(1, min(_MOST_GROUPS, channels // _LEAST_GROUP_SIZE))
    groups = max(count for count in range(1, most + 1) if channels % count == 0)
    keys = {key: getattr(norm, key) for key in ("epsilon", "center", "scale", "name")}
    layer = layers.GroupNormalization(groups, **keys)
    flat.start_from(layer, [weight.numpy() for weight in norm.trainable_weights])
    return layer
