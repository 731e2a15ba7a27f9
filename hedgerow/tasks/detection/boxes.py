"""Arithmetic on boxes, which are x0, y0, x1, y1.

Every head predicts offsets from a reference box: the shift of its centre in y and x, as shares of
its sides, and the logarithms of its growth in height and width. That is the order of Model
Garden's checkpoints, and what mobile runtimes' own decoders expect.
"""

import math

import numpy as np
import tensorflow as tf

# An untrained head can ask for any growth, and its exponential would overflow.
_MOST_LOG_GROWTH = math.log(1000 / 16)


def encode(boxes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The offsets that turn each reference into its box."""
    sides, own = shapes(boxes), shapes(references)
    shifts = (boxes[:, :2] + sides / 2 - references[:, :2] - own / 2) / own
    return np.concatenate([shifts[:, ::-1], np.log(sides / own)[:, ::-1]], axis=1)


def decode(offsets: tf.Tensor, references: tf.Tensor) -> tf.Tensor:
    """The inverse of `encode`, for `[..., count, 4]` offsets and `[count, 4]` references."""
    dy, dx, dh, dw = tf.split(offsets, 4, axis=-1)
    sides = references[:, 2:] - references[:, :2]
    centres = references[:, :2] + sides * (0.5 + tf.concat([dx, dy], -1))
    reach = 0.5 * sides * tf.exp(tf.minimum(tf.concat([dw, dh], -1), _MOST_LOG_GROWTH))
    return tf.concat([centres - reach, centres + reach], -1)


def shapes(boxes: np.ndarray) -> np.ndarray:
    """Each box's width and height."""
    return boxes[:, 2:] - boxes[:, :2]


def sides(box_shapes: np.ndarray) -> np.ndarray:
    """The side of a square of each shape's area."""
    return np.sqrt(box_shapes.prod(axis=1))


def cell_centres(canvas: tuple[int, int], level: int) -> np.ndarray:
    """The x and y of each cell of a level, row by row."""

    def along(side: int) -> np.ndarray:
        cells = math.ceil(side / 2**level)
        return (np.arange(cells) + 0.5) * side / cells

    return np.stack(np.meshgrid(*map(along, canvas)), axis=-1).reshape(-1, 2)
