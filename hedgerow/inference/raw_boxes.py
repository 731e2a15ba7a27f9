"""Decodes and suppresses boxes in NumPy, for a detector's file that leaves that to its caller."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

# An untrained head can ask for any growth, and its exponential would overflow.
MOST_LOG_GROWTH = math.log(1000 / 16)
# Only the best candidates vote, so that a crowded image's cost stays small.
MOST_VOTERS = 1000
# A box's vote for itself, which decides only where there is no other.
OWN_VOTE = 1e-12
_SAME_PIXELS = 1e-3


@dataclasses.dataclass(frozen=True, eq=False)
class RawBoxes:
    """The anchors and settings that turn a detector's raw scores and offsets into detections."""

    anchors: np.ndarray
    """`[count, 4]`, as x0, y0, x1, y1 on the input."""
    pre_nms_top_k: int
    pre_nms_score_threshold: float
    nms_iou_threshold: float
    max_num_detections: int
    box_voting: bool = False

    def detect(
        self, scores: np.ndarray, offsets: np.ndarray, canvas: tuple[int, int]
    ) -> dict[str, np.ndarray]:
        """Decodes and suppresses one image's boxes, best first. `indices` has each one's anchor."""
        flat = scores.ravel()
        found = np.flatnonzero(flat > self.pre_nms_score_threshold)
        found = found[np.argsort(-flat[found], kind="stable")[: self.pre_nms_top_k]]
        places, classes = np.divmod(found, scores.shape[-1])
        boxes = _decoded(self.anchors[places], offsets[places]).clip(0, np.array(canvas * 2, "f"))
        kept = suppress(boxes, classes, self.nms_iou_threshold, self.max_num_detections)
        boxes = self._voted(boxes, flat[found], classes, kept) if self.box_voting else boxes[kept]
        return {
            "boxes": boxes,
            "scores": flat[found[kept]],
            "classes": classes[kept],
            "indices": places[kept],
            "num_detections": np.array(len(kept)),
        }

    def _voted(
        self, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """Moves each kept box to the weighted mean of the boxes of its class that overlap it."""
        own, voters = boxes[kept], boxes[:MOST_VOTERS]
        overlaps = ious(own[:, None], voters) * (classes[kept, None] == classes[:MOST_VOTERS])
        nearness = np.maximum(overlaps - self.nms_iou_threshold, 0)
        votes = nearness * (scores[:MOST_VOTERS] - self.pre_nms_score_threshold) ** 2
        return (votes @ voters + OWN_VOTE * own) / (votes.sum(1, keepdims=True) + OWN_VOTE)

    def as_dict(self) -> dict[str, Any]:
        """Returns it as JSON data, with the anchors packed as grids.

        A grid has, for each of `y`, for each of `x`, a box of each of `shapes`.
        """
        return {**vars(self), "anchors": list(_grids(self.anchors))}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "RawBoxes":
        return cls(
            np.concatenate([_boxes_of(**grid) for grid in stored["anchors"]]),
            int(stored["pre_nms_top_k"]),
            float(stored["pre_nms_score_threshold"]),
            float(stored["nms_iou_threshold"]),
            int(stored["max_num_detections"]),
            bool(stored.get("box_voting")),
        )


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the areas that boxes share. The two arrays broadcast."""
    ends = np.minimum(first[..., 2:], second[..., 2:])
    sides = np.maximum(ends - np.maximum(first[..., :2], second[..., :2]), 0)
    return sides[..., 0] * sides[..., 1]


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = intersections(first, second)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-12)


def suppress(boxes: np.ndarray, classes: np.ndarray, iou: float, most: int) -> np.ndarray:
    """Does non-maximum suppression by class on boxes that come best first. Returns kept rows."""
    left, kept = np.arange(len(boxes)), list[int]()
    while len(left) and len(kept) < most:
        best, left = left[0], left[1:]
        kept.append(best)
        left = left[(classes[left] != classes[best]) | (ious(boxes[best], boxes[left]) <= iou)]
    return np.array(kept, int)


def _decoded(anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Applies offsets to anchors: shifts in y and x, then log growth in height and width."""
    sides = anchors[:, 2:] - anchors[:, :2]
    centres = anchors[:, :2] + sides * (0.5 + offsets[:, [1, 0]])
    reach = 0.5 * sides * np.exp(np.minimum(offsets[:, [3, 2]], MOST_LOG_GROWTH))
    return np.concatenate([centres - reach, centres + reach], axis=1)


def _boxes_of(x: list[float], y: list[float], shapes: list[list[float]]) -> np.ndarray:
    centres, reach = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 1, 2), np.divide(shapes, 2)
    return np.concatenate([centres - reach, centres + reach], -1).reshape(-1, 4).astype(np.float32)


def _grids(anchors: np.ndarray) -> Iterator[dict[str, Any]]:
    """Packs any anchors into regular grids: a few hundred numbers for tens of thousands."""
    corners = anchors.astype(float)
    rest = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    while len(rest):
        # A cell's boxes differ in shape alone, a row's cells in x, and a grid's rows in y.
        cell = _run_of(rest, (), [0, 1])
        row = _run_of(rest, cell.shape[:-1], [1, 2, 3], moving=0)
        grid = _run_of(rest, row.shape[:-1], [0, 2, 3], moving=1)
        parts = {"x": row[:, 0, 0], "y": grid[:, 0, 0, 1], "shapes": cell[:, 2:]}
        yield {name: values.round(4).tolist() for name, values in parts.items()}
        rest = rest[grid.size // 4 :]


def _run_of(
    rows: np.ndarray, block: tuple[int, ...], same: list[int], moving: int | None = None
) -> np.ndarray:
    """Returns the leading blocks of `rows` that repeat the columns `same`.

    Within each block, the column `moving` must also be constant.
    """
    size = math.prod(block)
    blocks = rows[: len(rows) // size * size].reshape(-1, size, 4)
    errors = np.abs(blocks[..., same] - blocks[0][:, same]).max(axis=(1, 2))
    if moving is not None:
        errors = np.maximum(errors, np.ptp(blocks[..., moving], axis=1))
    count = np.append(errors[1:] > _SAME_PIXELS, True).argmax() + 1
    return blocks[:count].reshape(count, *block, 4)
