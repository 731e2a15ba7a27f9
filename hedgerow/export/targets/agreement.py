"""Compares what a file gives in a target's runtime with what it gives in ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.errors import RunError
from hedgerow.export.targets.target import Check
from hedgerow.inference import raw_boxes
from hedgerow.inference.codecs import Codec, Prediction
from hedgerow.inference.runtimes.runtime import Outputs

# Runtimes round differently, and on a few images one close call is a large share.
_LEAST_SHARE = 0.8
_SAME_SCORE = 0.1
_SAME_IOU = 0.9
# MediaPipe rounds a box's corner and its size down to whole pixels.
_SAME_PIXELS = 2
_CONFIDENT = 0.3


def untried(runtime: str, reason: str) -> Check:
    """Returns the check of a runtime that the file could not be tried in."""
    summary = f"The file was not tried in {runtime}: {reason}."
    return {"runtime": runtime, "version": None, "summary": summary}


def can_judge(codec: Codec) -> bool:
    """Whether two sets of this task's outputs can be compared."""
    return codec.task in _COMPARISONS


def judge(runtime: str, version: str, found: Outputs, codec: Codec, expected: Outputs) -> Check:
    """Compares a runtime's outputs with ours, and raises `RunError` if too few agree."""
    cure = f"Export in float32, or try another release of {runtime}."
    check = _compare(f"{runtime} {version}", found, codec, expected, cure)
    return {"runtime": runtime, "version": version, **check}


def with_checkpoint(found: Outputs, codec: Codec, expected: Outputs) -> Check:
    """Compares a file's outputs with its checkpoint's, and raises `RunError` if too few agree."""
    return _compare("The checkpoint", found, codec, expected, "Export in float32.")


def _compare(other: str, found: Outputs, codec: Codec, expected: Outputs, cure: str) -> Check:
    """Returns the `agreement`, which is None if there is nothing to compare, and a `summary`."""
    unit, compare = _COMPARISONS[codec.task]
    pairs = list(zip(_by_image(codec, found), _by_image(codec, expected), strict=True))
    same = np.concatenate([np.ravel(compare(*pair)) for pair in pairs])
    if not len(same):
        # No object is expected, so each one that is found is a disagreement.
        same = np.zeros(sum(_count_objects(theirs) for theirs, _ in pairs), bool)
    if not len(same):
        summary = f"{other} finds no object in {len(pairs)} images, so nothing was compared."
        return {"agreement": None, "summary": summary}
    share = float(same.mean())
    summary = f"{other} agrees on {share:.1%} of {len(same):,} {unit}."
    if share < _LEAST_SHARE:
        raise RunError(f"the file gives other results: {summary} Nothing was written. {cure}")
    return {"agreement": share, "summary": summary}


def _by_image(codec: Codec, outputs: Outputs) -> Sequence[Prediction]:
    rows = zip(*outputs.values(), strict=True)
    return [codec.finish(dict(zip(outputs, row, strict=True))) for row in rows]


def _count_objects(prediction: Prediction) -> int:
    """MediaPipe gives no count, and its rows are padded with empty boxes."""
    boxes = prediction["boxes"]
    boxes = boxes[: int(prediction.get("num_detections", len(boxes)))]
    return int((raw_boxes.areas(boxes) > 0).sum())


def _same_probabilities(found: Prediction, expected: Prediction) -> np.ndarray:
    return np.abs(found["probabilities"] - expected["probabilities"]).max() <= _SAME_SCORE


def _same_boxes(found: Prediction, expected: Prediction) -> np.ndarray:
    return np.asarray(_matching_boxes(found, expected).any(axis=1))


def _same_points(found: Prediction, expected: Prediction) -> np.ndarray:
    matches = _matching_boxes(found, expected)
    gaps = np.abs(expected["keypoints"][: len(matches), None] - found["keypoints"])
    is_near = (gaps <= (_SAME_PIXELS, _SAME_PIXELS, _SAME_SCORE)).all(axis=(2, 3))
    return (matches & is_near).any(axis=1)


def _same_masks(found: Prediction, expected: Prediction) -> np.ndarray:
    """Compares the signs of the two maps that a mask is the sum of."""

    def signs(prediction: Prediction, row: int) -> tuple[np.ndarray, np.ndarray]:
        fine = prediction["prototypes"] @ prediction["mask_coefficients"][row]
        return fine > 0, prediction["mask_shapes"][row] > 0

    def is_same(row: int, other: Any) -> bool:
        pairs = zip(signs(expected, row), signs(found, other), strict=True)
        return all((ours == theirs).mean() >= _SAME_IOU for ours, theirs in pairs)

    rows = enumerate(_matching_boxes(found, expected))
    return np.array([any(is_same(row, n) for n in np.flatnonzero(own)) for row, own in rows], bool)


def _matching_boxes(found: Prediction, expected: Prediction) -> np.ndarray:
    """Matches each confident expected box, and at least the best, with the found boxes."""
    count = min(max((expected["scores"] >= _CONFIDENT).sum(), 1), expected["num_detections"])
    boxes, classes = (expected[name][: int(count), None] for name in ("boxes", "classes"))
    is_near = raw_boxes.ious(boxes, found["boxes"]) >= _SAME_IOU
    is_near |= np.abs(boxes - found["boxes"]).max(axis=-1) <= _SAME_PIXELS
    return is_near & (classes == found["classes"])


_COMPARISONS = {
    "classification": ("images", _same_probabilities),
    "segmentation": ("pixels", lambda found, expected: found["mask"] == expected["mask"]),
    "detection": ("confident boxes", _same_boxes),
    "instance_segmentation": ("confident masks", _same_masks),
    "keypoints": ("confident objects' keypoints", _same_points),
}
