"""The small backbones that Model Garden lacks."""

from collections.abc import Sequence

import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.configs.backbones import SmallCNN, SqueezeNet, TanhCNN
from hedgerow.graph.flat import Tensor
from hedgerow.models.style import Style

# SqueezeNet 1.1's fire modules: the channels that each squeezes to, by level.
_FIRES = {2: (16, 16), 3: (32, 32), 4: (48, 48, 64, 64)}


def small_cnn(config: SmallCNN, shape: Sequence[int], style: Style) -> tf_keras.Model:
    x = images = tf_keras.Input(shape)
    features = {}
    for level, width in enumerate(config.widths):
        if level:
            x = layers.MaxPooling2D(padding="same")(x)
        for _ in range(config.convs_per_stage):
            x = _conv(x, width, 3, style)
        features[str(level)] = x
    return tf_keras.Model(images, features)


def tanh_cnn(config: TanhCNN, shape: Sequence[int], style: Style) -> tf_keras.Model:
    """Builds the CNN of Papernot et al. (2021), whose tanh keeps private gradients small."""
    # PyTorch's first weights, which the published settings were tuned for.
    keys = {
        "activation": "tanh",
        "kernel_initializer": lambda shape, dtype: tf_keras.initializers.VarianceScaling(
            1 / 3, distribution="uniform"
        )(shape, dtype),
        "kernel_regularizer": style.regularizer,
    }
    images = tf_keras.Input(shape)
    x = layers.ZeroPadding2D(2)(images)
    for width, size in zip(config.widths[:2], (8, 4), strict=True):
        x = layers.MaxPooling2D(2, 1)(layers.Conv2D(width, size, 2, **keys)(x))
    return tf_keras.Model(
        images, {"2": layers.Dense(config.widths[2], **keys)(layers.Flatten()(x))}
    )


def squeezenet(config: SqueezeNet, shape: Sequence[int], style: Style) -> tf_keras.Model:
    def scaled(channels: int) -> int:
        return max(1, round(channels * config.filter_size_scale))

    images = tf_keras.Input(shape)
    x = _conv(images, scaled(64), 3, style, strides=2)
    features = {}
    for level, fires in _FIRES.items():
        x = layers.MaxPooling2D(3, 2, padding="same")(x)
        for channels in fires:
            x = _conv(x, scaled(channels), 1, style)
            x = layers.Concatenate()([_conv(x, scaled(4 * channels), k, style) for k in (1, 3)])
        features[str(level)] = x
    return tf_keras.Model(images, features)


def _conv(x: Tensor, filters: int, size: int, style: Style, strides: int = 1) -> tf.Tensor:
    x = layers.Conv2D(
        filters,
        size,
        strides,
        padding="same",
        use_bias=False,
        kernel_initializer="he_normal",
        kernel_regularizer=style.regularizer,
    )(x)
    x = style.norm()(x)
    return style.activation()(x)
