"""Builds the networks of inverted bottlenecks: timm's, the EdgeTPU's and a searchable one."""

import dataclasses
import math
from collections.abc import Sequence

import tensorflow as tf
import tf_keras
from official.modeling import tf_utils
from tf_keras import layers

from hedgerow.configs.backbones import InvertedStage, MobileNetEdgeTPU, SearchableMobileNet, Timm
from hedgerow.graph.flat import Tensor
from hedgerow.graph.layers import Dropout
from hedgerow.models.edgetpu_specs import SPECS
from hedgerow.models.mobile_specs import NETWORKS, Bottleneck, Conv
from hedgerow.models.style import Style


def timm(config: Timm, images: Tensor, style: Style) -> dict[str, Tensor]:
    """Returns levels 1 to 5, each the last block of its stride, and a vector `pre_logits`."""
    network = NETWORKS[config.model_id.removeprefix("tf_")]
    pads_evenly = not config.model_id.startswith("tf_")
    parts = _Parts(style, pads_evenly, depthwise_fan="fan_in")
    x, level = parts.block(images, "backbone/stem", network.stem), 1
    found = {"1": x}
    for stage, blocks in enumerate(network.stages, 1):
        for number, block in enumerate(blocks, 1):
            x = parts.block(x, f"backbone/stage{stage}/block{number}", block)
            level += block.stride - 1
            found[str(level)] = x
    x = parts.block(x, "backbone/top", network.top)
    x = layers.GlobalAveragePooling2D(keepdims=bool(network.pooled), name="backbone/pool")(x)
    if last := network.pooled:
        x = parts.conv(
            x, "backbone/pooled", last.width, last.activation, normed=network.pooled_has_norm
        )
        x = layers.Reshape((last.width,), name="backbone/flatten")(x)
    return {**found, "pre_logits": x}


