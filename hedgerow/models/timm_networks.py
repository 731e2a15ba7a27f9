"""Builds timm's mobile networks as flat graphs of standard layers."""

import dataclasses

import tensorflow as tf
import tf_keras
from official.modeling import tf_utils
from tf_keras import layers

from hedgerow.configs.backbones import Timm
from hedgerow.graph.flat import Tensor
from hedgerow.models.style import Style
from hedgerow.models.timm_specs import NETWORKS, Bottleneck, Conv


def features(config: Timm, images: Tensor, style: Style) -> dict[str, Tensor]:
    """Levels 1 to 5, each the last block of its stride, and a vector `pre_logits`."""
    network = NETWORKS[config.model_id.removeprefix("tf_")]
    parts = _Parts(style, pads_evenly=not config.model_id.startswith("tf_"))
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


def hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """PyTorch's. Keras' has another slope, and Model Garden's a rounded one."""
    return tf.nn.relu6(x + 3) * (1 / 6)


@dataclasses.dataclass(frozen=True)
class _Parts:
    style: Style
    pads_evenly: bool
    """PyTorch pads a strided layer alike on both sides, and TensorFlow more at the end."""

    def block(self, inputs: Tensor, name: str, block: Conv | Bottleneck) -> Tensor:
        x, act = inputs, block.activation
        if isinstance(block, Conv):
            return self.conv(x, name, block.width, act, block.kernel, block.stride)
        if block.first_kernel:
            x = self.conv(x, f"{name}/first_depthwise", None, None, block.first_kernel)
        if block.inner:
            x = self.conv(x, f"{name}/expand", block.inner, act)
        if block.kernel:
            x = self.conv(x, f"{name}/depthwise", None, act, block.kernel, block.stride)
        if block.squeezed:
            x = self._excited(x, name, block.squeezed)
        x = self.conv(x, f"{name}/project", block.width, None)
        if block.stride > 1 or block.width != inputs.shape[-1]:
            return x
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
        normed: bool = True,
    ) -> Tensor:
        """With no `width` it is depthwise."""
        keys = {"strides": stride, "padding": "same", "use_bias": not normed, "name": name}
        if stride > 1 and self.pads_evenly:
            x, keys["padding"] = layers.ZeroPadding2D(kernel // 2, name=f"{name}_pad")(x), "valid"
        first = tf_keras.initializers.VarianceScaling(2.0, "fan_out" if width else "fan_in")
        if width:
            keys |= {"kernel_initializer": first, "kernel_regularizer": self.style.regularizer}
            x = layers.Conv2D(width, kernel, **keys)(x)
        else:
            x = layers.DepthwiseConv2D(kernel, depthwise_initializer=first, **keys)(x)
        if normed:
            x = self.style.norm(f"{name}_norm")(x)
        if activation:
            x = layers.Activation(tf_utils.get_activation(activation), name=f"{name}_act")(x)
        return x

    def _excited(self, x: Tensor, name: str, squeezed: int) -> Tensor:
        gate = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}/pool")(x)
        gate = self.conv(gate, f"{name}/squeeze", squeezed, "relu", normed=False)
        gate = self.conv(gate, f"{name}/excite", x.shape[-1], None, normed=False)
        gate = layers.Activation(hard_sigmoid, name=f"{name}/excite_act")(gate)
        return layers.Multiply(name=f"{name}/multiply")([x, gate])
