"""Writes YOLO's text files and their `data.yaml`, as Ultralytics reads them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.configs import yaml_text
from hedgerow.data.records import WHOLE
from hedgerow.data.writers import image_files, shapes, tracing
from hedgerow.data.writers.schema import Schema, Splits
from hedgerow.data.writers.shapes import Shape
from hedgerow.inference import images

_DESCRIPTION = "data.yaml"
_KEYS = {WHOLE: "train", "train": "train", "validation": "val", "test": "test"}
_CLASS_LISTS = "classes", "labels"


def entries(splits: Iterable[str]) -> list[str]:
    """Names its entries. YOLO finds a label by its image's path, so `images` must hold links."""
    return [_DESCRIPTION, "images", "labels"]


def write(schema: Schema, splits: Splits, home: Path) -> list[str]:
    numbers = {own: number for number, own in enumerate(schema.object_classes)}
    folders, left_out = {}, 0
    for split, records in splits.items():
        inner, stems = "" if split == WHOLE else _KEYS[split], image_files.Stems(_CLASS_LISTS)
        folders[_KEYS[split]] = Path("images", inner).as_posix()
        (labels := home / "labels" / inner).mkdir(parents=True, exist_ok=True)
        for record in records:
            image_files.place(record, home / "images" / inner, stem := stems.of(record))
            lines = []
            for shape in shapes.of_record(record, schema):
                if shape.is_ignored:
                    left_out += 1
                    continue
                for row in _rows(shape, record.size, schema.task):
                    lines.append(f"{numbers[shape.class_id]} {' '.join(map(_text, row))}\n")
            (labels / f"{stem}.txt").write_text("".join(lines))
    shapes.warn_of_left_out(left_out, "YOLO")
    (home / _DESCRIPTION).write_text(yaml_text.dump(folders | _classes(schema)), encoding="utf-8")
    return [_DESCRIPTION]


def _rows(shape: Shape, size: images.Size, task: str) -> list[np.ndarray]:
    """Returns the numbers that follow the class, for each of a shape's lines."""
    if shape.mask:
        return [(ring / size).ravel() for ring in _polygons(shape, size, task)]
    low, high = shape.box.reshape(2, 2) / size
    points = [] if shape.keypoints is None else shape.keypoints / (*size, 1)
    return [np.concatenate([(low + high) / 2, high - low, *points])]


def _polygons(shape: Shape, size: images.Size, task: str) -> list[np.ndarray]:
    drawn = shape.drawn_polygons()
    if len(drawn) == 1 and (drawn[0] >= 0).all() and (drawn[0] <= size).all():
        return drawn
    traced = shape.traced_polygons()
    # An object has one line, however many pieces it lies in.
    return traced if task == "segmentation" or not traced else [tracing.joined(traced)]


def _text(number: float) -> str:
    return np.format_float_positional(number, precision=9, trim="-")


def _classes(schema: Schema) -> dict[str, Any]:
    names = dict(enumerate(schema.object_classes.values()))
    keys: dict[str, Any] = {"names": names}
    if skeleton := schema.skeleton:
        keys["kpt_shape"] = [len(skeleton.names), 3]
        keys["kpt_names"] = {number: list(skeleton.names) for number in names}
        if skeleton.flips:
            keys["flip_idx"] = list(skeleton.flips)
        if skeleton.sigmas:
            keys["kpt_oks_sigmas"] = list(skeleton.sigmas)
    return keys
