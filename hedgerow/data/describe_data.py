"""Counts, checks and draws a data set. It needs no model, and loads no TensorFlow."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from hedgerow import loader
from hedgerow.configs import kinds, overrides
from hedgerow.configs.values import make_paths_absolute
from hedgerow.data import intensity, thumbnails, which_task
from hedgerow.data.dataset import DataSet
from hedgerow.data.labels import MaskLabels
from hedgerow.data.members import SPLITS, TRAIN
from hedgerow.data.order import Order
from hedgerow.data.records import Record, Subset, in_parallel, typical_size
from hedgerow.data.writers import conversion, registry
from hedgerow.errors import UserError, some
from hedgerow.inference import drawing, fonts, images
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections
from hedgerow.inference.thresholds import Thresholds
from hedgerow.io import files, outputs

SAMPLES = 16
ANY_UNREADABLE = {"max_unreadable_fraction": 0.999}
"""Keys under which damaged images are listed, and not refused."""
_SIDE = 320
_VISIBLE = 2


def describe_path(
    paths: Sequence[str],
    task: str | None,
    params_overrides: Sequence[str],
    output: Path,
    label_format: str | None = None,
) -> dict[str, Any]:
    """Tells the task, and divides the data as `auto` would. Draws some images with their labels."""
    check_output(output, label_format)
    reading = which_task.choose(paths, task, overrides.keys_in(params_overrides))
    if label_format:
        registry.check(label_format, reading.task)
    keys = json.dumps({"task": {"train_data.input_path": which_task.as_key(paths)}})
    config = loader.load(
        kinds.get(reading.task).starter, params_overrides=[keys, *params_overrides]
    )
    make_paths_absolute(config)
    data = DataSet(config.task.override(ANY_UNREADABLE))
    data.given.take_over(reading)
    data.settle()
    data.review()
    report, subset = describe(data), data.every()["training"]
    order = Order(len(subset.records), seed=0)
    shown = [subset.records[order[n]] for n in range(len(subset.records))]
    shown = [record for record in shown if record.name not in subset.unreadable][:SAMPLES]
    return write(report, data, _drawn(data, subset, shown), output, label_format)


def check_output(output: Path, label_format: str | None) -> None:
    """Refuses an output folder in which a file of the user's or of a run's would be replaced."""
    present = [name for name in (outputs.SPLIT, outputs.SAMPLES) if (output / name).exists()]
    if len(present) == 1:
        raise UserError(f"{output} has another {present[0]}. Move it, or give another --output.")
    if label_format:
        conversion.folder_for(label_format, output).check()


def describe(data: DataSet) -> dict[str, Any]:
    """Counts the images by split, class and group, and lists the problems found."""
    splits, stored = {}, data.split_file()
    for name in SPLITS:
        if subset := data.get(data.given.params(name)):
            if not all(member.image_hash for member in data.members(name)):
                _find_damage(subset)
            splits[name] = {
                "examples": len(subset.records),
                "groups": len({entry.group for entry in stored.of(name)}),
                "typical_size": np.rint(typical_size(subset)).astype(int).tolist(),
                **data.statistics(subset),
                "unreadable": dict(subset.unreadable),
            }
    sources = [part.subset.source for part in data.given.parts(TRAIN)]
    found = {"task": data.config.task_name, "sources": sources, **stored.summary()}
    return {**found, "splits": splits, "problems": _problems(splits)}


def write(
    report: dict[str, Any],
    data: DataSet,
    samples: Sequence[Image.Image],
    output: Path,
    label_format: str | None,
) -> dict[str, Any]:
    """Stores the `samples`, the split and any labels, and returns `report` with their paths."""
    if label_format:
        written = conversion.convert(data, label_format, output)
        report = report | {"label_files": list(map(str, written))}
    with files.replacing(output / outputs.SAMPLES) as draft:
        drawing.sheet(samples).save(draft, compress_level=1)
    data.split_file().write(output)
    return report | {"sheet": str(output / outputs.SAMPLES), "split": str(output / outputs.SPLIT)}


def _find_damage(subset: Subset) -> None:
    damaged = thumbnails.decode(subset.records, intensity.range_of(subset.records))[1]
    subset.unreadable |= {record.name: why for record, why in damaged.items()}


def _problems(splits: dict[str, Any]) -> list[str]:
    problems = []
    for split, figures in splits.items():
        problems += [
            f"{name} cannot be read: {why}." for name, why in figures["unreadable"].items()
        ]
        if absent := [name for name, count in figures["classes"].items() if not count]:
            problems.append(f"The {split} data has no example of {some(absent)}.")
    return problems


def _drawn(data: DataSet, subset: Subset, records: Sequence[Record]) -> list[Image.Image]:
    """Draws some `records` of a split with their labels, as squares of one size."""
    pixel_range, names = intensity.range_of(subset.records), data.class_names

    def draw(record: Record) -> Image.Image:
        image = ImageOps.contain(images.load(record.image, 3, _SIDE, pixel_range), (_SIDE, _SIDE))
        if isinstance(data.labels, MaskLabels):
            ids = _resized(data.labels.class_ids(record, names), image.size)
            picture = drawing.with_mask(image, ids, names)
        elif record.objects is not None:
            objects = _objects(image, record, subset, names)
            picture = objects.draw_all()
        else:
            labels = (fonts.legible(names[n], n) for n in record.class_ids())
            picture = drawing.with_caption(image, ", ".join(labels))
        return ImageOps.pad(picture, (_SIDE, _SIDE), color="white")

    return in_parallel(draw, records)


def _objects(image: Image.Image, record: Record, subset: Subset, names: list[str]) -> Detections:
    """Scales the record's objects to `image`, which is its picture at another size."""
    objects, scale = record.objects, np.divide(image.size, record.size)
    assert objects is not None
    masks = None
    if objects.masks is not None:
        masks = np.empty(len(objects.masks), object)
        for row, mask in enumerate(objects.masks):
            inside, x, y = mask.patch()
            size = np.maximum(1, np.rint(scale * inside.shape[::-1])).astype(int).tolist()
            small = _resized(inside, size) > 0 if inside.size else inside
            masks[row] = Patch(small, *(scale * (x, y)).astype(int).tolist()).clipped(image.size)
    return Detections(
        image,
        names,
        boxes=objects.boxes * np.tile(scale, 2),
        scores=np.ones(len(objects.boxes)),
        classes=objects.classes,
        thresholds=Thresholds(0.0),
        masks=masks,
        keypoints=None if objects.keypoints is None else objects.keypoints * (*scale, 1 / _VISIBLE),
        keypoint_names=subset.skeleton.names if subset.skeleton else (),
        skeleton=subset.skeleton.links if subset.skeleton else (),
    )


def _resized(values: np.ndarray, size: Sequence[int]) -> np.ndarray:
    picture = Image.fromarray(values.astype(np.int32))
    return np.asarray(picture.resize((size[0], size[1]), Image.Resampling.NEAREST))
