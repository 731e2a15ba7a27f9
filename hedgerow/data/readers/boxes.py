"""Turns what an annotation says into a record's objects, in the upright image's pixels."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.data.readers import outlines
from hedgerow.data.records import Objects, Outline, Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)

MAX_BOXES = 10_000
MAX_RELATIVE = 1.5
"""The largest relative coordinate, since a box may stick out. A larger number is in pixels."""
# Less than this is rounding, and draws no warning.
_SLACK_PIXELS = 0.01
_NOTHING = outlines.rectangle((0, 0, 0, 0))


class Box(NamedTuple):
    """One object as an annotation file gives it."""

    corners: Sequence[float]
    """x0, y0, x1, y1."""
    class_id: int
    crowd: bool = False
    difficult: bool = False
    area: float | None = None
    outline: Outline | None = None
    is_rotated: bool = False
    """Whether `corners` enclose a box that was drawn at an angle."""
    keypoints: np.ndarray | None = None
    """`[points, 3]`: x and y in the units of `corners`, and COCO's visibility."""
    place: str = ""
    """Where the object stands in its file, if the annotation's place does not tell."""
    has_more: bool = False
    """Whether its file gives it an outline or keypoints that were not asked for."""
    span: Sequence[float] | None = None
    """The box around its outline, if the file gives `corners` apart from that."""
    group: str | None = None
    """Boxes of one class that share this are the pieces of one object."""

    def rotated(self, degrees: float) -> "Box":
        """Returns the upright box that encloses this one, turned clockwise about its centre."""
        if not degrees:
            return self
        corners = outlines.rectangle(self.corners, degrees).corners()
        return self._replace(corners=corners, is_rotated=degrees % 180 != 0)


@dataclasses.dataclass(frozen=True)
class Annotation:
    """One image's boxes, and where they were read."""

    place: str
    boxes: list[Box]
    size: tuple[int | None, int | None] = (None, None)
    """The image's width and height, as the annotation states them. 0 or None if it does not."""
    relative: bool = False
    """Whether the corners are shares of the image's sides."""
    is_layered: bool = False
    """Whether each object lies on top of those before it."""
    has_file: bool = True
    """False for an image that is taken to be empty because it has no label file."""


def check_count(count: int, place: object) -> None:
    if count > MAX_BOXES:
        raise UserError(f"{place} is over the limit of {MAX_BOXES:,} boxes. Tile the image.")


def grouped(shapes: Iterable[Box]) -> list[Box]:
    """Joins the shapes that share a class and a group into one object."""
    groups: dict[object, list[Box]] = {}
    for number, box in enumerate(shapes):
        key = number if box.group is None else (box.class_id, box.group)
        groups.setdefault(key, []).append(box)
    return [pieces[0] if len(pieces) == 1 else _joined(pieces) for pieces in groups.values()]


def _joined(pieces: list[Box]) -> Box:
    parts = tuple(box.outline for box in pieces if box.outline)
    corners = outlines.enclosing([box.corners for box in pieces])
    points = next((box.keypoints for box in pieces if box.keypoints is not None), None)
    outline = outlines.Pieces(parts) if parts else None
    return pieces[-1]._replace(corners=corners, outline=outline, keypoints=points)


def without(objects: Sequence[Box], hole: Box, size: images.Size) -> Iterator[Box]:
    """Yields the objects without the pixels of `hole`, and leaves out any that it covers."""
    cut = hole.outline or outlines.of_box(hole.corners, relative=False)
    every = [cut, *(box.outline for box in objects if box.outline)]
    outlines.check_lengths(every, size, hole.place)
    for outline in every:
        check_outline(outline, size, hole.place)
    removed = cut.patch(size)
    for box in objects:
        inside, left, top = (box.outline or _NOTHING).patch(size)
        rest = inside & ~removed.moved(-left, -top).whole(inside.shape[::-1])
        if np.array_equal(rest, inside):
            yield box
        elif rest.any():
            outline = outlines.from_patch(rest, (left, top))
            yield box._replace(corners=outline.corners(), outline=outline, area=float(rest.sum()))


