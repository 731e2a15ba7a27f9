"""Data sets that TensorFlow Datasets has prepared on disk. Nothing is ever downloaded."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from hedgerow.configs.task import DataConfig
from hedgerow.data.readers import boxes, tfrecords
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.split_names import split_name
from hedgerow.data.records import Mask, Parts, Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.inference import images
from hedgerow.io import storage

_INFO = "dataset_info.json"
_SHARD = re.compile(r".*-(\w+)\.tfrecord-\d+-of-\d+")


def find(params: DataConfig, read: Callable[[str, list[Path]], Subset]) -> Parts:
    """The splits of the newest version of `tfds_name`, if that is set."""
    if not params.tfds_name:
        return {}
    root = storage.locate(str(params.input_path))
    found = [info.parent for depth in range(3) for info in root.glob("*/" * depth + _INFO)]
    versions = [path for path in found if re.fullmatch(r"[\d.]+", path.name)]
    if len(variants := {path.parent.name for path in versions}) != 1:
        what = f"holds the variants {some(sorted(variants))}" if variants else "is not prepared"
        raise UserError(
            f"{params.tfds_name} {what} in {root}. Prepare it with `tfds build`, and name it in "
            "full as tfds_name, with its folder as tfds_data_dir."
        )
    newest = max(versions, key=lambda path: list(map(int, path.name.split("."))))
    shards: dict[str, list[Path]] = {}
    for path in Tree().files(newest):
        if match := _SHARD.fullmatch(path.name):
            shards.setdefault(split_name(match[1]) or match[1], []).append(path)
    if not shards:
        raise UserError(f"{newest} has no tfrecords. Prepare it with --file_format=tfrecord.")
    if (split_name(params.split) or params.split) not in shards:
        raise UserError(
            f"{newest} has the splits {some(shards)}, and no {params.split}. Give one of them, "
            "whole, as tfds_split."
        )
    # A `test` split seldom has labels, so it is read only if it is asked for.
    wanted = shards.keys() & {split_name(params.split) or params.split, "validation"}
    return {split: functools.partial(read, str(newest), shards[split]) for split in wanted}


def read_boxes(source: str, shards: list[Path]) -> Subset:
    def label(entry: tfrecords.Entry) -> Record:
        entry.require("objects/label")
        corners = np.reshape(entry.values("objects/bbox"), (-1, 4))[:, [1, 0, 3, 2]].tolist()
        labels = entry.values("objects/label")
        crowd, difficult, areas = (
            entry.values(f"objects/{key}") or [0] * len(labels)
            for key in ("is_crowd", "is_difficult", "area")
        )
        found = [Box(*row) for row in zip(corners, labels, crowd, difficult, areas, strict=True)]
        return boxes.attach(entry.record, Annotation(entry.record.name, found, None, relative=True))

    return boxes.cleaned(tfrecords.read(source, shards, "image", label))


def read_cityscapes(source: str, shards: list[Path]) -> Subset:
    def label(entry: tfrecords.Entry) -> Record:
        stored = _TrainingIds(entry.embedded("segmentation_label"))
        return dataclasses.replace(
            entry.record, mask=Mask(f"the mask of {entry.record.name}", stored)
        )

    return tfrecords.read(source, shards, "image_left", label)


@dataclasses.dataclass(frozen=True, slots=True)
class _TrainingIds:
    """A Cityscapes mask in the 19 classes that are trained on."""

    source: images.Source

    def open(self) -> Image.Image:
        with self.source.open() as image:
            return Image.fromarray(_cityscapes_table()[np.asarray(image)])


@functools.cache
def _cityscapes_table() -> np.ndarray:
    from official.vision.dataloaders.tfds_segmentation_decoders import CityScapesDecorder

    known = CityScapesDecorder()._label_map
    return np.array([known.get(value, 255) for value in range(256)], np.uint8)
