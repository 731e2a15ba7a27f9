"""Predicts on overlapping parts of a large image, and puts the results together."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from hedgerow.errors import UserError
from hedgerow.inference import raw_boxes
from hedgerow.inference.codecs import Codec, DetectionCodec, SegmentationCodec
from hedgerow.inference.results import Detections, Result, Segmentation

MOST_TILES = 10_000
_LEAST_SIDE = 16
_OVERLAP = 0.25
# These two are shares of a tile's side. A box for a cut object ends near the cut, not on it.
_LARGE, _NEAR_EDGE = 0.75, 0.03
_SAME_OBJECT_IOU = 0.5

Span = tuple[int, int]


def check(codec: Codec, tile_size: int) -> None:
    """Refuses a `tile_size` that is too small, or a task that cannot be tiled."""
    if not isinstance(codec, DetectionCodec | SegmentationCodec):
        raise UserError(f"tile_size is for detectors and segmenters, not {codec.task}. Remove it.")
    if not isinstance(tile_size, numbers.Integral) or tile_size < _LEAST_SIDE:
        raise UserError(
            f"tile_size is {tile_size!r}. Give a whole number of pixels from {_LEAST_SIDE}, such "
            "as the longer side of the training images."
        )


def predict(
    run: Callable[[Image.Image], Any], image: Image.Image, codec: Codec, tile_size: int
) -> Result:
    """Calls `run` on overlapping tiles that are shaped like the input, and merges the results."""
    canvas = codec.resizing.canvas
    sides = [max(1, round(side * tile_size / max(canvas))) for side in canvas]
    columns, rows = map(_spans, image.size, sides)
    if (count := len(columns) * len(rows)) == 1:
        return run(image)
    if count > MOST_TILES:
        raise UserError(
            f"an image of {image.width}x{image.height} makes {count:,} tiles, and the limit is "
            f"{MOST_TILES:,}. Give a larger tile_size."
        )
    windows = [(x0, y0, x1, y1) for (y0, y1), (x0, x1) in itertools.product(rows, columns)]
    if isinstance(codec, SegmentationCodec):
        # The middle of each overlap is the seam, since a model is least sure at its input's edge.
        regions = itertools.product(_split_at_seams(rows), _split_at_seams(columns))
        mask = np.empty(image.size[::-1], np.int32)
        for window, ((top, bottom), (left, right)) in zip(windows, regions, strict=True):
            (x, y), part = window[:2], run(image.crop(window)).mask
            mask[top:bottom, left:right] = part[top - y : bottom - y, left - x : right - x]
        return Segmentation(image, codec.names, mask)
    parts = [dataclasses.replace(run(image.crop(window)), image=image) for window in windows]
    # The whole image is one more tile, for large objects only: what it says of small ones, which
    # it sees at the wrong scale, is mostly false.
    whole = run(image)
    large = (whole.boxes[:, 2:] - whole.boxes[:, :2] > _LARGE * np.array(sides)).any(axis=1)
    return merge([*parts, whole.take(large)], np.array([*windows, (0, 0, *image.size)], float))


def merge(parts: list[Detections], windows: np.ndarray) -> Detections:
    """Merges each window's detections, given in its own pixels, into those of the whole image.

    Two windows have seen the same object if their boxes agree in the region that both show. The
    better box stays, and where its window cuts it, it grows by what the other one saw. Its mask
    then grows too, and each of its keypoints comes from the window that is surer of it.
    """
    origins = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    found = _concatenated(parts, windows)
    boxes, scores, classes = found.boxes, found.scores, found.classes
    members = np.split(np.arange(len(boxes)), np.cumsum([len(part) for part in parts])[:-1])
    is_free, kept = np.ones(len(boxes), bool), []

    def duplicates(own: int, seen: np.ndarray) -> np.ndarray:
        near = np.flatnonzero(raw_boxes.intersections(boxes[own], windows))
        others = np.concatenate([members[window] for window in near])
        others = others[
            is_free[others] & (classes[others] == classes[own]) & (origins[others] != origins[own])
        ]
        ours, theirs = _clipped(boxes[own], windows[origins[others]]), _clipped(boxes[others], seen)
        return others[raw_boxes.ious(ours, theirs) > _SAME_OBJECT_IOU]

    for own in np.argsort(-scores, kind="stable").tolist():
        if not is_free[own]:
            continue
        kept.append(own)
        is_free[own], seen = False, windows[origins[own]]
        reach = _NEAR_EDGE * np.tile(seen[2:] - seen[:2], 2)
        while len(same := duplicates(own, seen)):
            is_free[same] = False
            for other in same[np.argsort(-scores[same], kind="stable")]:
                wider = _union(seen, windows[origins[other]])
                if (is_cut := (np.abs(boxes[own] - seen) < reach) & (wider != seen)).any():
                    boxes[own] = np.where(is_cut, _union(boxes[own], boxes[other]), boxes[own])
                    seen = np.where(is_cut, wider, seen)
                    _complete(found, own, other)
    return found.take(np.array(kept, int))


def _concatenated(parts: list[Detections], windows: np.ndarray) -> Detections:
    """Joins all that the windows found, in the whole image's pixels."""
    arrays = [part.arrays() for part in parts]
    joined: Any = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    found = dataclasses.replace(parts[-1], **joined)
    corners = np.repeat(windows[:, :2], [len(part) for part in parts], axis=0)
    if found.masks is not None:
        for row, corner in enumerate(corners.astype(int).tolist()):
            found.masks[row] = found.masks[row].moved(*corner)
    if found.keypoints is not None:
        found.keypoints[..., :2] += corners[:, None]
    return dataclasses.replace(found, boxes=found.boxes + np.tile(corners, 2))


def _complete(found: Detections, own: int, other: int) -> None:
    """Adds to a cut object what another window saw of it."""
    if found.masks is not None:
        found.masks[own] = found.masks[own].joined(found.masks[other])
    if found.keypoints is not None:
        is_surer = found.keypoints[other, :, 2] > found.keypoints[own, :, 2]
        found.keypoints[own, is_surer] = found.keypoints[other, is_surer]


def _spans(length: int, side: int) -> list[Span]:
    """Covers `length` with evenly spaced spans of `side`, each overlapping the next."""
    if length <= side:
        return [(0, length)]
    count = 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)))
    return [
        (s, s + side) for s in np.linspace(0, length - side, count).round().astype(int).tolist()
    ]


def _split_at_seams(spans: list[Span]) -> list[Span]:
    """Cuts overlapping spans back to the middle of each overlap."""
    seams = [(first[1] + second[0]) // 2 for first, second in itertools.pairwise(spans)]
    return list(itertools.pairwise([0, *seams, spans[-1][1]]))


def _clipped(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(boxes, windows[..., [0, 1, 0, 1]]), windows[..., [2, 3, 2, 3]])


def _union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([np.minimum(first, second)[:2], np.maximum(first, second)[2:]])
