"""MobileNet-EdgeTPU V1 and V2, and Autoseg-EdgeTPU's backbones."""

import dataclasses
import math
from collections.abc import Sequence

import tf_keras

from hedgerow.configs.backbones import MobileNetEdgeTPU
from hedgerow.models.edgetpu_specs import SPECS
from hedgerow.models.inverted_blocks import Parts, rounded
from hedgerow.models.style import Style


def build(config: MobileNetEdgeTPU, shape: Sequence[int], style: Style) -> tf_keras.Model:
    """Level 0 is the stem, 1 to 4 the last blocks at strides 4 to 32, and 5 a classifier's top."""
    spec = SPECS[config.model_id]
    # The backbone has its own, whatever the decoder's and the head's is.
    norm = style.norm_activation.replace(norm_epsilon=config.norm_epsilon)
    parts = Parts(
        dataclasses.replace(style, norm_activation=norm),
        config.freeze_large_filters,
        spec.group_size,
    )

    def scaled(width: int) -> int:
        return rounded(width * (config.width_coefficient or spec.width_coefficient), spec.divisor)

    blocks = [
        dataclasses.replace(block, width=scaled(block.width), stride=1 if later else block.stride)
        for block in spec.blocks()
        for later in range(math.ceil(block.repeats * config.depth_coefficient))
    ]
    rate = spec.drop_connect_rate if config.drop_connect_rate is None else config.drop_connect_rate
    images = tf_keras.Input(shape)
    x = parts.conv(images, "stem", scaled(spec.stem_width), spec.stem_kernel, 2)
    features, level = {"0": x}, 0
    for number, block in enumerate(blocks):
        x = parts.block(x, f"block{number + 1}", block, rate * number / len(blocks))
        if level := level + block.stride - 1:
            features[str(level)] = x
    return tf_keras.Model(images, {**features, "5": parts.conv(x, "top", scaled(spec.top_width))})
