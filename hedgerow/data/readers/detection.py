"""The formats that images with boxes may be in, with Model Garden's detection tfrecords."""

import dataclasses
import functools
from pathlib import Path

from hedgerow.data import classes
from hedgerow.data.readers import (
    box_table,
    boxes,
    coco,
    cvat,
    id_masks,
    labelme,
    layout,
    registry,
    tfds,
    tfrecords,
    voc,
    yolo,
)
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.registry import Reader
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Parts, Record, Subset, UnlabelledError
from hedgerow.errors import UserError

_LABELS = {"boxes": "labels that detection reads", "masks": "outlines", "keypoints": "keypoints"}
_FORMATS = {
    "boxes": "COCO or LabelMe JSON, Pascal VOC or CVAT XML, YOLO text, a CSV of boxes or tfrecords",
    "masks": "COCO or LabelMe JSON, CVAT XML, YOLO text, or a folder with `images` and `masks`",
    "keypoints": "COCO JSON or YOLO text",
}


def refusal(request: Request) -> UserError:
    """The error for a path that no reader knows."""
    path, wants = request.params.input_path, request.wants
    return UserError(f"{path} holds no {_LABELS[wants]}.{request.seen()} Give {_FORMATS[wants]}.")


def with_annotation_file(request: Request, annotation_file: str) -> Parts:
    """Tfrecords whose boxes are replaced by those of a COCO file."""
    if parts := _find_tfrecords(request, annotation_file):
        registry.refuse_unused_keys(request)
        return parts
    raise UserError(
        "task.annotation_file goes with validation tfrecords only. Remove it, and give the "
        "COCO JSON in place of the validation data's path."
    )


def _find_tfrecords(request: Request, annotation_file: str | None = None) -> Parts:
    read = functools.partial(_read_tfrecords, annotation_file)
    parts = tfds.find(request.params, tfds.read_boxes) or tfrecords.find(request, read)
    if parts and request.wants != "boxes":
        raise UnlabelledError(
            f"{request.params.input_path}: only boxes are read from tfrecords, not {request.wants}",
            "Give the COCO JSON and the images that they were made from.",
        )
    return parts


def _read_tfrecords(annotation_file: str | None, source: str, shards: list[Path]) -> Subset:
    stated, categories = {}, None
    if annotation_file:
        content = coco.parse(layout.existing(annotation_file, "annotation_file"))
        stated = {str(image_id): each for image_id, each in content.annotations.items()}
        categories = content.classes
    named: set[tuple[int, str]] = set()

    def label(entry: tfrecords.Entry) -> Record:
        annotation = _annotation(entry)
        texts = [
            classes.clean(t.decode(errors="replace"))
            for t in entry.values("image/object/class/text")
        ]
        named.update(zip((box.class_id for box in annotation.boxes), texts, strict=False))
        if annotation_file:
            image_id = b"".join(entry.values("image/source_id")).decode(errors="replace")
            if image_id not in stated:
                raise UserError(
                    f"{entry.record.name} has the source_id {image_id!r}, which {annotation_file} "
                    "does not list. Give the annotations that the records were made from."
                )
            annotation = stated[image_id]
        return boxes.attach(entry.record, annotation)

    dataset = boxes.cleaned(tfrecords.read(source, shards, "image/encoded", label))
    names = dict(named)
    one_to_one = len(named) == len(names) == len(set(names.values()))
    names = {**(categories or {}), **names}
    used = {number for record in dataset.records for number in record.class_ids()}
    usable = named and one_to_one and used <= names.keys()
    if not usable:
        return dataclasses.replace(dataset, classes=None)
    ids = {name: number for number, name in names.items()}
    return dataclasses.replace(dataset, classes=names, category_ids=ids)


def _annotation(entry: tfrecords.Entry) -> Annotation:
    name = entry.record.name
    corners = [entry.values(f"image/object/bbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
    labels = entry.values("image/object/class/label")
    crowd, difficult, areas = (
        entry.values(f"image/object/{key}") or [0] * len(labels)
        for key in ("is_crowd", "difficult", "area")
    )
    if any(len(values) != len(labels) for values in (*corners, crowd, difficult, areas)):
        raise UserError(f"{name}: the image/object features differ in length. Give each box all.")
    rows = zip(zip(*corners, strict=True), labels, crowd, difficult, areas, strict=True)
    size = (*entry.values("image/width"), *entry.values("image/height"))
    # Relative boxes hold at any size, so the stated one only tells whether the photo was upright.
    sideways = size == entry.record.size[::-1] and entry.record.turn > 4
    return Annotation(name, [Box(*row) for row in rows], size if sideways else None, relative=True)


registry.add_built_in(
    "detection",
    Reader(_find_tfrecords, is_packed=True),
    Reader(id_masks.find_given, ("image_dir", "mask_path")),
    Reader(yolo.find_described),
    Reader(cvat.find, ("image_dir",)),
    Reader(voc.find, ("image_dir",), has_only_boxes=True),
    Reader(coco.find, ("image_dir",)),
    Reader(yolo.find_in_folder, ("image_dir",)),
    Reader(labelme.find, ("image_dir",)),
    Reader(id_masks.find_voc),
    Reader(id_masks.find_folders, ("image_dir", "mask_path")),
    Reader(box_table.find, ("image_dir",), has_only_boxes=True),
)
