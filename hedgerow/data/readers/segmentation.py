"""The formats that images with masks may be in. Outlines are drawn as masks."""

import dataclasses
from pathlib import Path

from hedgerow.configs.segmentation import SegmentationData
from hedgerow.data.readers import coco, cvat, labelme, mask_files, registry, tfds, tfrecords, yolo
from hedgerow.data.readers.registry import Reader
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Dataset, Mask, Parts, Record
from hedgerow.errors import UserError

_MASK_KEY = "image/segmentation/class/encoded"


def find(params: SegmentationData) -> Parts:
    request = Request("segmentation", params)
    if parts := registry.find(request):
        return parts
    by_key = "" if params.mask_path else "their folder as mask_path, or "
    raise UserError(
        f"no masks were found for {params.input_path}.{request.seen()} Give {by_key}a folder with "
        "`images` and `masks`, a list of pairs, the Pascal VOC layout, tfrecords, or polygons from "
        "COCO, YOLO, LabelMe or CVAT."
    )


def _find_tfrecords(request: Request) -> Parts:
    return tfds.find(request.params, tfds.read_cityscapes) or tfrecords.find(
        request, _read_tfrecords
    )


def _read_tfrecords(source: str, shards: list[Path]) -> Dataset:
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
    Reader(yolo.find_described),
    Reader(cvat.find, ("image_dir",)),
    Reader(coco.find, ("image_dir",)),
    Reader(labelme.find, ("image_dir",)),
    Reader(yolo.find_in_folder, ("image_dir",)),
)
