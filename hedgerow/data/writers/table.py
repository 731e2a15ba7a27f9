"""Writes a CSV for each split: a row for each image's labels, or for each box."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hedgerow.data.readers import table
from hedgerow.data.records import WHOLE, Record
from hedgerow.data.writers import image_files, shapes
from hedgerow.data.writers.schema import Schema, Splits
from hedgerow.errors import UserError
from hedgerow.io import spreadsheets

_BOX_COLUMNS = "width", "height", "class", "xmin", "ymin", "xmax", "ymax"
_OTHER_HEADINGS = *table.LABEL_HEADINGS, *table.ROW_NUMBERS


def entries(splits: Iterable[str]) -> list[str]:
    """Names each split's table, and the folder for copies of images that are no local files."""
    return [name for split in splits for name in (_file(split), _copies(split))]


def write(schema: Schema, splits: Splits, home: Path) -> list[str]:
    left_out = 0
    for split, records in splits.items():
        stems, path = image_files.Stems(), home / _file(split)
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(map(spreadsheets.escaped, ["filename", *_columns(schema)]))
            for record in records:
                image = image_files.path_or_copy(record, home, _copies(split), stems.of(record))
                for row in _rows(record, schema):
                    rows.writerow(map(spreadsheets.escaped, [image, *row]))
                left_out += int(record.objects.crowd.sum()) if record.objects else 0
    shapes.warn_of_left_out(left_out, "CSV")
    return list(map(_file, splits))


def _file(split: str) -> str:
    return "labels.csv" if split == WHOLE else f"{split}.csv"


def _copies(split: str) -> str:
    return f"{split}_images" if split != WHOLE else "copies"


def _columns(schema: Schema) -> Iterable[str]:
    if schema.task == "detection":
        return _BOX_COLUMNS
    if not schema.is_multilabel:
        return ["label"]
    # A column for each class, since a name may hold any separator.
    if misread := [name for name in schema.names if table.normalized(name) in _OTHER_HEADINGS]:
        raise UserError(
            f"a column headed {misread[0]!r} would not be read as a class. Give --format=labelme."
        )
    return schema.names


def _rows(record: Record, schema: Schema) -> list[list[Any]]:
    if schema.task == "detection":
        kept = (shape for shape in shapes.of_record(record, schema) if not shape.is_ignored)
        boxes = [[schema.names[each.class_id], *shapes.in_pixels(each.box)] for each in kept]
        # A row with no box lists an image that has no object.
        return [[*record.size, *box] for box in boxes or [[""] * 5]]
    if schema.is_multilabel:
        return [[int(number in record.labels) for number in range(len(schema.names))]]
    return [[schema.names[number] for number in record.class_ids()]]
