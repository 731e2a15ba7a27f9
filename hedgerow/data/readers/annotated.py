"""Builds a `Subset` from images and their annotations, for detection or for segmentation."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from hedgerow.data import classes, guesses, masks, records
from hedgerow.data.readers import boxes, instances, outlines
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Mask, Naming, Parts, Record, Skeleton, Subset, UnlabelledError
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)

Entry = tuple[Path, Annotation]
"""An image, and what is said of it."""

IGNORED = "__ignore__"
SPECIAL_LABELS = (IGNORED, "_background_", "__background__")
"""LabelMe's labels for what is not to be learnt, and for a hole in the shapes below."""

_BACKGROUND = "background"


def parts(
    request: Request,
    entries: Iterable[tuple[str, Path, Annotation]],
    names: classes.Collector,
    skeleton: Skeleton | None = None,
) -> Parts:
    """Groups `(split, image, annotation)` entries by split, for formats that name their classes.

    All splits are numbered at once, since a rare class may be missing from the training
    images.
    """
    splits: dict[str, list[Entry]] = {}
    for split, image, annotation in entries:
        splits.setdefault(split, []).append((image, annotation))
    final = names.final_ids()

    def renumbered(annotation: Annotation) -> Annotation:
        objects = [box._replace(class_id=final[box.class_id]) for box in annotation.boxes]
        return dataclasses.replace(annotation, boxes=objects)

    def read(split: str) -> Subset:
        members = [(image, renumbered(annotation)) for image, annotation in splits[split]]
        source = request.source(split)
        found = dataset(request, source, members, names.classes(), names.naming, skeleton)
        return dataclasses.replace(found, category_ids=None)

    return {split: functools.partial(read, split) for split in splits}


def dataset(
    request: Request,
    source: str,
    entries: Sequence[Entry],
    names: dict[int, str] | None,
    naming: Naming | None = None,
    skeleton: Skeleton | None = None,
) -> Subset:
    """Builds one split, with the boxes, masks or keypoints that the request asks for."""
    by_file: dict[str, Annotation] = {}
    for image, annotation in entries:
        if (other := by_file.setdefault(str(image), annotation)) is not annotation:
            raise UserError(
                f"{other.place} and {annotation.place} both describe {image}. Join them, or "
                "remove one."
            )
    found = records.probed(source, [Record(file, images.File(file)) for file in by_file], names)
    found.naming = naming or Naming()
    found.category_ids = {name: number for number, name in names.items()} if names else None
    annotations = [by_file[record.name] for record in found.records]
    _refuse_normalised(source, annotations)
    every = (box for each in annotations for box in each.boxes)
    found.has_only_boxes = not any(
        b.outline or b.keypoints is not None or b.has_more for b in every
    )
    found.empty_images = {file: each.has_file for file, each in by_file.items() if not each.boxes}
    if request.wants_outlines:
        for record, each in zip(found.records, annotations, strict=True):
            outlines.check_lengths((box.outline for box in each.boxes), record.size, each.place)
    if request.task == "segmentation":
        return _with_class_masks(found, annotations)
    turned = [a.place for a in annotations for box in a.boxes if box.is_rotated]
    if turned and request.wants != "masks":
        logger.warning(
            "%s: %d rotated box(es) are read as the upright box that encloses each, in %s.",
            source,
            len(turned),
            some(dict.fromkeys(turned), 3),
        )
    pairs = zip(found.records, annotations, strict=True)
    sideways = [each.place for record, each in pairs if boxes.frame(record, each) != record.size]
    request.guesses.extend(guesses.about_turned_photos(found.records, sideways))
    if names and not found.naming.has_ids:
        found.classes = {n: name for n, name in names.items() if name not in SPECIAL_LABELS}
    as_objects = functools.partial(_as_objects, labels=names or {}, known=found.classes or {})
    annotations = list(map(as_objects, annotations, found.records))
    found.records = list(map(boxes.attach, found.records, annotations))
    if request.wants == "masks":
        found = instances.with_masks(found, annotations)
    elif request.wants == "keypoints":
        found = instances.with_keypoints(found, annotations, skeleton)
    return boxes.cleaned(found)


