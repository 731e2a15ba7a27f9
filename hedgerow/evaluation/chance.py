"""Tells a model that does no better than guessing."""

import logging
import math
import statistics
from collections.abc import Mapping
from typing import Any

logger = logging.getLogger(__name__)

# A model is near chance below this share of the way from chance to a perfect score.
_NEAR = 0.15


def is_near(figures: Mapping[str, Any], independent: int | None = None) -> bool:
    """Whether a classifier's or a segmenter's `figures` are near those of guessing.

    `independent` is how many of the scored images are unrelated; by default all.
    """
    count = min(figures["examples"], independent or math.inf)
    if "meanPR-AUC" in figures:
        return _share_of_the_way(figures) < max(_NEAR, 1.5 / math.sqrt(count))
    metric, key = ("accuracy", "recall") if "accuracy" in figures else ("mean_iou", "iou")
    # By class, since always naming the commonest class can be right most of the time.
    classes = figures.get("per_class", {}).values()
    scores = [each[key] for each in classes if each.get(key) is not None]
    if metric not in figures or len(scores) < 2:
        return False
    chance = 1 / len(scores)
    luck = 2 * math.sqrt(chance * (1 - chance) / count)
    margin = max(_NEAR * (1 - chance), luck) if metric == "accuracy" else _NEAR * chance
    return sum(scores) / len(scores) < chance + margin


def _share_of_the_way(figures: Mapping[str, Any]) -> float:
    """How far the classes' PR-AUC is from that of guessing, which is each one's frequency, to 1."""
    rows = (own for own in figures["per_class"].values() if own["PR-AUC"] is not None)
    pairs = [(own["PR-AUC"], own["examples"] / figures["examples"]) for own in rows]
    ways = [(area - frequency) / (1 - frequency) for area, frequency in pairs if frequency < 1]
    return statistics.fmean(ways or [1])


def warn_if_near(figures: Mapping[str, Any]) -> None:
    if is_near(figures):
        metric = next(name for name in ("accuracy", "mean_iou", "meanPR-AUC") if name in figures)
        logger.warning(
            "The model's %s is %.3f, near what guessing gives. If it came from elsewhere, check "
            "its input scaling (pixel_mean, pixel_deviation and pixel_order under task.model) and "
            "its label order (task.class_names, in the order of its outputs).",
            metric,
            figures[metric],
        )
