"""Writes COCO's JSON: a file for each split."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from hedgerow.data import masks
from hedgerow.data.records import WHOLE, Record
from hedgerow.data.writers import image_files, shapes
from hedgerow.data.writers.schema import IGNORED_CLASS, Prelabel, Schema, Splits
from hedgerow.data.writers.shapes import Shape
from hedgerow.io import outputs

Entry = dict[str, Any]


class Array:
    """Writes a JSON array an entry at a time, since a detector gives a hundred for each image."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self.count = file, 0
        file.write("[")

    def add(self, entry: Entry) -> None:
        self._file.write(f"{',' if self.count else ''}\n{json.dumps(entry)}")
        self.count += 1

    def close(self) -> None:
        self._file.write("\n]")


def entries(splits: Iterable[str]) -> list[str]:
    """Names each split's file, and the folder of its stem, where readers look for its images."""
    return [name for split in splits for name in (_file(split), Path(_file(split)).stem)]


def write(schema: Schema, splits: Splits, home: Path) -> list[str]:
    for split, records in splits.items():
        _write_file(schema, records, home / _file(split))
    return list(map(_file, splits))


def result(shape: Shape, image_id: int | str, category_id: int) -> Entry:
    """Returns a shape as an entry of COCO's results. An annotation has the same keys, and more."""
    corner, sides = shape.box[:2], shape.box[2:] - shape.box[:2]
    entry: Entry = {"image_id": image_id, "category_id": category_id}
    entry["bbox"] = shapes.in_pixels(corner) + shapes.in_pixels(sides)
    if shape.score is not None:
        entry["score"] = shape.score
    if shape.mask:
        # COCO's crowd regions are always run lengths.
        rings = [] if shape.is_ignored else shape.drawn_polygons()
        entry["segmentation"] = [shapes.in_pixels(r.ravel()) for r in rings] or shape.mask.encoded()
    if shape.keypoints is not None:
        points = shapes.in_pixels(shape.keypoints)
        entry["keypoints"] = [value for x, y, flag in points for value in (x, y, int(flag))]
        entry["num_keypoints"] = sum(flag > 0 for _, _, flag in points)
    return entry


def _file(split: str) -> str:
    return outputs.PREDICTED_LABELS if split == WHOLE else f"{split}.json"


def _write_file(schema: Schema, records: Iterable[Record], path: Path) -> None:
    categories, stems, images = _category_ids(schema), image_files.Stems(), list[Entry]()
    ignored_id, is_predicted = max(categories.values(), default=0) + 1, False
    with path.open("w") as file:
        file.write('{"annotations": ')
        annotations = Array(file)
        for number, record in enumerate(records, 1):
            is_predicted = isinstance(record, Prelabel)
            images.append(image := _image(record, number, path, stems))
            for shape in shapes.of_record(record, schema):
                if shape.class_id == masks.IGNORED:
                    category = categories.setdefault(IGNORED_CLASS, ignored_id)
                else:
                    category = categories[schema.names[shape.class_id]]
                own = {"iscrowd": int(shape.is_ignored), "area": round(shape.area, 4)}
                annotations.add(
                    {"id": annotations.count + 1} | own | result(shape, image["id"], category)
                )
        annotations.close()
        rest = {"licenses": [], "categories": _categories(schema, categories), "images": images}
        file.write(f", {json.dumps(rest)[1:-1]}")
    with path.open("r+b") as ending:
        body = ending.read()
        ending.write(outputs.prediction_stamp(body) if is_predicted else b', "info": {}}\n')


def _image(record: Record, number: int, path: Path, stems: image_files.Stems) -> Entry:
    size = {"width": record.size[0], "height": record.size[1]}
    if isinstance(record, Prelabel):
        # Labelling tools match images by such a name, which alone would not lead to the file.
        image_files.link(record, path.with_suffix("") / record.name)
        return {"id": record.image_id, "file_name": record.name, **size}
    name = image_files.path_or_copy(record, path.parent, path.stem, stems.of(record))
    return {"id": number, "file_name": name, **size}


def _category_ids(schema: Schema) -> dict[str, int]:
    names = schema.object_classes.values()
    if all(name in schema.category_ids for name in names):
        return dict(schema.category_ids)
    return {name: number for number, name in enumerate(names, 1)}


def _categories(schema: Schema, ids: Mapping[str, int]) -> list[Entry]:
    points: Entry = {}
    if skeleton := schema.skeleton:
        links = [[first + 1, second + 1] for first, second in skeleton.links]
        points = {"keypoints": skeleton.names, "skeleton": links}
        if skeleton.sigmas:
            points["sigmas"] = skeleton.sigmas
    return [{"id": number, "name": name, **points} for name, number in ids.items()]