def _as_objects(
    annotation: Annotation, record: Record, labels: Mapping[int, str], known: Mapping[int, str]
) -> Annotation:
    """Applies the special labels, which are no `known` classes, and joins pieces."""
    objects: list[Box] = []
    for box in annotation.boxes:
        if box.class_id in known or box.class_id not in labels:
            objects.append(box)
        elif labels[box.class_id] != IGNORED:
            objects = list(boxes.without(objects, box, boxes.frame(record, annotation)))
        elif known:
            # A crowd region needs a class, though none is learnt from it.
            own = (each.class_id for each in annotation.boxes if each.class_id in known)
            objects.append(box._replace(class_id=next(own, min(known)), crowd=True, group=None))
    return dataclasses.replace(annotation, boxes=boxes.grouped(objects))


def _refuse_normalised(source: str, annotations: Sequence[Annotation]) -> None:
    in_pixels = [box for each in annotations if not each.relative for box in each.boxes]
    if in_pixels and all(max(box.corners) <= boxes.MAX_RELATIVE for box in in_pixels):
        raise UserError(
            f"{source}: every box lies within one pixel, so the numbers look like shares of the "
            "image's sides (normalised). Multiply them by the width and the height."
        )


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class _DrawnMask:
    """A mask that is drawn when it is opened: 0 outside every object, else its class's value."""

    annotation: Annotation
    size: images.Size
    value_of: Mapping[int, int]

    def open(self) -> Image.Image:
        values = np.zeros(self.size[::-1], np.int32)
        objects = self.annotation.boxes
        for box in objects if self.annotation.is_layered else sorted(objects, key=_drawing_order):
            outline = box.outline or outlines.of_box(box.corners, self.annotation.relative)
            outline.check(self.size)
            patch = outline.patch(self.size)
            value = masks.IGNORED if box.outline is None else self.value_of[box.class_id]
            values[patch.window][patch.inside] = value
        return Image.fromarray(values)


def _drawing_order(box: Box) -> tuple[bool, float]:
    """Sorts boxes with no outline first, then large objects, so that small ones end up on top."""
    x0, y0, x1, y1 = box.corners
    return box.outline is not None, -(x1 - x0) * (y1 - y0)


def _with_class_masks(found: Subset, annotations: Sequence[Annotation]) -> Subset:
    """Gives each record a segmentation mask that is drawn from its objects' outlines."""
    objects = [(each.place, box) for each in annotations for box in each.boxes]
    bare = [place for place, box in objects if box.outline is None]
    if len(bare) == len(objects) and found.records:
        raise UnlabelledError(
            f"{found.source} has {'only boxes, and ' if bare else ''}no outline to draw masks from",
            "Export polygons or masks, or train a detector.",
        )
    if bare:
        logger.warning(
            "%s: %d object(s) have a box and no outline, so the pixels there are ignored, in %s.",
            found.source,
            len(bare),
            some(dict.fromkeys(bare), 3),
        )
    names = found.classes
    if names is None:
        count = 1 + max((box.class_id for _, box in objects), default=0)
        classes.check_count(count, found.source)
        names = {number: str(number) for number in range(count)}
    value_of = {number: value for value, number in enumerate(sorted(names), 1)}
    own = (name for name in names.values() if name.strip("_").casefold() == _BACKGROUND)
    found.classes = {0: next(own, _BACKGROUND)} | {value: names[n] for n, value in value_of.items()}
    found.naming = dataclasses.replace(found.naming, has_ids=False)
    found.records = [
        dataclasses.replace(
            record, mask=Mask(each.place, _DrawnMask(each, boxes.frame(record, each), value_of))
        )
        for record, each in zip(found.records, annotations, strict=True)
    ]
    return found
