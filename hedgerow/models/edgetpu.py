"""MobileNet-EdgeTPU V1 and V2, and Autoseg-EdgeTPU's backbones."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import tf_keras
from official.modeling import tf_utils
from tf_keras import layers

from hedgerow.configs.backbones import MobileNetEdgeTPU
from hedgerow.graph.flat import Tensor
from hedgerow.graph.layers import Dropout
from hedgerow.models.edgetpu_specs import SPECS, Block
from hedgerow.models.style import Style


def build(config: MobileNetEdgeTPU, shape: Sequence[int], style: Style) -> tf_keras.Model:
    """Level 0 is the stem, 1 to 4 the last blocks at strides 4 to 32, and 5 a classifier's top."""
    spec = SPECS[config.model_id]
    parts = _Parts(style, config.freeze_large_filters, spec.group_size)

    def scaled(width: int) -> int:
        wanted, step = width * (config.width_coefficient or spec.width_coefficient), spec.divisor
        nearest = max(step, int(wanted + step / 2) // step * step)
        return nearest + step * (nearest < 0.9 * wanted)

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


@dataclasses.dataclass
class _Parts:
    style: Style
    frozen_from: int | None
    group_size: int

    def block(self, inputs: Tensor, name: str, block: Block, drop_rate: float) -> Tensor:
        x, inner = inputs, inputs.shape[-1] * block.expansion
        if block.kind == "D":
            x = self.conv(x, f"{name}/expand", inner) if block.expansion > 1 else x
            keys = self._keys(f"{name}/depthwise", inner)
            depthwise = layers.DepthwiseConv2D(
                block.kernel, block.stride, depthwise_initializer=_fan_out(), **keys
            )
            x = self._normalized(depthwise, x)
        elif block.kind != "P":
            groups = inner // self.group_size if block.kind == "G" else 1
            x = self.conv(x, f"{name}/fused", inner, block.kernel, block.stride, groups=groups)
        x = self.conv(x, f"{name}/project", block.width, activated=False)
        if not block.residual or block.stride > 1 or block.width != inputs.shape[-1]:
            return x
        if drop_rate:
            x = Dropout(drop_rate, whole_examples=True, name=f"{name}/drop_path")(x)
        return layers.Add(name=f"{name}/add")([x, inputs])

    def conv(
        self,
        x: Tensor,
        name: str,
        width: int,
        size: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        activated: bool = True,
    ) -> Tensor:
        conv = layers.Conv2D(
            width,
            size,
            stride,
            groups=groups,
            kernel_initializer=_fan_out() if groups == 1 else "glorot_uniform",
            kernel_regularizer=self.style.regularizer,
            **self._keys(name, width),
        )
        return self._normalized(conv, x, activated)

    def _keys(self, name: str, width: int) -> dict[str, Any]:
        trainable = self.frozen_from is None or width < self.frozen_from
        return {"padding": "same", "use_bias": False, "name": name, "trainable": trainable}

    def _normalized(self, conv: layers.Layer, x: Tensor, activated: bool = True) -> Tensor:
        x = self.style.norm(f"{conv.name}_norm", trainable=conv.trainable)(conv(x))
        activation = tf_utils.get_activation(self.style.norm_activation.activation)
        return layers.Activation(activation, name=f"{conv.name}_act")(x) if activated else x


def _fan_out() -> tf_keras.initializers.Initializer:
    return tf_keras.initializers.VarianceScaling(2.0, "fan_out")
