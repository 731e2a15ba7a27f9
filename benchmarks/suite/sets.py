"""The labelled sets, each with its starter, its labels' reader and its metric."""

import dataclasses
import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import scoring, truth

_HELD_OUT = 5


@dataclasses.dataclass(frozen=True)
class LabelledSet:
    starter: str
    metric: str
    read: Callable[[Path, str], Any]
    score: Callable[..., float]
    overrides: tuple[str, ...] = ()
    """Only what the data's own files cannot say."""


def _boxes(read: Callable[[Path, str], Any]) -> LabelledSet:
    return LabelledSet("mobile_detection", "AP", read, scoring.average_precision)


def _details(starter: str, metric: str, kind: str, most: int) -> LabelledSet:
    score = functools.partial(scoring.average_precision, kind=kind, most=most)
    return LabelledSet(starter, metric, truth.coco, score)


def _pixels(classes: int, *overrides: str) -> LabelledSet:
    score = functools.partial(scoring.mean_iou, classes=classes)
    return LabelledSet("mobile_segmentation", "mean IoU", truth.masks, score, overrides)


_CLASSES = LabelledSet("mobile_classification", "accuracy", truth.class_folders, scoring.accuracy)
SETS = {
    "aquarium": _boxes(truth.yolo),
    "drones": _boxes(truth.yolo),
    "steel": _boxes(truth.yolo),
    "bccd": _boxes(truth.voc),
    "car-parts": _details("instance_segmentation", "mask AP", "segm", 100),
    # One image has 375 nuclei.
    "nuclei": _details("instance_segmentation", "mask AP", "segm", 500),
    "glue-tubes": _details("keypoints", "OKS AP", "keypoints", 20),
    "flowers": _CLASSES,
    "trash": _CLASSES,
    "camvid": _pixels(11, "task.losses.ignore_label=11"),
    "lesions": _pixels(3),
}


def with_validation_data(root: Path, copy: Path) -> Path:
    """`root`, or if its class folders have no `val`, a copy with every fifth image held out."""
    if SETS[root.name] is not _CLASSES or (root / "val").is_dir():
        return root
    training = "train" if (root / "train").is_dir() else ""
    places = dict.fromkeys(truth.class_folders(root, "test"), "test")
    for number, path in enumerate(truth.class_folders(root, training)):
        places[path] = "train" if number % _HELD_OUT else "val"
    for path, split in places.items():
        (folder := copy / split / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / path.name)
    return copy
