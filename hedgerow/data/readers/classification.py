"""Tells which format labelled images are in."""

import dataclasses
import functools
from pathlib import Path

from hedgerow.configs.classification import ClassificationData
from hedgerow.data.readers import (
    arrays,
    builtin,
    class_folders,
    label_table,
    layout,
    tfds,
    tfrecords,
)
from hedgerow.data.records import Dataset, Parts, Record
from hedgerow.errors import UserError


def find(params: ClassificationData, is_multilabel: bool = False) -> Parts:
    given, read = params.input_path, functools.partial(_read_tfrecords, params, is_multilabel)
    if isinstance(given, str) and given.startswith(builtin.SCHEME):
        found: Parts | Path = builtin.find(given)
    else:
        found = tfds.find(params, read) or tfrecords.find(given, read) or _find_files(str(given))
    if not isinstance(found, Path):
        layout.refuse_unused(params, "image_dir", "file_column", "label_column")
        return found
    if is_multilabel:
        raise UserError(f"{found} can give an image one label only. Give tfrecords for several.")
    return label_table.find(found, params)


def _find_files(given: str) -> Parts | Path:
    """The data, or the table that lists it."""
    path = layout.existing(given)
    files = (
        [entry for entry in layout.entries(path) if entry.is_file()] if path.is_dir() else [path]
    )
    if parts := arrays.find_idx(files) or arrays.find_cifar(files):
        return parts
    if path.is_dir():
        return _table_in(path, files) or class_folders.find(path)
    if path.suffix.lower() == ".npz":
        return arrays.find_npz(path)
    if path.suffix.lower() in label_table.SUFFIXES:
        return path
    raise UserError(
        f"{path} is in no format that classification reads. Give class folders, a CSV of files and "
        "labels, tfrecords, IDX, CIFAR binary or npz."
    )


def _table_in(path: Path, files: list[Path]) -> Path | None:
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv")]
    if len(tables) == 1 and len(layout.subfolders(path)) < 2:
        return tables[0]
    if tables and any("images" in folder.name.casefold() for folder in layout.subfolders(path)):
        raise UserError(
            f"{path} has both {tables[0].name} and folders that do not look like classes. Give the "
            "table as input_path, and its images' folder as image_dir."
        )
    return None


def _read_tfrecords(
    params: ClassificationData, is_multilabel: bool, source: str, shards: list[Path]
) -> Dataset:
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
