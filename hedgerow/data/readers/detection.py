"""Tells which format images with boxes are in, and reads Model Garden's detection tfrecords."""

import dataclasses
import functools
from pathlib import Path

from hedgerow.configs.task import DataConfig
from hedgerow.data import classes
from hedgerow.data.readers import boxes, coco, layout, tfds, tfrecords, voc, yolo
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.records import Dataset, Parts, Record
from hedgerow.errors import UserError


def find(params: DataConfig, annotation_file: str | None = None) -> Parts:
    """`annotation_file` is COCO JSON whose boxes replace those in tfrecords."""
    if parts := tfds.find(params, tfds.read_boxes) or tfrecords.find(
        params.input_path, functools.partial(_read_tfrecords, annotation_file)
    ):
        layout.refuse_unused(params, "image_dir")
        return parts
    if annotation_file:
        raise UserError(
            "task.annotation_file goes with validation tfrecords only. Give COCO JSON as "
            "task.validation_data.input_path."
        )
    path = layout.existing(str(params.input_path))
    image_dir = layout.existing(params.image_dir, "image_dir") if params.image_dir else None
    if parts := yolo.find_with_yaml(path):
        layout.refuse_unused(params, "image_dir")
        return parts
    parts = (
        voc.find(path, image_dir)
        or coco.find(path, image_dir)
        or yolo.find_in_folder(path, image_dir)
    )
    if not parts:
        raise UserError(
            f"{path} is in no format that detection reads. Give COCO JSON, a Pascal VOC folder, "
            "a YOLO dataset YAML or tfrecords."
        )
    return parts


def _read_tfrecords(annotation_file: str | None, source: str, shards: list[Path]) -> Dataset:
    stated, categories = {}, None
    if annotation_file:
        _, by_id, categories = coco.parse(layout.existing(annotation_file, "annotation_file"))
        stated = {str(image_id): annotation for image_id, annotation in by_id.items()}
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
    return dataclasses.replace(dataset, classes=names if usable else None)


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
