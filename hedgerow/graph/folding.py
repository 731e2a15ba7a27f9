"""Rewrites a trained model into its inference form, with batch norm folded away."""

import math

import numpy as np
import tf_keras
from tf_keras import layers

from hedgerow.graph import flat, kinds
from hedgerow.graph.flat import Node, Tensor
from hedgerow.graph.layers import Dropout

_PACKED_PIXELS = 32


def fold(model: tf_keras.Model, *, all_kernels: bool = False) -> tf_keras.Model:
    """Builds an equivalent model with no dropout, batch norm after a kernel, or shared layer.

    A shared convolution has another batch norm at each call, so its later calls become `NAME.2`,
    `NAME.3`. With `all_kernels`, every other scale and offset becomes a 1x1 depthwise convolution,
    which int8 runtimes can quantize channel by channel.

    A model that TensorFlow runs on single images needs this too. For a batch of one, oneDNN joins
    a convolution and its norm in a kernel that is ten times as slow on AVX2.
    """
    graph = flat.Graph(model)
    names = graph.call_names()

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        layer, name = node.layer, names[node]
        if node.kind is Dropout or node is following_norm(node.inputs[0]):
            return inputs[0]
        if node.kind in flat.KERNEL_LAYERS:
            return flat.remade(layer, _folded(node), name=name, use_bias=True)(inputs[0])
        if all_kernels and len(node.shape) == 3 and (found := affine(node)):
            return _as_depthwise(inputs[0], *found, name)
        return node.apply(inputs)

    return graph.rewrite(rule)


def following_norm(node: Node) -> Node | None:
    """Returns the batch norm that can be folded into the kernel of `node`, or None."""
    after = node.only_consumer
    is_linear = node.kind in flat.KERNEL_LAYERS and kinds.is_linear(node.layer.activation)
    return after if is_linear and after and after.kind is layers.BatchNormalization else None


def _as_depthwise(x: Tensor, scale: np.ndarray, offset: np.ndarray, name: str) -> Tensor:
    """Applies a scale and an offset as a 1x1 depthwise convolution.

    Kernels take many channels at a time, so an image's three are laid out as several pixels'.
    """
    height, width, channels = x.shape[1:]
    pixels = math.gcd(width, _PACKED_PIXELS) if channels <= 3 else 1
    depthwise = layers.DepthwiseConv2D(1, name=name)
    flat.start_from(
        depthwise, [np.tile(scale, pixels).reshape(1, 1, -1, 1), np.tile(offset, pixels)]
    )
    if pixels == 1:
        return depthwise(x)
    packed = layers.Reshape((height, width // pixels, pixels * channels), name=f"{name}/pack")(x)
    return layers.Reshape((height, width, channels), name=f"{name}/unpack")(depthwise(packed))


def _folded(node: Node) -> list[np.ndarray]:
    kernel = flat.kernel(node.layer).numpy()
    bias = node.layer.bias.numpy() if node.layer.use_bias else np.zeros(node.shape[-1], np.float32)
    norm = following_norm(node)
    if norm is None or (found := affine(norm)) is None:
        return [kernel, bias]
    scale, offset = found
    by_output = flat.by_output_channel(kernel, node.layer)
    return [(by_output * scale).reshape(kernel.shape), bias * scale + offset]


def affine(node: Node) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns each channel's scale and offset, or None if the layer does more than that."""
    layer, ones = node.layer, np.ones(node.shape[-1], np.float32)
    if node.kind is layers.Rescaling:
        return ones * np.float32(layer.scale), ones * np.float32(layer.offset)
    if node.kind is not layers.BatchNormalization:
        return None
    gamma = layer.gamma.numpy() if layer.scale else ones
    scale = gamma / np.sqrt(layer.moving_variance.numpy() + layer.epsilon)
    return scale, (layer.beta.numpy() if layer.center else 0) - layer.moving_mean.numpy() * scale