def check_outline(outline: Outline, size: images.Size, place: str) -> None:
    try:
        outline.check(size)
    except ValueError as error:
        raise UserError(f"{place}: {error}. Mend it.") from None


def frame(record: Record, annotation: Annotation) -> images.Size:
    """Returns the size that the objects were drawn at: the upright image's, or the stored one's."""
    check_count(len(annotation.boxes), annotation.place)
    width, height = annotation.size
    size = (width, height) if width and height else record.size
    if size not in (record.size, images.turned(record.size, record.turn)):
        raise UserError(
            f"{annotation.place} is for an image of {size[0]}x{size[1]}, but {record.name} is "
            f"{record.size[0]}x{record.size[1]}. Mend the size, and the boxes if they went by it."
        )
    return size


def attach(record: Record, annotation: Annotation) -> Record:
    """Returns `record` with the annotation's boxes, in the upright image's pixels."""
    boxes, size = annotation.boxes, frame(record, annotation)
    corners = np.array([box.corners for box in boxes], float).reshape(-1, 4)
    if not np.isfinite(corners).all():
        raise UserError(f"{annotation.place} has a box that is not four finite numbers. Mend it.")
    corners *= np.tile(size, 2) if annotation.relative else 1
    if size != record.size:
        corners = _turned_upright(corners, size, record.turn)
    objects = Objects(
        boxes=corners,
        classes=np.array([box.class_id for box in boxes], np.int64),
        crowd=np.array([box.crowd for box in boxes], bool),
        difficult=np.array([box.difficult for box in boxes], bool),
        areas=np.array([box.area or np.nan for box in boxes], float),
        places=np.array([box.place or annotation.place for box in boxes], object),
    )
    return dataclasses.replace(record, objects=objects, label_place=annotation.place)


def cleaned(dataset: Subset) -> Subset:
    """Clips boxes to their images and drops the empty ones, with one warning for both."""
    tidy, clipped, dropped, total = [], [], [], 0
    for record in dataset.records:
        objects = objects_of(record)
        inside = objects.boxes.clip(0, np.tile(record.size, 2))
        sides = inside[:, 2:] - inside[:, :2]
        kept = (sides > 0).all(axis=1)
        moved = (np.abs(inside - objects.boxes) > _SLACK_PIXELS).any(axis=1)
        clipped += [record.name] * int((moved & kept).sum())
        dropped += [record.name] * int((~kept).sum())
        total += len(kept)
        areas = np.where(np.isnan(objects.areas), sides.prod(axis=1), objects.areas)
        objects = dataclasses.replace(objects, boxes=inside, areas=areas).take(kept)
        tidy.append(dataclasses.replace(record, objects=objects))
    if len(dropped) > max(total / 2, 5):
        raise UserError(
            f"{dataset.source}: {len(dropped)} of {total} boxes are empty or outside their images, "
            f"as in {dropped[0]}. Check the units and the order of their four numbers."
        )
    done = [f"clipped {len(clipped)} box(es) to their image"] if clipped else []
    if dropped:
        done.append(f"dropped {len(dropped)} empty box(es)")
    if done:
        names = some(dict.fromkeys(dropped + clipped), 3)
        logger.warning("%s: %s, in the labels of %s.", dataset.source, " and ".join(done), names)
    return dataclasses.replace(dataset, records=tidy)


def objects_of(record: Record) -> Objects:
    assert record.objects is not None
    return record.objects


def _turned_upright(corners: np.ndarray, stored: images.Size, turn: int) -> np.ndarray:
    """Turns boxes that were drawn on a sideways photo (EXIF orientations 5 to 8) upright."""
    x0, y0, x1, y1 = corners.T
    if turn in (6, 7):
        y0, y1 = stored[1] - y1, stored[1] - y0
    if turn in (7, 8):
        x0, x1 = stored[0] - x1, stored[0] - x0
    return np.stack([y0, x0, y1, x1], axis=1)
