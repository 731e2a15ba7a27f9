"""Removes the keys and default paths that a Model Garden config has and we cannot use."""

import glob
import logging
import os
import posixpath
from collections.abc import Callable
from typing import Any

from hedgerow.compat.garden import keys
from hedgerow.configs.base import Config
from hedgerow.configs.task import TaskConfig
from hedgerow.errors import UserError

logger = logging.getLogger(__name__)

_TRAINING_KEYS = (
    "aug_",
    "color_jitter",
    "crop_",
    "mixup_",
    "mosaic",
    "random_erasing",
    "three_augment",
)
# Model Garden's files state these whether or not they act, so they are reported and not refused.
_ACTS_IF: dict[str, Callable[[Any], object]] = {
    "crop_area_range": lambda data: data.aug_crop,
    "tfds_split": lambda data: data.tfds_name,
    "tfds_data_dir": lambda data: data.tfds_name,
    "loss_scale": lambda runtime: (
        runtime.mixed_precision_dtype == "float16" or runtime.loss_scale == "dynamic"
    ),
    "tpu": lambda runtime: runtime.distribution_strategy == "tpu",
}
_DEFAULT_FOLDERS = ("imagenet-2012-tfrecord/", "coco/", "cityscapes/")
_DEFAULT_NAMES = ("train*", "valid*", "val*", "train_fine**", "val_fine*", "instances_val2017.json")


def report_idle_keys(config: Config) -> None:
    """Removes or resets the keys that have no effect, and names them in one warning."""
    idle = []
    for at, block in config.walk():
        extra = [name for name in vars(block) if name not in block.schema()]
        names = [name for name in extra if keys.entry(keys.NO_MEANING, type(block), name)]
        for name in names:
            del vars(block)[name]
        for name in block.schema():
            if _has_no_effect(block, at, name):
                names.append(name)
                setattr(block, name, getattr(type(block)(), name))
        idle += [".".join((*at, name)) for name in names]
    if idle:
        logger.warning(
            "These keys have no meaning here (see the migration guide): %s.", ", ".join(idle)
        )


def settle_paths(task: TaskConfig) -> None:
    """Turns `tfds_name` into a path, and clears Model Garden's default paths that do not exist."""
    for params in (task.train_data, task.validation_data, task.test_data):
        for name in {"image_field_key", "label_field_key"} & params.schema().keys():
            # Model Garden reads every split by the training data's keys.
            if getattr(params, name) == getattr(type(params)(), name):
                params.assign(name, getattr(task.train_data, name))
        if params.tfds_name:
            name = params.tfds_name.replace(":", "/")
            given = params.input_path
            if given and not _is_default(given) and not str(given).endswith(f"/{name}"):
                raise UserError("input_path and tfds_name both name the data. Set one to ''.")
            if not given or _is_default(given) or params.tfds_data_dir:
                params.input_path = posixpath.join(params.tfds_data_dir or _tfds_home(), name)
            params.split = params.tfds_split or params.split
        elif _is_absent_default(params.input_path):
            params.input_path = ""
    annotations = getattr(task, "annotation_file", None)
    scored = task.validation_data
    if _is_absent_default(annotations) or (
        _is_default(annotations) and (scored.tfds_name or not scored.input_path)
    ):
        task.assign("annotation_file", None)


def _has_no_effect(block: Config, at: tuple[str, ...], name: str) -> bool:
    """Whether one of our own keys is set where it cannot act."""
    if "train_data" in at:
        is_misplaced = name == "center_crop_fraction"
    else:
        is_scored = "validation_data" in at or "test_data" in at
        is_misplaced = is_scored and name.startswith(_TRAINING_KEYS) and name != "aug_crop"
    if is_misplaced:
        return getattr(block, name) != getattr(type(block)(), name)
    return name in _ACTS_IF and bool(getattr(block, name)) and not _ACTS_IF[name](block)


def _is_default(path: object) -> bool:
    return path in [folder + name for folder in _DEFAULT_FOLDERS for name in _DEFAULT_NAMES]


def _is_absent_default(path: object) -> bool:
    return _is_default(path) and not glob.glob(str(path))


def _tfds_home() -> str:
    return os.environ.get("TFDS_DATA_DIR") or os.path.expanduser("~/tensorflow_datasets")
