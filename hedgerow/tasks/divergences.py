"""How far a student's outputs are from a teacher's, for each task."""

import numpy as np
import tensorflow as tf
from scipy import spatial

from hedgerow.core.loss import Loss


def of_classes(logits: tf.Tensor, teachers: tf.Tensor, temperature: float) -> Loss:
    """The Kullback-Leibler divergence; for a map of logits, its mean over the student's pixels."""
    if logits.shape[1:] != teachers.shape[1:]:
        teachers = tf.image.resize(teachers, logits.shape[1:3])
    ours, theirs = (tf.nn.log_softmax(each / temperature) for each in (logits, teachers))
    divergence = tf.reduce_sum(tf.exp(theirs) * (theirs - ours), -1)
    return Loss(tf.reduce_mean(tf.reshape(divergence, [tf.shape(logits)[0], -1]), 1))


def of_anchors(
    logits: tf.Tensor, teachers: tf.Tensor, temperature: float, box_errors: tf.Tensor | float = 0.0
) -> Loss:
    """The divergence of each class at each anchor, for each object that the teacher sees.

    As in the focal loss, the countless anchors on which both already agree are played down. An
    anchor's box counts as far as the teacher sees an object there.
    """
    ours, theirs = logits / temperature, teachers / temperature
    target = tf.sigmoid(theirs)
    cross_entropy = tf.nn.sigmoid_cross_entropy_with_logits
    divergence = cross_entropy(target, ours) - cross_entropy(target, theirs)
    focus = tf.stop_gradient(tf.abs(tf.sigmoid(teachers) - tf.sigmoid(logits)))
    seen = tf.reduce_sum(tf.square(tf.sigmoid(teachers)), 2)
    # Distillation multiplies by the temperature's square, to undo what it does to the scores.
    each = tf.reduce_sum(focus * divergence, 2) + seen * box_errors / temperature**2
    # In a batch of backgrounds the teacher sees next to nothing, which must not magnify the loss.
    return Loss(tf.reduce_sum(each, 1), tf.reduce_sum(seen, 1), min_weight=1.0)


def nearest_anchors(anchors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `anchors`, the index of the one among `others` whose corners lie nearest."""
    return spatial.KDTree(others).query(anchors)[1]
