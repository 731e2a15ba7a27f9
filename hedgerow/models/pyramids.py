"""The light decoders of the mobile models.

They use only what int8 runtimes and accelerators run well: convolutions with ReLU, sums of two
maps, and resizing by two.
"""

import dataclasses

from tf_keras import layers

from hedgerow.configs.decoders import PAN, Tapered
from hedgerow.graph.flat import Tensor
from hedgerow.models.style import Style

Levels = dict[int, Tensor]


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Convolutions that are each followed by the style's norm and activation."""

    style: Style
    separable: bool = False

    def conv(self, x: Tensor, name: str, width: int, size: int = 3, stride: int = 1) -> Tensor:
        keys = {"padding": "same", "use_bias": False}
        if self.separable and size > 1:
            # A wider window costs next to nothing here, and makes up for the lighter layer.
            x = layers.DepthwiseConv2D(size + 2, stride, name=f"{name}/depthwise", **keys)(x)
            x, size, stride = self.style.norm(f"{name}/depthwise_norm")(x), 1, 1
        regularizer = self.style.regularizer
        x = layers.Conv2D(
            width, size, stride, kernel_regularizer=regularizer, name=f"{name}/conv", **keys
        )(x)
        x = self.style.norm(f"{name}/norm")(x)
        return self.style.activation(f"{name}/act")(x)


def pan(config: PAN, features: Levels, levels: range, style: Style) -> Levels:
    """Builds PANet's pyramid (Liu et al., 2018): a top-down path, and then a bottom-up one."""
    blocks, width = Blocks(style, config.use_separable_conv), config.num_filters
    maps = {
        level: blocks.conv(x, f"decoder/lateral{level}", width, 1) for level, x in features.items()
    }
    for level in sorted(features, reverse=True)[1:]:
        name = f"decoder/down{level}"
        maps[level] = blocks.conv(
            _joined(maps[level], maps[level + 1], name, "nearest"), name, width
        )
    for level in levels[1:]:
        name = f"decoder/up{level}"
        x = blocks.conv(maps[level - 1], f"{name}/shrink", width, stride=2)
        if level in features:
            x = layers.Add(name=f"{name}/add")([maps[level], x])
        maps[level] = blocks.conv(x, name, width)
    return maps


def tapered(config: Tapered, features: Levels, style: Style) -> Levels:
    """Builds a top-down path to the finest level, on fewer channels as the maps grow.

    As in PP-LiteSeg (Peng et al., 2022), the narrowing is what makes a fine level affordable, and
    the fine level is what keeps thin things.
    """
    blocks, finest = Blocks(style, config.use_separable_conv), min(features)
    x = None
    for level in sorted(features, reverse=True):
        name, width = f"decoder/level{level}", config.num_filters * (level - finest + 1)
        joined = blocks.conv(features[level], f"{name}/lateral", width, 1)
        if x is not None:
            joined = _joined(joined, blocks.conv(x, f"{name}/narrow", width, 1), name, "bilinear")
        x = blocks.conv(joined, name, width)
    return {finest: x}


def sharpened(coarse: Tensor, fine: Tensor, name: str, width: int, style: Style) -> Tensor:
    """Upsamples a decoder's `coarse` map, and merges it with a `fine` one of the backbone."""
    blocks = Blocks(style)
    edges = blocks.conv(fine, f"{name}/lateral", width, 1)
    context = blocks.conv(coarse, f"{name}/narrow", width, 1)
    if edges.shape[1:] == context.shape[1:]:
        return blocks.conv(layers.Add(name=f"{name}/add")([edges, context]), name, width)
    return blocks.conv(_joined(edges, context, name, "bilinear"), name, width)


def _joined(fine: Tensor, coarse: Tensor, name: str, interpolation: str) -> Tensor:
    grown = layers.Resizing(*fine.shape[1:3], interpolation, name=f"{name}/resize")(coarse)
    return layers.Add(name=f"{name}/add")([fine, grown])