def edgetpu(config: MobileNetEdgeTPU, shape: Sequence[int], style: Style) -> tf_keras.Model:
    """Builds MobileNet-EdgeTPU V1 or V2, or one of Autoseg-EdgeTPU's backbones.

    Level 0 is the stem, 1 to 4 are the last blocks at strides 4 to 32, and 5 is a classifier's top.
    """
    spec, act = SPECS[config.model_id], style.norm_activation.activation
    # The backbone has its own epsilon, whatever the decoder's and the head's is.
    norm = style.norm_activation.replace(norm_epsilon=config.norm_epsilon)
    style = dataclasses.replace(style, norm_activation=norm)
    parts = _Parts(style, frozen_from=config.freeze_large_filters)

    def scaled(width: int) -> int:
        return _rounded(width * (config.width_coefficient or spec.width_coefficient), spec.divisor)

    blocks = [
        dataclasses.replace(block, stride=1 if later else block.stride)
        for block in spec.blocks()
        for later in range(math.ceil(block.repeats * config.depth_coefficient))
    ]
    rate = spec.drop_connect_rate if config.drop_connect_rate is None else config.drop_connect_rate
    images = tf_keras.Input(shape)
    x = parts.conv(images, "stem", scaled(spec.stem_width), act, spec.stem_kernel, 2)
    features, level = {"0": x}, 0
    for number, block in enumerate(blocks):
        inner = x.shape[-1] * block.expansion
        bottleneck = Bottleneck(
            inner if block.expansion > 1 or block.kind in "FG" else None,
            scaled(block.width),
            None if block.kind == "P" else block.kernel,
            block.stride,
            act,
            fused_groups={"F": 1, "G": inner // spec.group_size}.get(block.kind),
            residual=block.residual,
            drop_rate=rate * number / len(blocks),
        )
        x = parts.block(x, f"block{number + 1}", bottleneck)
        if level := level + block.stride - 1:
            features[str(level)] = x
    features["5"] = parts.conv(x, "top", scaled(spec.top_width), act)
    return tf_keras.Model(images, features)


def searchable(config: SearchableMobileNet, shape: Sequence[int], style: Style) -> tf_keras.Model:
    """Builds a MobileNetV2 whose every stage has its shape in the config."""

    def scaled(width: int) -> int:
        return _rounded(width * config.filter_size_scale, config.divisible_by)

    parts, images = _Parts(style), tf_keras.Input(shape)
    x = parts.conv(images, "stem", scaled(config.stem_width), "relu6", 3, config.stem_stride)
    features, level = {}, config.stem_stride - 1
    stages = {name: each for name, each in config.items() if isinstance(each, InvertedStage)}
    for name, stage in stages.items():
        for number in range(stage.depth):
            inner = x.shape[-1] * stage.expansion if stage.expansion > 1 else None
            stride = 1 if number else stage.stride
            block = Bottleneck(inner, scaled(stage.width), stage.kernel_size, stride, "relu6")
            x, level = parts.block(x, f"{name}/block{number + 1}", block), level + stride - 1
            features[str(level)] = x
    features["pre_logits"] = parts.conv(x, "top", config.top_width, "relu6")
    return tf_keras.Model(images, features)


def hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """Computes PyTorch's hard sigmoid. Keras' has another slope, and Garden's a rounded one."""
    return tf.nn.relu6(x + 3) * (1 / 6)


def _rounded(width: float, step: int) -> int:
    """Returns the nearest multiple of `step` that loses less than a tenth."""
    nearest = max(step, int(width + step / 2) // step * step)
    return nearest + step if nearest < 0.9 * width else nearest


@dataclasses.dataclass(frozen=True)
class _Parts:
    """Builds a network's blocks and convolutions."""

    style: Style
    pads_evenly: bool = False
    """PyTorch pads a strided layer alike on both sides, and TensorFlow more at the end."""
    depthwise_fan: str = "fan_out"
    """What scales a depthwise kernel's first weights."""
    frozen_from: int | None = None
    """Layers this wide or wider do not train."""

    def block(self, inputs: Tensor, name: str, block: Conv | Bottleneck) -> Tensor:
        x, act = inputs, block.activation
        if isinstance(block, Conv):
            return self.conv(x, name, block.width, act, block.kernel, block.stride)
        if block.first_kernel:
            x = self.conv(x, f"{name}/first_depthwise", None, None, block.first_kernel)
        if block.fused_groups is not None:
            kernel, groups = block.kernel or 1, block.fused_groups
            x = self.conv(x, f"{name}/fused", block.inner, act, kernel, block.stride, groups=groups)
        else:
            if block.inner:
                x = self.conv(x, f"{name}/expand", block.inner, act)
            if block.kernel:
                x = self.conv(x, f"{name}/depthwise", None, act, block.kernel, block.stride)
        if block.squeezed:
            x = self._excited(x, name, block.squeezed, act)
        x = self.conv(x, f"{name}/project", block.width, None)
        if not block.residual or block.stride > 1 or block.width != inputs.shape[-1]:
            return x
        if block.drop_rate:
            x = Dropout(block.drop_rate, whole_examples=True, name=f"{name}/drop_path")(x)
        return layers.Add(name=f"{name}/add")([x, inputs])

    def conv(
        self,
        x: Tensor,
        name: str,
        width: int | None,
        activation: str | None,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        normed: bool = True,
    ) -> Tensor:
        """Applies a convolution, depthwise if `width` is None, then a norm and an activation."""
        trainable = self.frozen_from is None or (width or x.shape[-1]) < self.frozen_from
        keys = {"padding": "same", "use_bias": not normed, "name": name, "trainable": trainable}
        if stride > 1 and self.pads_evenly:
            x, keys["padding"] = layers.ZeroPadding2D(kernel // 2, name=f"{name}_pad")(x), "valid"
        he = tf_keras.initializers.VarianceScaling(2.0, "fan_out" if width else self.depthwise_fan)
        if width:
            keys["kernel_initializer"] = he if groups == 1 else "glorot_uniform"
            keys["kernel_regularizer"] = self.style.regularizer
            x = layers.Conv2D(width, kernel, stride, groups=groups, **keys)(x)
        else:
            x = layers.DepthwiseConv2D(kernel, stride, depthwise_initializer=he, **keys)(x)
        if normed:
            x = self.style.norm(f"{name}_norm", trainable=trainable)(x)
        if activation:
            x = layers.Activation(tf_utils.get_activation(activation), name=f"{name}_act")(x)
        return x

    def _excited(self, x: Tensor, name: str, squeezed: int, activation: str) -> Tensor:
        # EfficientNet's gate is smooth like its activation, and MobileNetV3's is made of lines.
        inner, last = ("swish", tf.sigmoid) if activation == "swish" else ("relu", hard_sigmoid)
        gate = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}/pool")(x)
        gate = self.conv(gate, f"{name}/squeeze", squeezed, inner, normed=False)
        gate = self.conv(gate, f"{name}/excite", x.shape[-1], None, normed=False)
        gate = layers.Activation(last, name=f"{name}/excite_act")(gate)
        return layers.Multiply(name=f"{name}/multiply")([x, gate])
