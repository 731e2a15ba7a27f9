"""Inverted bottlenecks: widen, filter, and project without an activation."""

import dataclasses
from typing import Any

import tf_keras
from official.modeling import tf_utils
from tf_keras import layers

from hedgerow.graph.flat import Tensor
from hedgerow.graph.layers import Dropout
from hedgerow.models.style import Style


@dataclasses.dataclass(frozen=True)
class Block:
    kind: str
    """D (expansion, then depthwise), F (one fused convolution), G (F in groups) or P (neither)."""
    kernel: int
    expansion: int
    stride: int
    width: int
    repeats: int = 1
    residual: bool = True


def rounded(width: float, step: int) -> int:
    """The nearest multiple of `step` that loses less than a tenth."""
    nearest = max(step, int(width + step / 2) // step * step)
    return nearest + step * (nearest < 0.9 * width)


@dataclasses.dataclass
class Parts:
    style: Style
    frozen_from: int | None = None
    """Layers this wide or wider do not train."""
    group_size: int = 64

    def block(self, inputs: Tensor, name: str, block: Block, drop_rate: float = 0.0) -> Tensor:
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
