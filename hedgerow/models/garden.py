"""Model Garden's backbones and decoders, with the changes for dilation and PyTorch's weights."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.configs.backbones import MobileNet, ResNet
from hedgerow.graph import flat, flatten
from hedgerow.graph.flat import Node, Tensor
from hedgerow.models.style import Style


def backbone(
    kind: str, keys: Mapping[str, Any], shape: Sequence[int], style: Style
) -> tf_keras.Model:
    """Builds a backbone by Model Garden's factory."""
    from official.vision.configs import backbones
    from official.vision.modeling.backbones import factory

    keys = {name: value for name, value in keys.items() if name != "layout"}
    config = backbones.Backbone({"type": kind, kind: keys})
    specs = layers.InputSpec(shape=[None, *shape])
    return factory.build_backbone(specs, config, style.norm_activation, style.regularizer)


def decoder(model: Any, shapes: Mapping[str, tf.TensorShape], style: Style) -> layers.Layer:
    """Builds a decoder by Model Garden's factory, for a segmenter's or a detector's config."""
    from official.vision.configs import decoders
    from official.vision.modeling.decoders import factory

    keys = {name: getattr(model, name) for name in ("min_level", "max_level", "norm_activation")}
    config = SimpleNamespace(decoder=decoders.Decoder(model.decoder.as_dict()), **keys)
    return factory.build_decoder(shapes, config, style.regularizer)


def resnet(config: ResNet, shape: Sequence[int], style: Style) -> tf_keras.Model:
    keys = config.as_dict()
    output_stride = keys.pop("output_stride")
    model = backbone("resnet", keys, shape, style)
    if output_stride is not None:
        model = _dilated(_flat(model), output_stride)
    if config.layout == "garden":
        return model
    return _evenly_padded(_without_needless_shortcut(model if output_stride else _flat(model)))


def mobilenet(config: MobileNet, shape: Sequence[int], style: Style) -> tf_keras.Model:
    model = backbone("mobilenet", config.as_dict(), shape, style)
    return model if config.layout == "garden" else _evenly_padded(_flat(model))


def _flat(nested: tf_keras.Model) -> tf_keras.Model:
    images = tf_keras.Input(nested.input_shape[1:])
    return tf_keras.Model(images, flatten.inline(lambda: nested, images, ""))


def _dilated(model: tf_keras.Model, output_stride: int) -> tf_keras.Model:
    """Drops each stride beyond `output_stride`, and widens later kernels to see as far."""
    graph = flat.Graph(model)
    strides = {graph.input: 1}

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        before = strides[node.inputs[0]]
        strides[node] = before * getattr(node.layer, "strides", (1,))[0]
        if strides[node] <= output_stride or not isinstance(node.layer, layers.Conv2D):
            return node.apply(inputs)
        rate = before // output_stride if node.layer.kernel_size != (1, 1) else 1
        return flat.remade(node.layer, strides=1, dilation_rate=rate)(inputs[0])

    dilated = graph.rewrite(rule)
    features = dilated.output
    last = min(5, output_stride.bit_length() - 1)
    levels = {str(level): features[str(level)] for level in range(2, last)}
    return tf_keras.Model(dilated.input, {**levels, str(last): features["5"]})


def _without_needless_shortcut(model: tf_keras.Model) -> tf_keras.Model:
    """Drops the first block's projection if it keeps the shape, since PyTorch has none there."""
    graph = flat.Graph(model)
    shortcut = next(node for node in graph.nodes if node.name == "block1/shortcut")
    if shortcut.shape != shortcut.inputs[0].shape:
        return model
    dropped = shortcut, shortcut.only_consumer
    return graph.rewrite(lambda node, inputs: inputs[0] if node in dropped else node.apply(inputs))


def _evenly_padded(model: tf_keras.Model) -> tf_keras.Model:
    """Pads each strided layer alike on both sides, as PyTorch does."""

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        layer = node.layer
        window = getattr(layer, "kernel_size", getattr(layer, "pool_size", (1,)))[0]
        if window == 1 or layer.strides[0] == 1 or isinstance(layer, layers.AveragePooling2D):
            return node.apply(inputs)
        # Zeros serve before the max-pool too, since next to none of its inputs are negative.
        padded = layers.ZeroPadding2D(window // 2, name=f"{layer.name}_pad")(inputs[0])
        return flat.remade(layer, padding="valid")(padded)

    return flat.Graph(model).rewrite(rule)
