"""Arithmetic on boxes, which are x0, y0, x1, y1.

Every head predicts offsets from an anchor box: the shift of its centre in y and x, as shares of
its sides, and the logarithms of its growth in height and width. That is the order of Model
Garden's checkpoints, and what mobile runtimes' own decoders expect.
"""

import math

import numpy as np
import tensorflow as tf

from hedgerow.inference.raw_boxes import MOST_LOG_GROWTH


def encode(boxes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Returns the offsets that turn each anchor into its box."""
    sides, own = shapes(boxes), shapes(anchors)
    shifts = (boxes[:, :2] + sides / 2 - anchors[:, :2] - own / 2) / own
    return np.concatenate([shifts[:, ::-1], np.log(sides / own)[:, ::-1]], axis=1)


def decode(offsets: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """Turns `[..., count, 4]` offsets from `[count, 4]` anchors into boxes."""
    dy, dx, dh, dw = tf.split(offsets, 4, axis=-1)
    sides = anchors[:, 2:] - anchors[:, :2]
    centres = anchors[:, :2] + sides * (0.5 + tf.concat([dx, dy], -1))
    reach = 0.5 * sides * tf.exp(tf.minimum(tf.concat([dw, dh], -1), MOST_LOG_GROWTH))
    return tf.concat([centres - reach, centres + reach], -1)


def overlaps(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each pair's IoU, and its generalized IoU (Rezatofighi et al., 2019).

    The second also falls as two boxes that do not touch move apart, so it always has a gradient.
    """

    def area(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        width, height = tf.unstack(tf.nn.relu(ends - starts), 2, -1)
        return width * height

    (start, end), (other_start, other_end) = tf.split(first, 2, -1), tf.split(second, 2, -1)
    shared = area(tf.maximum(start, other_start), tf.minimum(end, other_end))
    union = area(start, end) + area(other_start, other_end) - shared + 1e-6
    hull = area(tf.minimum(start, other_start), tf.maximum(end, other_end)) + 1e-6
    return shared / union, shared / union - 1 + union / hull


def shapes(boxes: np.ndarray) -> np.ndarray:
    """Each box's width and height."""
    return boxes[:, 2:] - boxes[:, :2]


def sides(box_shapes: np.ndarray) -> np.ndarray:
    """Returns the square root of each width and height's area."""
    return np.sqrt(box_shapes.prod(axis=1))


def cell_centres(canvas: tuple[int, int], level: int) -> np.ndarray:
    """The x and y of each cell of a level, row by row."""

    def along(side: int) -> np.ndarray:
        cells = math.ceil(side / 2**level)
        return (np.arange(cells) + 0.5) * side / cells

    return np.stack(np.meshgrid(*map(along, canvas)), axis=-1).reshape(-1, 2)
