"""Finds data sets that TensorFlow Datasets has prepared on disk. Nothing is ever downloaded."""

import functools
import re
from collections.abc import Callable
from pathlib import Path

from hedgerow.configs.task import DataConfig
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.split_names import split_name
from hedgerow.data.records import Parts, Subset
from hedgerow.errors import UserError, some
from hedgerow.io import storage

_INFO = "dataset_info.json"
_SHARD = re.compile(r".*-(\w+)\.tfrecord-\d+-of-\d+")


def find(params: DataConfig, read: Callable[[str, list[Path]], Subset]) -> Parts:
    """Finds the splits of the newest version of `tfds_name`, if that key is set."""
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
    asked = split_name(params.split) or params.split
    if asked not in shards:
        raise UserError(
            f"{newest} has the splits {some(shards)}, and no {params.split}. Give one of them, "
            "whole, as tfds_split."
        )
    # A `test` split seldom has labels, so it is read only if it is asked for.
    wanted = shards.keys() & {asked, "validation"}
    return {split: functools.partial(read, str(newest), shards[split]) for split in wanted}
