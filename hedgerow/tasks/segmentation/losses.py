"""A segmenter's losses: cross-entropy and Dice."""

import math

import numpy as np
import tensorflow as tf

from hedgerow.configs.segmentation import SegmentationLosses
from hedgerow.core.loss import Loss
from hedgerow.data.masks import IGNORED
from hedgerow.errors import UserError

# A class with a smaller share of the image than this counts for less in the Dice loss.
_FULLY_PRESENT = 0.002


def of_pixels(keys: SegmentationLosses, mask: tf.Tensor, logits: tf.Tensor) -> dict[str, Loss]:
    """The losses of `[batch, height, width, classes]` logits, which may be coarser than `mask`."""
    if keys.class_weights == "balanced":
        raise UserError("balanced class weights need the data. Call hedgerow.resolve(config).")
    if keys.use_groundtruth_dimension:
        logits = tf.image.resize(logits, mask.shape[1:3])
    elif not keys.soft_edges:
        mask = shrunk(mask, logits)
    truth = _class_shares(mask, logits)
    logs = tf.nn.log_softmax(tf.reshape(logits, [-1, *truth.shape[1:]]))
    costs, labelled = -logs, tf.reduce_sum(truth, -1)
    if keys.label_smoothing:
        costs += keys.label_smoothing * (tf.reduce_mean(costs, -1, keepdims=True) - costs)
    weighted = truth * keys.class_weights if keys.class_weights else truth
    losses, counted = tf.reduce_sum(weighted * costs, -1), tf.reduce_sum(labelled, 1)
    if keys.top_k_percent_pixels < 1:
        # Within each image, so that no example's loss depends on its neighbours in the batch.
        hardest = max(1, int(keys.top_k_percent_pixels * truth.shape[1]))
        losses = tf.math.top_k(losses, hardest, sorted=False).values
        counted = tf.minimum(counted, hardest)
    found = {"cross_entropy": Loss(tf.reduce_sum(losses, 1), counted)}
    if keys.dice_weight:
        found["dice"] = _dice(tf.exp(logs) * labelled[..., None], truth).times(keys.dice_weight)
    return found


def shrunk(mask: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The class of the pixel in the middle of each position of `logits`."""
    # A GPU resizes no integers.
    ids = tf.image.resize(tf.cast(mask[..., None], tf.float32), logits.shape[1:3], "nearest")
    return tf.cast(ids[..., 0], mask.dtype)


def balanced_weights(pixels: np.ndarray) -> list[float]:
    """ENet's weights (Paszke et al., 2016), tempered by a root, with a mean of 1 over pixels."""
    shares = pixels / pixels.sum()
    weights = np.log(1.02 + shares) ** -0.5
    return np.round(weights / (weights @ shares), 3).tolist()


def _class_shares(mask: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Each class's share of the pixels under each position, as `[batch, positions, classes]`."""
    (height, width, classes), mask = logits.shape[1:], tf.cast(mask, tf.int32)
    if mask.shape[1:] == (height, width):
        return tf.one_hot(tf.reshape(mask, [-1, height * width]), classes)
    rows, columns = (
        ((np.arange(given) + 0.5) * wanted / given).astype(np.int32)
        for given, wanted in zip(mask.shape[1:], (height, width), strict=True)
    )
    # Counted, since a map for each class at the mask's size would be slow with many classes.
    positions, size, batch = rows[:, None] * width + columns, height * width, tf.shape(mask)[0]
    bins = (tf.range(batch)[:, None, None] * size + positions) * classes + mask
    share = tf.fill(tf.shape(mask), size / math.prod(mask.shape[1:]))
    bins = tf.where(mask == IGNORED, -1, bins)
    shares = tf.math.unsorted_segment_sum(share, bins, batch * size * classes)
    return tf.reshape(shares, [-1, size, classes])


def _dice(found: tf.Tensor, truth: tf.Tensor) -> Loss:
    """How little each class in an image overlaps its truth (Milletari et al., 2016).

    A thin class weighs as much here as a wide one, as it does in the mean IoU. Classes that an
    image lacks are left out: they would teach the model never to guess a rare one.
    """
    areas = tf.reduce_sum(truth, 1)
    # In this form it is least where a share is found exactly, and not rounded to 0 or 1.
    missed = (tf.reduce_sum(tf.abs(found - truth), 1) + 1) / (tf.reduce_sum(found, 1) + areas + 1)
    presence = tf.minimum(areas / (_FULLY_PRESENT * truth.shape[1]), 1)
    return Loss(tf.reduce_sum(presence * missed, 1), tf.reduce_sum(presence, 1), 1.0)
