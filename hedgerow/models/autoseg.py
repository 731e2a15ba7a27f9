"""Autoseg-EdgeTPU's decoder and head."""

import math

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.configs.segmentation import SegmentationModel
from hedgerow.errors import UserError
from hedgerow.graph.flat import Tensor
from hedgerow.models.style import Style

Features = dict[str, Tensor]


def bifpn(config: SegmentationModel, features: Features, style: Style) -> Features:
    """Builds a BiFPN on the backbone's features. Levels beyond them are pooled from the last."""
    keys, levels = config.decoder.get(), range(config.min_level, config.max_level + 1)
    known = _by_stride(config, features)
    if config.min_level not in known:
        raise UserError(
            f"the backbone has no level {config.min_level}. Change task.model.min_level."
        )

    def adapted(level: int) -> Tensor:
        name, x = f"decoder/level{level}", known[min(level, max(known))]
        if x.shape[-1] == keys.num_filters:
            return x
        x = _conv(keys.num_filters, f"{name}/conv", style)(x)
        return style.norm(f"{name}/norm")(x) if level in known else x

    maps: dict[int, Tensor] = {}
    for level in levels:
        x = maps[level - 1] if level > max(known) + 1 else adapted(level)
        maps[level] = x if level in known else _pooled(x, f"decoder/level{level}/pool")
    for cell in range(1, keys.num_repeats + 1):
        latest = dict(maps)
        for level in reversed(levels[:-1]):
            name = f"decoder/cell{cell}/down{level}"
            latest[level] = _node([maps[level], latest[level + 1]], keys.num_filters, name, style)
        for level in levels[1:]:
            name = f"decoder/cell{cell}/up{level}"
            inputs = [maps[level], *([latest[level]] if level < levels[-1] else [])]
            inputs.append(_pooled(latest[level - 1], f"{name}/pool"))
            latest[level] = _node(inputs, keys.num_filters, name, style)
        maps = latest
    return {str(level): x for level, x in maps.items()}


def head(features: Features, level: int, classes: int, style: Style) -> Tensor:
    """Fuses all levels at `level`, and returns the class logits there."""
    own = features[str(level)]
    others = [x for name, x in features.items() if name != str(level)]
    x = _node([own, *others], own.shape[-1], "head/fusion", style)
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name="head/output/depthwise")(x)
    # Every class starts out unlikely.
    bias = tf_keras.initializers.Constant(-math.log(99))
    return _conv(classes, "head/output/pointwise", style, bias_initializer=bias)(x)


def _by_stride(config: SegmentationModel, features: Features) -> dict[int, Tensor]:
    assert config.input_size is not None
    found: dict[int, Tensor] = {}
    # The first of a stride, since a classifier's wide top follows the last block.
    for name in sorted(filter(str.isdigit, features), key=int):
        sides = (math.ceil(config.input_size[0] / 2**level) for level in range(10))
        level = next(n for n, side in enumerate(sides) if side <= features[name].shape[1])
        found.setdefault(level, features[name])
    return found


def _node(inputs: list[Tensor], width: int, name: str, style: Style) -> Tensor:
    size = inputs[0].shape[1:3]
    resized = [
        x if x.shape[1:3] == size else layers.Resizing(*size, name=f"{name}/resize{number}")(x)
        for number, x in enumerate(inputs)
    ]
    x = resized[0]
    # Two at a time, since in int8 each partial sum needs a range of its own.
    for number, other in enumerate(resized[1:], 1):
        x = layers.Add(name=f"{name}/add{number}")([x, other])
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name=f"{name}/depthwise")(x)
    x = style.norm(f"{name}/norm")(_conv(width, f"{name}/pointwise", style, use_bias=False)(x))
    return layers.Activation(tf.nn.relu6, name=f"{name}/act")(x)


def _conv(width: int, name: str, style: Style, **keys: object) -> layers.Layer:
    return layers.Conv2D(width, 1, kernel_regularizer=style.regularizer, name=name, **keys)


def _pooled(x: Tensor, name: str) -> Tensor:
    return layers.AveragePooling2D(3, 2, "same", name=name)(x)
