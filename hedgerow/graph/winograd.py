"""A 3x3 convolution in a quarter of the multiplications (Lavin and Gray, 2016).

Each 4x4 tile of the output comes from a 6x6 tile of the input. Tiles and kernels are read as
polynomials and evaluated at six points each way, where convolving is multiplying. All of it is
matrix products, so the gradients are as cheap. It rounds to about 5e-6 of the largest value in
float32, and is of no use in 16 bits.
"""

import math

import numpy as np
import tensorflow as tf

_KERNEL, _TILE = 3, 4
_WINDOW = _TILE + _KERNEL - 1
# With infinity as the sixth. These round less than the usual 0, ±1 and ±2 (Barabasz et al., 2020).
_POINTS = [0, 1, -1, 0.5, -2]
# Below these, moving tiles and kernels about costs more than the multiplications that are saved.
_LEAST_CHANNELS, _LEAST_VALUES, _LEAST_FILLED = 64, 2**17, 0.6


def pays(inputs: tf.TensorShape, filters: int) -> bool:
    """Whether Winograd's method beats oneDNN's convolution here, forward and backward together."""
    if not inputs.is_fully_defined():
        return False
    count, height, width, channels = inputs
    narrower = min(channels, filters)
    return (
        narrower >= _LEAST_CHANNELS
        and count * height * width * narrower >= _LEAST_VALUES
        and height * width >= _LEAST_FILLED * _whole_tiles(height) * _whole_tiles(width)
    )


def convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """As `tf.nn.conv2d` with a stride of 1 and SAME padding, for a static shape."""
    (count, height, width, channels), filters = inputs.shape, kernel.shape[-1]
    rows, columns = _whole_tiles(height), _whole_tiles(width)
    padded = tf.pad(inputs, [(0, 0), (1, rows + 1 - height), (1, columns + 1 - width), (0, 0)])
    tiles = _transformed(np.linalg.inv(_evaluation(_WINDOW)).T, _windows(padded))
    kernels = _transformed(_evaluation(_KERNEL), kernel)
    products = tf.matmul(
        tf.reshape(tiles, [_WINDOW**2, -1, channels]), tf.reshape(kernels, [-1, channels, filters])
    )
    outputs = _transformed(_evaluation(_TILE).T, products)
    outputs = tf.reshape(outputs, [_TILE, _TILE, -1, columns // _TILE, filters])
    outputs = tf.reshape(tf.transpose(outputs, [2, 0, 3, 1, 4]), [count, rows, columns, filters])
    return outputs if (rows, columns) == (height, width) else outputs[:, :height, :width]


def _whole_tiles(side: int) -> int:
    return _TILE * math.ceil(side / _TILE)


def _evaluation(terms: int) -> np.ndarray:
    """Returns the matrix from a polynomial's coefficients to its values at the six points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _transformed(matrix: np.ndarray, squares: tf.Tensor) -> tf.Tensor:
    """Applies `matrix` down and across squares whose places are the leading axes."""
    both_ways = np.kron(matrix, matrix).astype(np.float32)
    return tf.matmul(both_ways, tf.reshape(squares, [both_ways.shape[1], -1]))


def _windows(padded: tf.Tensor) -> tf.Tensor:
    """The overlapping tiles, by place in the tile, then by tile, then by channel."""
    count, rows, columns, channels = padded.shape
    pixels = np.arange(count * rows * columns, dtype=np.int32).reshape(count, rows, columns)
    corners, places = pixels[:, :-2:_TILE, :-2:_TILE], pixels[0, :_WINDOW, :_WINDOW]
    return tf.gather(
        tf.reshape(padded, [-1, channels]), tf.add(places.reshape(-1, 1), corners.ravel())
    )
