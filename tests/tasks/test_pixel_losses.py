"""A segmenter's losses on masks that are finer than its logits."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from hedgerow.configs.segmentation import SegmentationLosses
from hedgerow.data.masks import IGNORED
from hedgerow.tasks.segmentation import losses

SOFT = {"use_groundtruth_dimension": False, "soft_edges": True, "dice_weight": 1.0}


def _mean(loss):
    return float(np.sum(loss.values) / (np.sum(loss.weights) + loss.extra_weight))


def _scene():
    random = np.random.default_rng(0)
    return random.choice([IGNORED, 0, 1, 2], (2, 8, 12)), random.normal(size=(2, 2, 3, 3))


def test_soft_edges_cost_what_each_pixel_does_under_its_own_position():
    (mask, logits), weights = _scene(), np.array([0.5, 1.0, 3.0])
    keys = SegmentationLosses.parse(SOFT | {"class_weights": weights.tolist()})
    logs = special.log_softmax(logits, -1).repeat(4, 1).repeat(4, 2)[mask != IGNORED]
    labels = mask[mask != IGNORED]
    expected = -np.mean(weights[labels] * logs[np.arange(len(labels)), labels])
    found = losses.of_pixels(keys, tf.constant(mask), tf.constant(logits, tf.float32))
    assert _mean(found["cross_entropy"]) == pytest.approx(expected, rel=1e-5)


def test_dice_on_whole_pixels_is_the_usual_formula():
    mask, logits = _scene()
    mask, logits = mask[:1], logits[:1].repeat(4, 1).repeat(4, 2)
    found, truth = special.softmax(logits, -1)[mask != IGNORED], np.eye(3)[mask[mask != IGNORED]]
    expected = np.sum(1 - 2 * (found * truth).sum(0) / (found.sum(0) + truth.sum(0) + 1)) / (3 + 1)
    keys = SegmentationLosses(dice_weight=1.0)
    dice = losses.of_pixels(keys, tf.constant(mask), tf.constant(logits, tf.float32))["dice"]
    assert _mean(dice) == pytest.approx(expected, rel=1e-5)


def test_both_losses_are_least_at_the_true_share_of_an_edge():
    mask = tf.constant(np.tile([1, 0, 0, 0], (1, 64, 16)))
    keys, shares = SegmentationLosses.parse(SOFT), np.array([0.05, 0.15, 0.25, 0.35, 0.6])
    every = [np.log(np.full((1, 16, 16, 2), [1 - each, each], "f")) for each in shares]
    for name in ("cross_entropy", "dice"):
        values = [_mean(losses.of_pixels(keys, mask, tf.constant(each))[name]) for each in every]
        assert shares[np.argmin(values)] == 0.25
