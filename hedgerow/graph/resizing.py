"""Runs a fully convolutional flat model on images of another size."""

import math
import types
from collections.abc import Sequence

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.graph import flat, repeatable
from hedgerow.graph.flat import Node, Tensor

_KEY = "_hedgerow_sizes"


def for_size(model: tf_keras.Model, size: Sequence[int]) -> tf_keras.Model:
    """Returns a model for inputs of `[height, width]` that shares all of `model`'s weights."""
    own, size = model.input_shape[1:3], tuple(size)
    if size == own:
        return model

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        layer = node.layer
        if node.kind == layers.Resizing:
            strides = (2 ** round(math.log2(a / b)) for a, b in zip(own, node.shape, strict=False))
            height, width = (math.ceil(a / b) for a, b in zip(size, strides, strict=True))
            return layers.Resizing(
                height, width, layer.interpolation, dtype=layer.dtype_policy, name=layer.name
            )(inputs[0])
        if node.kind == layers.AveragePooling2D and layer.padding == "valid":
            window = tuple(map(min, layer.pool_size, inputs[0].shape[1:3]))
            return layers.AveragePooling2D(
                window, layer.strides, dtype=layer.dtype_policy, name=layer.name
            )(inputs[0])
        return node.apply(inputs)

    # Through `vars`, since Keras would otherwise take the other models for layers of this one.
    known = vars(model).setdefault(_KEY, types.SimpleNamespace(models={}))
    if size not in known.models:
        with tf.init_scope():
            known.models[size] = flat.Graph(model).rewrite(rule, size)
    if repeatable.is_chosen(model):
        repeatable.choose(known.models[size])
    return known.models[size]
