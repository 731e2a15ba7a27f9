"""Tells which format labelled images are in."""

import dataclasses
import functools
from pathlib import Path

from hedgerow.configs.classification import ClassificationData
from hedgerow.data.readers import arrays, builtin, class_folders, label_table, layout, tfrecords
from hedgerow.data.records import Dataset, Parts, Record
from hedgerow.errors import UserError


def find(params: ClassificationData) -> Parts:
    given = params.input_path
    if isinstance(given, str) and given.startswith(builtin.SCHEME):
        return builtin.find(given)
    if parts := tfrecords.find(given, functools.partial(_read_tfrecords, params)):
        return parts
    path = layout.existing(str(given))
    files = (
        [entry for entry in layout.entries(path) if entry.is_file()] if path.is_dir() else [path]
    )
    if parts := arrays.find_idx(files) or arrays.find_cifar(files):
        return parts
    if path.is_dir():
        return _find_in_folder(path, files, params)
    if path.suffix.lower() == ".npz":
        return arrays.find_npz(path)
    if path.suffix.lower() in label_table.SUFFIXES:
        return label_table.find(path, params)
    raise UserError(
        f"{path} is in no format that classification reads. Give class folders, a CSV of files and "
        "labels, tfrecords, IDX, CIFAR binary or npz."
    )


def _find_in_folder(path: Path, files: list[Path], params: ClassificationData) -> Parts:
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv")]
    if len(tables) == 1 and len(layout.subfolders(path)) < 2:
        return label_table.find(tables[0], params)
    if tables and any("images" in folder.name.casefold() for folder in layout.subfolders(path)):
        raise UserError(
            f"{path} has both {tables[0].name} and folders that do not look like classes. Give the "
            "table as input_path, and its images' folder as image_dir."
        )
    return class_folders.find(path)


def _read_tfrecords(params: ClassificationData, source: str, shards: list[Path]) -> Dataset:
    def label(entry: tfrecords.Entry) -> Record:
        entry.require(params.label_field_key)
        values = entry.values(params.label_field_key)
        if len(values) != 1 or not isinstance(values[0], int):
            raise UserError(
                f"{entry.record.name} has {values!r:.60} as {params.label_field_key}. "
                "Give each image one whole number."
            )
        return dataclasses.replace(entry.record, label=values[0])

    return tfrecords.read(source, shards, params.image_field_key, label)
