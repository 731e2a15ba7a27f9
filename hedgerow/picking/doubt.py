"""Measures how unsure a model is of an image, class by class."""

import numpy as np
from PIL import ImageOps

from hedgerow.errors import UserError
from hedgerow.inference.model import Model
from hedgerow.inference.results import Classification, Detections, Result, Segmentation

# Below this share of its threshold, a box is one of the countless that a detector puts anywhere.
_LEAST_SHARE = 0.5


def by_class(result: Result, model: Model) -> np.ndarray:
    """Returns a number from 0 for each class: how much of it the model is unsure of here."""
    if isinstance(result, Detections):
        thresholds = result.thresholds.of(result.names)[result.classes]
        doubts = _nearness(result.scores, thresholds) * (result.scores >= _LEAST_SHARE * thresholds)
        return np.bincount(result.classes, doubts, len(result.names))
    if isinstance(result, Classification):
        if result.thresholds:
            return _nearness(result.scores, result.thresholds.of(result.names))
        second, first = np.argsort(result.scores)[-2:]
        doubts = np.zeros(len(result.names))
        doubts[[first, second]] = result.scores[second] / result.scores[first]
        return doubts
    if isinstance(result, Segmentation):
        return _changed_by_a_smaller_view(result, model)
    raise UserError(f"`pick` cannot tell what a {model.task} model is unsure of. Give another.")


def _nearness(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """1 for a score at its threshold, falling to 0 for a score of 0 or 1."""
    thresholds = thresholds.clip(0.01, 0.99)
    return np.minimum(scores / thresholds, (1 - scores) / (1 - thresholds))


def _changed_by_a_smaller_view(result: Segmentation, model: Model) -> np.ndarray:
    """The share of pixels that each class gains or loses, since a file gives a mask no scores."""
    width, height = result.image.size
    padded = ImageOps.expand(result.image, (0, 0, width // 3, height // 3), "grey")
    other = model.predict(np.asarray(padded))
    assert isinstance(other, Segmentation)
    masks = result.mask, other.mask[:height, :width]
    changed = np.concatenate([mask[masks[0] != masks[1]] for mask in masks])
    return np.bincount(changed, minlength=len(result.names)) / result.mask.size
