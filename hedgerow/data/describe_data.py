"""Counts, checks and draws a data set. It needs no model, and loads no TensorFlow."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hedgerow import loader
from hedgerow.configs import kinds, overrides
from hedgerow.configs.values import make_paths_absolute
from hedgerow.data import intensity, pictures, thumbnails, which_task
from hedgerow.data.dataset import DataSet
from hedgerow.data.members import SPLITS, TRAIN
from hedgerow.data.order import Order
from hedgerow.data.records import Subset, typical_size
from hedgerow.errors import UserError, some
from hedgerow.inference import drawing
from hedgerow.io import files, outputs

SAMPLES = 16
ANY_UNREADABLE = {"max_unreadable_fraction": 0.999}
"""Damaged images are what the command is there to list."""


def describe_path(
    paths: Sequence[str], task: str | None, params_overrides: Sequence[str], output: Path
) -> dict[str, Any]:
    """Tells the task, and divides the data as `auto` would. Draws some images with their labels."""
    check_output(output)
    reading = which_task.choose(paths, task, overrides.keys_in(params_overrides))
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
    return write(report, data, pictures.labelled(data, subset, shown), output)


def check_output(output: Path) -> None:
    """A run's own split must not be replaced."""
    if (output / outputs.SPLIT).exists() and not (output / outputs.SAMPLES).exists():
        raise UserError(f"{output} has another {outputs.SPLIT}. Give another --output.")


def describe(data: DataSet) -> dict[str, Any]:
    """Counts by split and class, the groups, and the problems found."""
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
    report: dict[str, Any], data: DataSet, samples: Sequence[Image.Image], output: Path
) -> dict[str, Any]:
    """Stores the sheet of `samples` and the split, and returns `report` with their paths."""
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
