"""Non-maximum suppression and box voting, in operations that every runtime has."""

import numpy as np
import tensorflow as tf

from hedgerow.configs.detection import DetectionGenerator
from hedgerow.inference.raw_boxes import MOST_VOTERS, OWN_VOTE
from hedgerow.tasks.detection import boxes
from hedgerow.tasks.detection.head import Tensors


def probabilities(logits: tf.Tensor) -> tf.Tensor:
    """The sigmoid, with a sum that changes nothing and keeps it in float.

    An int8 LiteRT file would otherwise round it to 256 steps, and clip what is joined to it at 1.
    """
    return tf.sigmoid(logits) + 1e-30


def suppress(
    logits: tf.Tensor,
    offsets: tf.Tensor,
    anchors: np.ndarray,
    canvas: tuple[int, int],
    config: DetectionGenerator,
) -> Tensors:
    """Returns a fixed number of detections for each image, best first, padded with zeros.

    Beside `boxes`, `scores`, `classes` and `num_detections` it gives `indices`: the candidate that
    each detection came from, so that whatever else a head predicts can be gathered.
    """
    classes = logits.shape[-1]
    entering, most = config.limits()
    candidates = min(entering, len(anchors) * classes)

    def of_image(heads: tuple[tf.Tensor, tf.Tensor]) -> Tensors:
        top = tf.math.top_k(tf.reshape(heads[0], [-1]), candidates)
        scores, places = probabilities(top.values), top.indices // classes
        labels = top.indices - places * classes
        found = boxes.decode(tf.gather(heads[1], places), tf.gather(anchors, places))
        found = tf.minimum(tf.maximum(found, 0.0), np.array(canvas * 2, np.float32))
        # Moved apart by class, the boxes need one suppression and not one for each class.
        apart = found + tf.cast(labels, tf.float32)[:, None] * (max(canvas) + 1.0)
        kept, count = tf.raw_ops.NonMaxSuppressionV4(
            boxes=apart,
            scores=scores,
            max_output_size=most,
            iou_threshold=config.nms_iou_threshold,
            score_threshold=config.pre_nms_score_threshold,
            pad_to_max_output_size=True,
        )
        real = tf.cast(tf.range(most) < count, tf.int32)
        kept, weight = tf.reshape(kept, [most]) * real, tf.cast(real, tf.float32)
        chosen = tf.gather(found, kept)
        if config.box_voting:
            votes = _votes(
                tf.gather(apart, kept), apart[:MOST_VOTERS], scores[:MOST_VOTERS], config
            )
            total = tf.reduce_sum(votes, 1, keepdims=True) + OWN_VOTE
            chosen = (votes @ found[:MOST_VOTERS] + OWN_VOTE * chosen) / total
        return {
            "boxes": chosen * weight[:, None],
            "scores": tf.gather(scores, kept) * weight,
            "classes": tf.gather(labels, kept) * real,
            "indices": tf.gather(places, kept) * real,
            "num_detections": tf.reshape(count, []),
        }

    if logits.shape[0] is None:
        types = dict.fromkeys(("boxes", "scores"), tf.float32)
        types |= dict.fromkeys(("classes", "indices", "num_detections"), tf.int32)
        return tf.map_fn(of_image, (logits, offsets), fn_output_signature=types)
    # Unrolled, a file with a fixed batch needs no control flow.
    each = [of_image((logits[row], offsets[row])) for row in range(logits.shape[0])]
    return tf.nest.map_structure(lambda *rows: tf.stack(rows), *each)


def _votes(
    kept: tf.Tensor, voters: tf.Tensor, scores: tf.Tensor, config: DetectionGenerator
) -> tf.Tensor:
    """Each voter's weight in each kept box (Gidaris and Komodakis, 2015).

    It falls to zero at both thresholds, so a runtime's rounding cannot make a box jump.
    """
    # One coordinate at a time, since runtimes broadcast fast only along a long last axis.
    x0, y0, x1, y1 = tf.split(kept, 4, 1)
    left, top, right, bottom = tf.split(tf.transpose(voters), 4)
    width = tf.nn.relu(tf.minimum(x1, right) - tf.maximum(x0, left))
    shared = width * tf.nn.relu(tf.minimum(y1, bottom) - tf.maximum(y0, top))
    union = (x1 - x0) * (y1 - y0) + 1e-6 + (right - left) * (bottom - top) - shared
    nearness = tf.nn.relu(shared / union - config.nms_iou_threshold)
    return nearness * tf.square(tf.nn.relu(scores - config.pre_nms_score_threshold))
