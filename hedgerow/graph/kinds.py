"""Identifies layers and activations, so that a rewrite acts only on those that it knows.

Rules go by exact type. A subclass can compute anything, and `Conv2DTranspose` is one of `Conv2D`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_keras import layers

Kind = Any
"""A class of layer, or None."""

GARDEN = "official"
_LIBRARIES = ("tensorflow", "tf_keras", GARDEN, "hedgerow")


def of(layer: layers.Layer) -> Kind:
    """The layer's exact type, or None if its options are such that no rule holds for it."""
    kind = type(layer)
    if isinstance(getattr(layer, "activation", None), layers.Layer):
        return None
    if kind is layers.BatchNormalization:
        is_usual = _normalizes_channels(layer) and not (layer.renorm or layer.virtual_batch_size)
    elif kind is layers.Rescaling:
        is_usual = np.ndim(layer.scale) <= 1 and np.ndim(layer.offset) <= 1
    elif kind is layers.Resizing:
        is_usual = not layer.crop_to_aspect_ratio
    else:
        is_usual = getattr(layer, "data_format", "channels_last") == "channels_last"
    return kind if is_usual else None


def package_of(thing: Any) -> str:
    """The top package that a class or a function comes from."""
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


def is_from_a_library(thing: Any) -> bool:
    """Whether a class or a function is one of those whose name says what it does."""
    return package_of(thing) in _LIBRARIES


def activation_name(function: Callable) -> str:
    """Returns a name such as `relu`, or "" for a user's own function, whatever it is called."""
    return getattr(function, "__name__", "") if is_from_a_library(function) else ""


def is_linear(function: Callable) -> bool:
    return activation_name(function) in ("linear", "identity")


def is_silu(layer: layers.Layer) -> bool:
    is_activation = type(layer) is layers.Activation
    return is_activation and activation_name(layer.activation) in ("swish", "silu")


@functools.cache
def keeps_channels_apart(function: Callable) -> bool:
    """Whether an activation gives a channel the same values without the others, unlike softmax."""
    if is_linear(function):
        return True
    values = np.random.default_rng(0).normal(size=(2, 3, 3, 8)).astype("f")
    with tf.init_scope():
        try:
            whole, part = (
                np.asarray(function(tf.constant(x))) for x in (values, values[..., 1::3])
            )
        except (ValueError, tf.errors.InvalidArgumentError):
            return False
    return whole.shape == values.shape and np.allclose(whole[..., 1::3], part, atol=1e-5)


def _normalizes_channels(norm: layers.BatchNormalization) -> bool:
    return list(norm.axis) == [norm.input_spec.ndim - 1]
