"""YOLOX's backbone, neck and head (Ge et al., 2021), as flat graphs of standard layers.

The published weights have their batch norms folded in, and are tuned in that form. So every
convolution here has a bias and SiLU, and none has a norm.
"""

import dataclasses
import re
from collections.abc import Iterator

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.configs.backbones import CSPDarknet
from hedgerow.configs.decoders import CSPPAN
from hedgerow.configs.detection import AnchorFreeHead
from hedgerow.distributed import runtime
from hedgerow.graph import flat
from hedgerow.graph.flat import Tensor
from hedgerow.models.style import Style

Levels = dict[int, Tensor]

_BOTTLENECKS = {2: 1, 3: 3, 4: 3, 5: 1}
_POOLS = 3
# In learning rates. A bias has no size to go by, and a new class layer has far to go.
_BIAS_RATE, _CLASS_RATE = 0.3, 2.0
_DELICATE = re.compile(r"backbone/(stem/|level2/shrink/(pad|depthwise))")
_FOLDED = re.compile(r"/(conv|depthwise|boxes\d|objectness\d)$")


@dataclasses.dataclass(frozen=True)
class _Blocks:
    style: Style
    separable: bool

    def conv(self, x: Tensor, name: str, width: int, size: int = 1, stride: int = 1) -> Tensor:
        keys = {"strides": stride, "padding": "same"}
        if stride > 1 and size % 2:
            # PyTorch pads a strided layer alike on both sides, and TensorFlow more at the end.
            x, keys["padding"] = layers.ZeroPadding2D(size // 2, name=f"{name}/pad")(x), "valid"
        if self.separable and size == 3:
            x = layers.DepthwiseConv2D(size, name=f"{name}/depthwise", **keys)(x)
            x, size, keys = layers.Activation("swish", name=f"{name}/depthwise_act")(x), 1, {}
        keys |= {"kernel_initializer": "he_uniform", "kernel_regularizer": self.style.regularizer}
        x = layers.Conv2D(width, size, name=f"{name}/conv", **keys)(x)
        return layers.Activation("swish", name=f"{name}/act")(x)

    def cross_stage(self, x: Tensor, name: str, width: int, depth: int, residual: bool) -> Tensor:
        """Applies a CSP block (Wang et al., 2020), whose bottlenecks get half the channels."""
        half = width // 2
        main = self.conv(x, f"{name}/main", half)
        for number in range(1, depth + 1):
            block = f"{name}/block{number}"
            y = self.conv(self.conv(main, f"{block}/first", half), f"{block}/second", half, 3)
            main = layers.Add(name=f"{block}/add")([y, main]) if residual else y
        both = layers.Concatenate(name=f"{name}/join")([main, self.conv(x, f"{name}/short", half)])
        return self.conv(both, f"{name}/mix", width)

    def pooled(self, x: Tensor, name: str) -> Tensor:
        """Applies spatial pyramid pooling over 5, 9 and 13 cells, as three poolings of 5."""
        width = x.shape[-1]
        maps = [self.conv(x, f"{name}/narrow", width // 2)]
        for number in range(1, _POOLS + 1):
            maps.append(layers.MaxPooling2D(5, 1, "same", name=f"{name}/pool{number}")(maps[-1]))
        return self.conv(layers.Concatenate(name=f"{name}/join")(maps), f"{name}/mix", width)


def backbone(config: CSPDarknet, images: Tensor, style: Style) -> dict[str, Tensor]:
    """Builds CSPDarknet, and returns its levels 1 to 5."""
    blocks = _Blocks(style, config.use_separable_conv)

    def stage(x: Tensor, level: int) -> Tensor:
        name, width = f"backbone/level{level}", 2 * x.shape[-1]
        x = blocks.conv(x, f"{name}/shrink", width, 3, 2)
        if is_last := level == max(_BOTTLENECKS):
            x = blocks.pooled(x, f"{name}/pyramid")
        return blocks.cross_stage(x, name, width, _BOTTLENECKS[level], residual=not is_last)

    # The first levels amplify small changes of large values. In 16 bits the rest would learn their
    # rounding errors, which the exported file does not make.
    with runtime.precision("float32"):
        # The paper's "focus" stacks each 2x2 pixels before a 3x3 kernel, which is one 6x6 kernel.
        maps = [blocks.conv(images, "backbone/stem", config.stem_filters, 6, 2)]
        maps.append(stage(maps[-1], 2))
    for level in range(3, 6):
        maps.append(stage(maps[-1], level))
    return {str(level): x for level, x in enumerate(maps, 1)}


def neck(config: CSPPAN, features: Levels, style: Style) -> Levels:
    """Builds the top-down and then the bottom-up path, and keeps each level's width."""
    blocks, (finest, *coarser) = _Blocks(style, config.use_separable_conv), sorted(features)

    def merged(maps: list[Tensor], name: str, level: int) -> Tensor:
        both = layers.Concatenate(name=f"{name}/merge")(maps)
        return blocks.cross_stage(both, name, features[level].shape[-1], 1, residual=False)

    x, narrowed = features[max(features)], {}
    for level in reversed(coarser):
        name, fine = f"decoder/down{level - 1}", features[level - 1]
        narrowed[level] = blocks.conv(x, f"{name}/narrow", fine.shape[-1])
        grown = layers.Resizing(*fine.shape[1:3], "nearest", name=f"{name}/resize")
        x = merged([grown(narrowed[level]), fine], name, level - 1)
    maps = {finest: x}
    for level in coarser:
        name = f"decoder/up{level}"
        shrunk = blocks.conv(x, f"{name}/shrink", x.shape[-1], 3, 2)
        maps[level] = x = merged([shrunk, narrowed[level]], name, level)
    return maps


def towers(config: AnchorFreeHead, x: Tensor, level: str, style: Style) -> tuple[Tensor, Tensor]:
    """Builds a level's two towers, and returns the features for classes and for boxes."""
    blocks, name = _Blocks(style, config.use_separable_conv), f"head/level{level}"
    stem = blocks.conv(x, f"{name}/stem", config.num_filters)

    def tower(part: str) -> Tensor:
        y = stem
        for number in range(1, config.num_convs + 1):
            y = blocks.conv(y, f"{name}/{part}{number}", config.num_filters, 3)
        return y

    return tower("class"), tower("box")


def delicate_layers(model: tf_keras.Model) -> list[str]:
    """Lists the first layers, whose small changes on large means int8 would lose.

    In int8 they cause about nine tenths of a file's squared error.
    """
    return [layer.name for layer in model.layers if _DELICATE.match(layer.name)]


def rate_scales(model: tf_keras.Model) -> Iterator[tuple[tf.Variable, tf.Tensor]]:
    """Yields learning-rate factors, so that each filter learns in proportion to its size.

    Folding has left some filters a thousand times larger than others, so no one rate suits all.
    """
    for layer in model.layers:
        if flat.has_kernel(layer) and layer.use_bias and _FOLDED.search(layer.name):
            kernel = flat.kernel(layer)
            within = (0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (0, 1, 2)
            if layer.trainable:
                yield kernel, tf.sqrt(tf.reduce_mean(tf.square(kernel), within))
                yield layer.bias, tf.constant(_BIAS_RATE)
        elif layer.name.startswith("head/classes"):
            yield from ((weight, tf.constant(_CLASS_RATE)) for weight in layer.trainable_weights)
