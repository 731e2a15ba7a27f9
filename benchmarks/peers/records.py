"""Writes the flowers, CamVid and BCCD as the tfrecords that Model Garden reads."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from hedgerow import loader
from hedgerow.data import tfexample_utils
from hedgerow.data.readers.boxes import objects_of
from hedgerow.tasks import resolving

Features = dict[str, Any]

_CORNERS = [f"image/object/bbox/{name}" for name in ("xmin", "ymin", "xmax", "ymax")]


def write(data: Path, folder: Path) -> None:
    for name, read in (("flowers", _flowers), ("camvid", _camvid), ("bccd", _bccd)):
        examples = list(map(tfexample_utils.make_example, read(data / name)))
        random.Random(0).shuffle(examples)
        tfexample_utils.dump_to_tfrecord(folder / f"{name}.tfrecord", examples)


def _image(path: Path) -> Features:
    with Image.open(path) as image:
        size = {"image/width": [image.width], "image/height": [image.height]}
    return {"image/encoded": [path.read_bytes()], **size}


def _flowers(root: Path) -> Iterator[Features]:
    for label, folder in enumerate(sorted(path for path in root.iterdir() if path.is_dir())):
        for path in sorted(folder.iterdir()):
            yield _image(path) | {"image/class/label": [label]}


def _camvid(root: Path) -> Iterator[Features]:
    for path in sorted((root / "train").iterdir()):
        mask = root / "trainannot" / f"{path.stem}.png"
        yield _image(path) | {"image/segmentation/class/encoded": [mask.read_bytes()]}


def _bccd(root: Path) -> Iterator[Features]:
    config = loader.load("detection")
    config.task.train_data.input_path = str(root)
    task = resolving.as_image_task(resolving.task_of(config))
    for number, record in enumerate(task.dataset(config.task.train_data).records):
        objects = objects_of(record)
        corners = (objects.boxes / (*record.size, *record.size)).T
        yield {
            **_image(Path(record.image.path)),
            **dict(zip(_CORNERS, corners, strict=True)),
            "image/source_id": [str(number).encode()],
            "image/object/class/label": objects.classes + 1,
        }
