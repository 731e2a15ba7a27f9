"""The formats that labelled images may be in."""

import dataclasses
import functools
from pathlib import Path

from hedgerow.configs.classification import ClassificationData
from hedgerow.data.readers import (
    arrays,
    builtin,
    class_folders,
    label_table,
    registry,
    tfds,
    tfrecords,
)
from hedgerow.data.readers.registry import Reader
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Parts, Record, Subset
from hedgerow.errors import UserError


def refusal(request: Request) -> UserError:
    """The error for a path that no reader knows."""
    return UserError(
        f"{request.params.input_path} is in no format that classification reads. Give class "
        "folders, a CSV of files and labels, tfrecords, IDX, CIFAR binary or npz."
    )


def _find_tfrecords(request: Request) -> Parts:
    read = functools.partial(_read_tfrecords, request.params, request.is_multilabel)
    return tfds.find(request.params, read) or tfrecords.find(request, read)


def _read_tfrecords(
    params: ClassificationData, is_multilabel: bool, source: str, shards: list[Path]
) -> Subset:
    keys = params.image_field_key, params.label_field_key
    image_key, label_key = ("image", "label") if params.tfds_name else keys

    def label(entry: tfrecords.Entry) -> Record:
        entry.require(label_key)
        values = entry.values(label_key)
        if not all(isinstance(value, int) for value in values) or not (
            is_multilabel or len(values) == 1
        ):
            raise UserError(
                f"{entry.record.name} has {values!r:.60} as {label_key}. Give each image one whole "
                "number, or set task.train_data.is_multilabel."
            )
        if is_multilabel:
            return dataclasses.replace(entry.record, labels=tuple(values))
        return dataclasses.replace(entry.record, label=values[0])

    return tfrecords.read(source, shards, image_key, label)


registry.add_built_in(
    "classification",
    Reader(builtin.find, is_packed=True),
    Reader(_find_tfrecords, is_packed=True),
    Reader(arrays.find, is_packed=True),
    Reader(label_table.find, ("image_dir", "file_column", "label_column")),
    Reader(class_folders.find),
)
