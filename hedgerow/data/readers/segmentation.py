"""The formats that images with masks may be in. Outlines are drawn as masks."""

import dataclasses
from pathlib import Path

from hedgerow.data.readers import coco, cvat, labelme, mask_files, registry, tfds, tfrecords, yolo
from hedgerow.data.readers.registry import Reader
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Mask, Parts, Record, Subset
from hedgerow.errors import UserError

_MASK_KEY = "image/segmentation/class/encoded"


def refusal(request: Request) -> UserError:
    """The error for a path that no reader knows."""
    params = request.params
    by_key = "" if params.mask_path else "their folder as mask_path, or "
    return UserError(
        f"no masks were found for {params.input_path}.{request.seen()} Give {by_key}a folder with "
        "`images` and `masks`, a list of pairs, the Pascal VOC layout, tfrecords, or polygons from "
        "COCO, YOLO, LabelMe or CVAT."
    )


def _find_tfrecords(request: Request) -> Parts:
    return tfds.find(request.params, tfds.read_cityscapes) or tfrecords.find(
        request, _read_tfrecords
    )


def _read_tfrecords(source: str, shards: list[Path]) -> Subset:
    def label(entry: tfrecords.Entry) -> Record:
        mask = Mask(f"the mask of {entry.record.name}", entry.embedded(_MASK_KEY))
        return dataclasses.replace(entry.record, mask=mask)

    return tfrecords.read(source, shards, "image/encoded", label)


registry.add_built_in(
    "segmentation",
    Reader(_find_tfrecords, is_packed=True),
    Reader(mask_files.find_voc, ("mask_path",)),
    Reader(mask_files.find_lists, ("image_dir", "mask_path")),
    Reader(mask_files.find_folders, ("mask_path",)),
    Reader(yolo.find_described, draws_outlines=True),
    Reader(cvat.find, ("image_dir",), draws_outlines=True),
    Reader(coco.find, ("image_dir",), draws_outlines=True),
    Reader(labelme.find, ("image_dir",), draws_outlines=True),
    Reader(yolo.find_in_folder, ("image_dir",), draws_outlines=True),
)
