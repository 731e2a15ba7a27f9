"""Writes small data sets, and reads them as a run would."""

import functools
import json
import os
import zlib

import numpy as np

from hedgerow import loader
from hedgerow.tasks import resolving
from tests import toy

SIZE = 32, 24
BOX = [8, 6, 24, 18]
YOLO_BOX = "0.5 0.5 0.5 0.5"


def write(root, files):
    """`files` maps names to text, bytes, arrays, JSON values, or None for an image of its own."""
    if isinstance(files, str):
        files = dict.fromkeys(files.split())
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            random = np.random.default_rng(zlib.crc32(os.fsencode(name)))
            toy.save(path, random.integers(256, size=SIZE[::-1], dtype=np.uint8), format="PNG")
        elif isinstance(content, dict | list):
            path.write_text(json.dumps(content))
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            toy.save(path, content)
    return root


class Read:
    """The classes, and each split's labels by the images' paths within `root`."""

    def __init__(self, task, root, path="", *overrides, fraction=0):
        keys = {"train_data": {"input_path": str(root / path)}, "validation_fraction": fraction}
        given = json.dumps({"task": keys | {"init_checkpoint": None}})
        self.config, self.task = resolving.resolve_with_task(
            loader.load(task, [], [given, *overrides])
        )
        self.names = self.config.task.class_names
        self._root = root

    train = functools.cached_property(lambda self: self._labels("train"))
    validation = functools.cached_property(lambda self: self._labels("validation"))
    test = functools.cached_property(lambda self: self._labels("test"))

    @property
    def files(self):
        return [" ".join(split) for split in (self.train, self.validation, self.test)]

    def records(self, split):
        dataset = self.task.data.get(getattr(self.config.task, f"{split}_data"))
        return dataset.records if dataset else []

    def _labels(self, split):
        return {os.path.relpath(r.name, self._root): self._label(r) for r in self.records(split)}

    def _label(self, record):
        names = [self.names[number] for number in record.class_ids()]
        if record.mask:
            return np.array([*self.names, "-"])[self.task.true_mask(record)]
        if objects := record.objects:
            columns = [names, objects.boxes.round(2).tolist()]
            if objects.masks is not None:
                columns.append([mask.patch().whole(record.size) for mask in objects.masks])
            if objects.keypoints is not None:
                columns.append(objects.keypoints.round(2).tolist())
            return list(zip(*columns, strict=True))
        return names if record.label is None else names[0]


def coco(*files, categories=("cat",), **keys):
    """With one object in each image, of the last category."""
    x0, y0, x1, y1 = BOX
    item = {"category_id": len(categories) - 1, "bbox": [x0, y0, x1 - x0, y1 - y0], **keys}
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(files)],
        "annotations": [{"image_id": n, **item} for n in range(len(files))],
        "categories": [
            {"id": n, **(each if isinstance(each, dict) else {"name": each})}
            for n, each in enumerate(categories)
        ],
    }


def voc(name="cat", file="", box=BOX, more=""):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
    item = f"<object><name>{name}</name><bndbox>{corners}</bndbox>{more}</object>"
    return f"<annotation><filename>{file}</filename>{item}</annotation>"


def labelme(file, *shapes):
    keys = "label", "shape_type", "points", "group_id", "mask"
    return {"imagePath": file, "shapes": [dict(zip(keys, each, strict=False)) for each in shapes]}


def cvat(shapes, file="a.png"):
    return (
        f'<annotations><image name="{file}" width="32" height="24">{shapes}</image></annotations>'
    )


def warned(caplog):
    """What the readers have warned of."""
    names = "hedgerow.data", "hedgerow.tasks.segmentation"
    records = (r for r in caplog.records if r.name.startswith(names) and r.levelname == "WARNING")
    return "\n".join(record.getMessage() for record in records)
