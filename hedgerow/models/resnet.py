"""Model Garden's ResNet, with the changes that dilation and PyTorch's weights call for."""

from collections.abc import Sequence

import tf_keras
from tf_keras import layers

from hedgerow.configs.models import ResNet
from hedgerow.graph import flat, flatten
from hedgerow.graph.flat import Node, Tensor
from hedgerow.models.style import Style


def build(config: ResNet, shape: Sequence[int], style: Style) -> tf_keras.Model:
    from official.vision.modeling.backbones import resnet

    garden = resnet.ResNet(
        config.model_id,
        layers.InputSpec(shape=[None, *shape]),
        depth_multiplier=config.depth_multiplier,
        se_ratio=config.se_ratio,
        init_stochastic_depth_rate=config.stochastic_depth_drop_rate,
        **style.garden_arguments(),
    )
    if config.layout == "garden" and config.output_stride is None:
        return garden
    images = tf_keras.Input(shape)
    model = tf_keras.Model(images, flatten.inline(lambda: garden, images, ""))
    if config.output_stride is not None:
        model = _dilated(model, config.output_stride)
    return _as_in_torch(model) if config.layout == "torch" else model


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


def _as_in_torch(model: tf_keras.Model) -> tf_keras.Model:
    """PyTorch pads a strided layer evenly, and projects a shortcut only where the shape changes."""
    graph = flat.Graph(model)
    shortcut = next(node for node in graph.nodes if node.name == "block1/shortcut")
    needless = shortcut.shape == shortcut.inputs[0].shape

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        layer = node.layer
        if needless and node in (shortcut, shortcut.only_consumer):
            return inputs[0]
        window = getattr(layer, "kernel_size", getattr(layer, "pool_size", (1,)))[0]
        if window == 1 or layer.strides[0] == 1:
            return node.apply(inputs)
        # Zeros serve before the max-pool too, since next to none of its inputs are negative.
        padded = layers.ZeroPadding2D(window // 2, name=f"{layer.name}_pad")(inputs[0])
        return flat.remade(layer, padding="valid")(padded)

    return graph.rewrite(rule)
