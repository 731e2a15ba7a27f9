"""The backbones and decoders that Model Garden supplies, made by its own factories."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.models.style import Style

_OUR_KEYS = ("layout",)


def backbone(
    kind: str, keys: Mapping[str, Any], shape: Sequence[int], style: Style
) -> tf_keras.Model:
    from official.vision.configs import backbones
    from official.vision.modeling.backbones import factory

    keys = {name: value for name, value in keys.items() if name not in _OUR_KEYS}
    config = backbones.Backbone({"type": kind, kind: keys})
    specs = tf_keras.layers.InputSpec(shape=[None, *shape])
    return factory.build_backbone(specs, config, style.norm_activation, style.regularizer)


def decoder(
    model: Any, shapes: Mapping[str, tf.TensorShape], style: Style
) -> tf_keras.layers.Layer:
    """`model` is the config of a segmenter or a detector."""
    from official.vision.configs import decoders
    from official.vision.modeling.decoders import factory

    keys = {name: getattr(model, name) for name in ("min_level", "max_level", "norm_activation")}
    config = SimpleNamespace(decoder=decoders.Decoder(model.decoder.as_dict()), **keys)
    return factory.build_decoder(shapes, config, style.regularizer)
