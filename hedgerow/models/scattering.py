"""Fixed wavelet scattering features (Bruna and Mallat, 2013), which leave little to learn.

Under differential privacy each trained weight gets noise, so features that need no training go
further on small images than learned ones (Tramèr and Boneh, 2021).
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from hedgerow.configs.backbones import Scattering
from hedgerow.graph.layers import Opaque
from hedgerow.models.style import Style

_WIDTH, _FREQUENCY = 0.8, 0.75 * math.pi


def build(config: Scattering, shape: Sequence[int], style: Style) -> tf_keras.Model:
    images = tf_keras.Input(shape)
    x = Opaque(lambda inputs: scatter(inputs[0], config.angles), "scattering")(images)
    groups = math.gcd(x.shape[-1], 27 * shape[-1])
    x = layers.GroupNormalization(groups, epsilon=1e-5, center=False, scale=False)(x)
    return tf_keras.Model(images, {"2": layers.Flatten()(x)})


def scatter(images: tf.Tensor, angles: int) -> tf.Tensor:
    """Computes scattering orders 0 to 2, at stride 4: `(1 + angles) ** 2` maps for each channel."""
    # Each map is filtered alone, as an image of one channel.
    maps = _apart(tf.cast(images, tf.float32))
    fine = _moduli(maps, 0, angles)
    coarse, second = _moduli(maps, 1, angles), _moduli(_apart(fine), 1, angles)
    orders = [_averaged(maps, 4), _averaged(fine, 4), _averaged(coarse, 2)]
    orders.append(_together(_averaged(second, 2), angles))
    return tf.cast(_together(tf.concat(orders, -1), images.shape[-1]), images.dtype)


def morlet(scale: int, angle: float, angles: int) -> np.ndarray:
    """Returns a Morlet wavelet: a complex wave under a stretched Gaussian, with a sum of zero."""
    width, slant = _WIDTH * 2**scale, 4 / angles
    reach = round(2.5 * width) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    envelope = np.exp(-(along**2 + (slant * across) ** 2) / (2 * width**2))
    envelope /= envelope.sum()
    wave = np.exp(1j * _FREQUENCY / 2**scale * along)
    return envelope * (wave - (envelope * wave).sum())


def _moduli(maps: tf.Tensor, scale: int, angles: int) -> tf.Tensor:
    bank = np.stack([morlet(scale, math.pi * n / angles, angles) for n in range(angles)], -1)
    kernel = np.concatenate([bank.real, bank.imag], -1)[:, :, None].astype(np.float32)
    real, imaginary = tf.split(tf.nn.conv2d(maps, kernel, 2**scale, "SAME"), 2, -1)
    return tf.sqrt(real * real + imaginary * imaginary)


def _averaged(maps: tf.Tensor, stride: int) -> tf.Tensor:
    reach = stride
    bell = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * (_WIDTH * stride / 2) ** 2))
    kernel = np.outer(bell, bell)[:, :, None, None] / bell.sum() ** 2
    kernel = np.tile(kernel, (1, 1, maps.shape[-1], 1)).astype(np.float32)
    return tf.nn.depthwise_conv2d(maps, kernel, [1, stride, stride, 1], "SAME")


def _apart(maps: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.transpose(maps, [0, 3, 1, 2]), [-1, *maps.shape[1:3], 1])


def _together(maps: tf.Tensor, count: int) -> tf.Tensor:
    height, width, channels = maps.shape[1:]
    stacked = tf.transpose(tf.reshape(maps, [-1, count, height, width, channels]), [0, 2, 3, 1, 4])
    return tf.reshape(stacked, [-1, height, width, count * channels])
