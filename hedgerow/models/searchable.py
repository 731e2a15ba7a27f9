"""MobileNetV2, with each stage's shape as a key."""

import dataclasses
from collections.abc import Sequence

import tf_keras

from hedgerow.configs.backbones import InvertedStage, SearchableMobileNet
from hedgerow.models.inverted_blocks import Block, Parts, rounded
from hedgerow.models.style import Style


def build(config: SearchableMobileNet, shape: Sequence[int], style: Style) -> tf_keras.Model:
    def scaled(width: int) -> int:
        return rounded(width * config.filter_size_scale, config.divisible_by)

    norm = style.norm_activation.replace(activation="relu6")
    parts, images = Parts(dataclasses.replace(style, norm_activation=norm)), tf_keras.Input(shape)
    x = parts.conv(images, "stem", scaled(config.stem_width), 3, config.stem_stride)
    features, level = {}, config.stem_stride - 1
    for name, stage in config.items():
        for number in range(stage.depth) if isinstance(stage, InvertedStage) else ():
            stride = 1 if number else stage.stride
            block = Block("D", stage.kernel_size, stage.expansion, stride, scaled(stage.width))
            x, level = parts.block(x, f"{name}/block{number + 1}", block), level + stride - 1
            features[str(level)] = x
    return tf_keras.Model(
        images, {**features, "pre_logits": parts.conv(x, "top", config.top_width)}
    )
