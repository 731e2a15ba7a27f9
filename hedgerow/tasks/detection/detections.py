"""From RetinaNet's scores and offsets to detections, in operations that every runtime has."""

import math

import numpy as np
import tensorflow as tf

from hedgerow.configs.detection import DetectionGenerator

# An untrained head can ask for any growth, and its exponential would overflow.
_MOST_LOG_GROWTH = math.log(1000 / 16)


def decode(offsets: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """The inverse of `anchors.encode`, for `[count, 4]` of each."""
    dy, dx, dh, dw = tf.split(offsets, 4, axis=1)
    sides = anchors[:, 2:] - anchors[:, :2]
    centres = anchors[:, :2] + sides * (0.5 + tf.concat([dx, dy], 1))
    reach = 0.5 * sides * tf.exp(tf.minimum(tf.concat([dw, dh], 1), _MOST_LOG_GROWTH))
    return tf.concat([centres - reach, centres + reach], 1)


def generate(
    logits: tf.Tensor,
    offsets: tf.Tensor,
    anchors: np.ndarray,
    canvas: tuple[int, int],
    config: DetectionGenerator,
) -> dict[str, tf.Tensor]:
    """A fixed number of detections for each image, best first, with zeros after the last."""
    classes, most = logits.shape[-1], config.max_num_detections
    candidates = min(config.pre_nms_top_k, len(anchors) * classes)

    def of_image(heads: tuple[tf.Tensor, tf.Tensor]) -> dict[str, tf.Tensor]:
        top = tf.math.top_k(tf.reshape(heads[0], [-1]), candidates)
        scores, places = tf.sigmoid(top.values), top.indices // classes
        labels = top.indices - places * classes
        boxes = decode(tf.gather(heads[1], places), tf.gather(anchors, places))
        boxes = tf.minimum(tf.maximum(boxes, 0.0), np.array(canvas * 2, np.float32))
        # Moved apart by class, the boxes need one suppression and not one for each class.
        apart = boxes + tf.cast(labels, tf.float32)[:, None] * (max(canvas) + 1.0)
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
        return {
            "boxes": tf.gather(boxes, kept) * weight[:, None],
            "scores": tf.gather(scores, kept) * weight,
            "classes": tf.gather(labels, kept) * real,
            "num_detections": tf.reshape(count, []),
        }

    if logits.shape[0] is None:
        types = {
            "boxes": tf.float32,
            "scores": tf.float32,
            "classes": tf.int32,
            "num_detections": tf.int32,
        }
        return tf.map_fn(of_image, (logits, offsets), fn_output_signature=types)
    # Unrolled, a file with a fixed batch needs no control flow.
    each = [of_image((logits[row], offsets[row])) for row in range(logits.shape[0])]
    return tf.nest.map_structure(lambda *rows: tf.stack(rows), *each)
