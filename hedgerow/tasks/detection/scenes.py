"""Puts a record's objects where its image lies on the input."""

from collections.abc import Sequence

import numpy as np

from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Record, Subset
from hedgerow.inference import images
from hedgerow.inference.geometry import Placement
from hedgerow.inference.patches import Patch
from hedgerow.tasks.detection import boxes
from hedgerow.tasks.detection.head import Scene

HIDDEN, VISIBLE = 1, 2
"""A keypoint's visibility, as COCO has it. With 0 it is not labelled."""
UNPLACED = 0.5
"""That of a labelled point whose position is not to be learnt, as it is cut off or unknown."""

MASK_SAMPLES = (np.arange(28, dtype=np.float32) - 1.5) / 24
"""Where a scene samples each mask, as shares of its box's sides. A predicted box may be too large,
so they reach a little beyond it."""

# A crop that leaves less of a box than this leaves too little to learn it from.
_LEAST_VISIBLE = 0.3


def placed(record: Record, placement: Placement, flips: Sequence[int] | None = None) -> Scene:
    """Moves a record's objects to where `placement` puts its image, and drops those cut off.

    `flips` has, for each keypoint, the one that it becomes in a mirror.
    """
    objects = objects_of(record)
    whole = placement.place_boxes(objects.boxes)
    clipped = whole.clip(0, placement.turned_canvas * 2)
    areas = boxes.shapes(clipped).prod(axis=1), boxes.shapes(whole).prod(axis=1)
    kept = (areas[0] >= _LEAST_VISIBLE * areas[1]) & ~objects.crowd
    scene = Scene(clipped[kept], objects.classes[kept], clipped[~kept])
    if objects.masks is not None:
        patches = [mask.patch() for mask in objects.masks[kept]]
        scene = scene._replace(masks=_sampled(patches, scene.boxes, placement))
    if objects.keypoints is not None:
        scene = scene._replace(keypoints=_moved(objects.keypoints[kept], placement, flips))
    return scene


def shifted(scene: Scene, x: int, y: int) -> Scene:
    shift = np.array([x, y, x, y])
    points = None if scene.keypoints is None else scene.keypoints + np.array([x, y, 0])
    return scene._replace(
        boxes=scene.boxes + shift, ignored=scene.ignored + shift, keypoints=points
    )


def joined(parts: Sequence[Scene]) -> Scene:
    columns = zip(*parts, strict=True)
    return Scene._make(None if each[0] is None else np.concatenate(each) for each in columns)


def learnable(record: Record) -> np.ndarray:
    """Returns the boxes that are not crowds, in the image's own pixels."""
    objects = objects_of(record)
    return objects.boxes[~objects.crowd]


def box_shapes(dataset: Subset, canvas: images.Size) -> np.ndarray:
    """Each box's width and height once its image is fitted to `canvas`."""
    fitted = [Placement.fit(r.size, canvas).place_boxes(learnable(r)) for r in dataset.records]
    return boxes.shapes(np.concatenate(fitted))


def most_objects(dataset: Subset) -> int:
    """Counts the objects in the image that has the most."""
    return max((len(objects_of(record).boxes) for record in dataset.records), default=0)


def _sampled(patches: Sequence[Patch], found: np.ndarray, placement: Placement) -> np.ndarray:
    """Looks up each box's `MASK_SAMPLES` in its original mask, so that none is resized."""
    grid = np.stack(np.meshgrid(MASK_SAMPLES, MASK_SAMPLES), axis=-1)
    points = found[:, None, None, :2] + grid * boxes.shapes(found)[:, None, None]
    masks = _within(points, placement.turned_canvas)
    sources = np.floor(placement.restore_points(points)).astype(int)
    for mask, patch, source in zip(masks, patches, sources, strict=True):
        pixels = source - (patch.left, patch.top)
        mask &= _within(pixels, patch.inside.shape[::-1])
        mask[mask] = patch.inside[pixels[..., 1][mask], pixels[..., 0][mask]]
    return masks


def _moved(keypoints: np.ndarray, placement: Placement, flips: Sequence[int] | None) -> np.ndarray:
    if flips and placement.mirror != placement.upside_down:
        keypoints = keypoints[:, flips]
    points = placement.place_points(keypoints[..., :2])
    is_shown = ((points >= 0) & (points <= placement.turned_canvas)).all(axis=-1)
    # Some tools write a hidden point at 0, 0.
    is_shown &= (keypoints != (0, 0, HIDDEN)).any(axis=-1)
    return np.dstack([points, np.minimum(keypoints[..., 2], np.where(is_shown, VISIBLE, UNPLACED))])


def _within(points: np.ndarray, size: Sequence[int]) -> np.ndarray:
    x, y = points[..., 0], points[..., 1]
    return (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])
