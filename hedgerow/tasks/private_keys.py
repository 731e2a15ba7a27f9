"""Keeps a private run's data from deciding its config, which ε would not cover."""

import dataclasses
import json
import shlex
from pathlib import PurePath
from typing import Any

import numpy as np

from hedgerow.configs.detection import COCO_LIMIT
from hedgerow.core.task import Task
from hedgerow.data.records import Subset
from hedgerow.errors import UserError
from hedgerow.models import pretrained
from hedgerow.tasks import sizing
from hedgerow.tasks.classification.task import ImageClassificationTask
from hedgerow.tasks.detection import framing
from hedgerow.tasks.detection.task import DetectionTask
from hedgerow.tasks.image_task import ImageTask
from hedgerow.tasks.segmentation.task import SemanticSegmentationTask

# These follow from other keys, or from the first weights.
_NOT_OF_THE_DATA = ("num_classes", "pre_nms_top_k", "aug_rand_hflip", "widths")
_SMALLEST_USUAL_BOX = 24


def fill_in(task: Task) -> None:
    """Gives the keys that the data would decide the values for ordinary photos."""
    if not isinstance(task, ImageTask):
        return
    config = task.config
    pretrained.settle(config)
    if config.model.input_size is None:
        config.model.input_size = sizing.input_size(1, 1, config.sizing.max_area)
    dataset = task.dataset(task.data.leading_params())
    if config.class_names is None and _lists_its_classes(dataset):
        config.class_names = task.class_names
    if isinstance(task, ImageClassificationTask):
        photo = dataclasses.replace(dataset.records[0], size=task.canvas)
        task.fit_to_data(dataclasses.replace(dataset, records=[photo]))
    elif isinstance(task, DetectionTask):
        _fill_in_detector(task, dataset)
    elif isinstance(task, SemanticSegmentationTask) and config.losses.class_weights == "balanced":
        config.losses.class_weights = []


def refuse_derived(stated: dict[str, Any], resolved: dict[str, Any]) -> None:
    """Raises if resolving has still taken a value from the data. Both are the task's flat keys."""
    # Numbers in place of names say no more than a stated `num_classes` does.
    numbers = [str(number) for number in range(stated.get("model.num_classes") or 0)]
    derived = {
        f"task.{key}": value
        for key, value in resolved.items()
        if value and value not in (stated.get(key), numbers)
        if not set(key.split(".")).intersection(_NOT_OF_THE_DATA)
    }
    if derived:
        flag = shlex.quote(f"--params_override={json.dumps(derived, ensure_ascii=False)}")
        raise UserError(
            f"a private run cannot take {', '.join(derived)} from its data, since ε would not "
            f"cover that. State values that may be public. If the data's own may be, add {flag}"
        )


def _lists_its_classes(dataset: Subset) -> bool:
    """Whether the classes are folders or a list's entries, which no one image adds to."""
    folders = {part for record in dataset.records for part in PurePath(record.name).parent.parts}
    names = set((dataset.classes or {}).values())
    return bool(names) and (bool(dataset.category_ids) or names <= folders)


def _fill_in_detector(task: DetectionTask, dataset: Subset) -> None:
    """Fits the head to boxes of every usual size and shape. `dataset` serves only for warnings."""
    sides = np.geomspace(_SMALLEST_USUAL_BOX, min(task.canvas) / 2, 20)
    roots = np.sqrt([0.5, 1, 2])
    shapes = np.concatenate([np.outer(sides, [root, 1 / root]) for root in roots])
    task.head.fit_to_data(dataset, shapes)
    parser, generator = task.config.train_data.parser, task.config.model.detection_generator
    generator.max_num_detections = generator.max_num_detections or COCO_LIMIT
    parser.aug_rand_turn = parser.aug_rand_turn is True
    if parser.crop_size == "auto":
        parser.crop_size = framing.crop_size(shapes, task.canvas)
