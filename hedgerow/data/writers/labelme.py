"""Writes LabelMe's JSON files, one for each image."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.data.records import WHOLE, Record
from hedgerow.data.writers import image_files, shapes
from hedgerow.data.writers.schema import IGNORED_CLASS, Schema, Splits
from hedgerow.data.writers.shapes import Shape

_VERSION = "5.5.0"
_HIDDEN = 1

Entry = dict[str, Any]


def entries(splits: Iterable[str]) -> list[str]:
    """Names each split's folder. LabelMe goes through a folder's images, so it must hold links."""
    return list(map(_folder, splits))


def write(schema: Schema, splits: Splits, home: Path) -> list[str]:
    for split, records in splits.items():
        folder, stems = home / _folder(split), image_files.Stems()
        for record in records:
            image = image_files.place(record, folder, stem := stems.of(record))
            (folder / f"{stem}.json").write_text(json.dumps(_file(record, schema, image)) + "\n")
    return entries(splits)


def _folder(split: str) -> str:
    return "labelme" if split == WHOLE else split


def _file(record: Record, schema: Schema, image: str) -> Entry:
    flags, drawn = {}, list[Entry]()
    if schema.task == "classification":
        own = set(record.class_ids())
        flags = {name: number in own for number, name in enumerate(schema.names)}
    else:
        for group, shape in enumerate(shapes.of_record(record, schema)):
            drawn += _drawn(shape, schema, group)
    return {
        "version": _VERSION,
        "flags": flags,
        "shapes": drawn,
        "imagePath": image,
        "imageData": None,
        "imageHeight": record.size[1],
        "imageWidth": record.size[0],
    }


def _drawn(shape: Shape, schema: Schema, group: int) -> Iterator[Entry]:
    """Yields LabelMe's shapes for one of ours. A `group_id` joins those of one object."""
    label = IGNORED_CLASS if shape.is_ignored else schema.names[shape.class_id]
    if shape.mask:
        rings = shape.drawn_polygons() or shape.traced_polygons()
        is_in_pieces = len(rings) > 1 and schema.task != "segmentation"
        yield from (_shape(label, "polygon", r, group if is_in_pieces else None) for r in rings)
    elif shape.keypoints is None or shape.is_ignored:
        yield _shape(label, "rectangle", shape.box.reshape(2, 2), None)
    else:
        assert schema.skeleton is not None
        yield _shape(label, "rectangle", shape.box.reshape(2, 2), group)
        for name, point in zip(schema.skeleton.names, shape.keypoints, strict=True):
            if point[2]:
                flags = {"occluded": bool(point[2] == _HIDDEN)}
                yield _shape(name, "point", point[None, :2], group) | {"flags": flags}


def _shape(label: str, kind: str, points: np.ndarray, group: int | None) -> Entry:
    return {
        "label": label,
        "points": shapes.in_pixels(points),
        "group_id": group,
        "description": "",
        "shape_type": kind,
        "flags": {},
    }
