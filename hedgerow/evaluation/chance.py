"""Tells a model that does no better than guessing."""

import logging
import math
from collections.abc import Mapping
from typing import Any

logger = logging.getLogger(__name__)

# A model is near chance below this share of the way from chance to a perfect score.
_NEAR = 0.15


def is_near(figures: Mapping[str, Any]) -> bool:
    """Whether a classifier's or a segmenter's `figures` are near those of guessing."""
    metric, key = ("accuracy", "recall") if "accuracy" in figures else ("mean_iou", "iou")
    # By class, since always naming the commonest class can be right most of the time.
    classes = figures.get("per_class", {}).values()
    scores = [each[key] for each in classes if each.get(key) is not None]
    if metric not in figures or len(scores) < 2:
        return False
    chance = 1 / len(scores)
    luck = 2 * math.sqrt(chance * (1 - chance) / figures["examples"])
    margin = max(_NEAR * (1 - chance), luck) if metric == "accuracy" else _NEAR * chance
    return sum(scores) / len(scores) < chance + margin


def warn_if_near(figures: Mapping[str, Any]) -> None:
    if is_near(figures):
        metric = "accuracy" if "accuracy" in figures else "mean_iou"
        logger.warning(
            "The model's %s is %.3f, near what guessing gives. If it came from elsewhere, check "
            "its input scaling (pixel_mean, pixel_deviation and pixel_order under task.model) and "
            "its label order (task.class_names, in the order of its outputs).",
            metric,
            figures[metric],
        )
