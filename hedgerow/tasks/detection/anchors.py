"""RetinaNet's anchors: where they lie, which objects they learn, and how they are fitted."""

import math

import numpy as np

from hedgerow.configs.detection import Parser, RetinaNet
from hedgerow.configs.values import resolved
from hedgerow.inference import raw_boxes
from hedgerow.models import decoders
from hedgerow.tasks.detection import boxes as box_coding
from hedgerow.tasks.detection.head import BACKGROUND, IGNORED


def generate(model: RetinaNet) -> np.ndarray:
    """Returns the `[count, 4]` anchors, ordered by level, row, column, scale and ratio."""
    height, width, _ = resolved(model.input_size, "task.model.input_size")
    base = resolved(model.anchor.anchor_size, "task.model.anchor.anchor_size")
    roots = np.sqrt(resolved(model.anchor.aspect_ratios, "task.model.anchor.aspect_ratios"))
    scales = 2 ** (np.arange(model.anchor.num_scales) / model.anchor.num_scales)
    shapes = (scales[:, None, None] * np.stack([roots, 1 / roots], axis=1)).reshape(-1, 2)
    found = []
    for level in decoders.levels(model):
        centres = box_coding.cell_centres((width, height), level)[:, None]
        reach = shapes * base * 2**level / 2
        found.append(np.concatenate([centres - reach, centres + reach], axis=-1).reshape(-1, 4))
    return np.concatenate(found).astype(np.float32)


def fit(model: RetinaNet, shapes: np.ndarray) -> None:
    """Fills in the unset anchor keys from the boxes' widths and heights on the input."""
    small, large = np.percentile(box_coding.sides(shapes), [3, 99])
    anchor = model.anchor
    if model.min_level is None:
        model.min_level = min(2 if small < 12 else 3, model.max_level or 3)
    if anchor.anchor_size is None:
        anchor.anchor_size = round(float(np.clip(small / 2**model.min_level, 1.5, 4)), 1)
    if model.max_level is None:
        # A level's anchors, at up to 1.6 times its base size, still match a box of twice that size.
        needed = math.ceil(math.log2(large / (2 * anchor.anchor_size)))
        model.max_level = max(model.min_level, int(np.clip(needed, 5, 7)))
    if anchor.aspect_ratios is None:
        ratios = np.percentile(shapes[:, 0] / shapes[:, 1], [10, 50, 90]).clip(0.1, 10)
        # One ratio matches shapes a third wider or taller than itself well enough.
        chosen = ratios if ratios[2] / ratios[0] > 1.8 else ratios[1:2]
        anchor.aspect_ratios = sorted(set(np.round(chosen, 2).tolist()))


class Matcher:
    """Matches anchors to ground-truth boxes by their IoU."""

    def __init__(self, anchors: np.ndarray) -> None:
        self._anchors = anchors
        self._corners = np.ascontiguousarray(anchors.T)
        self._areas = raw_boxes.areas(anchors)

    def best_iou(self, box: np.ndarray) -> float:
        return float(self._ious(box)[1].max(initial=0))

    def targets(
        self, boxes: np.ndarray, classes: np.ndarray, crowds: np.ndarray, parser: Parser
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns each anchor's class (or `BACKGROUND` or `IGNORED`) and its box offsets."""
        count = len(self._anchors)
        best_iou, best_box = np.zeros(count, np.float32), np.zeros(count, np.int64)
        favourites = {}
        # One box at a time keeps the memory flat, however crowded the image.
        for number, box in enumerate(boxes):
            near, ious = self._ious(box)
            better = ious > best_iou[near]
            best_box[near[better]], best_iou[near[better]] = number, ious[better]
            if len(near):
                favourites[int(near[ious.argmax()])] = number
        matched = (best_iou >= parser.match_threshold) & (best_iou > 0)
        # Every box gets its best anchor, however poor.
        best_box[list(favourites)], matched[list(favourites)] = list(favourites.values()), True
        labels = np.where(best_iou < parser.unmatched_threshold, BACKGROUND, IGNORED)
        for crowd in crowds:
            near, shared = self._shared(crowd)
            labels[near[shared > self._areas[near] / 2]] = IGNORED
        labels[matched] = classes[best_box[matched]]
        offsets = np.zeros((count, 4), np.float32)
        offsets[matched] = box_coding.encode(boxes[best_box[matched]], self._anchors[matched])
        return labels.astype(np.int32), offsets

    def _ious(self, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        near, shared = self._shared(box)
        return near, shared / (self._areas[near] + np.float32(raw_boxes.areas(box)) - shared)

    def _shared(self, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the few anchors that overlap `box`, and the area that each shares with it."""
        (x0, y0, x1, y1), (left, top, right, bottom) = self._corners, box.astype(np.float32)
        near = np.flatnonzero((x1 > left) & (x0 < right) & (y1 > top) & (y0 < bottom))
        return near, raw_boxes.intersections(self._anchors[near], box.astype(np.float32))
