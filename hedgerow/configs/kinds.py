"""The kinds of task, each as one record of what other packages need to know of it."""

import dataclasses
from typing import Literal

from hedgerow.errors import UserError, suggest

Readers = Literal["classification", "segmentation", "detection"]
Wanted = Literal["boxes", "masks", "keypoints"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskKind:
    """Describes a kind of task. Stating it as a task config's `task_kind` registers it.

    Args:
        name: What `--task` takes. The task's codec has the same name.
        starter: The small experiment that `auto` trains, and that `compress` tries as a student.
        readers: Whose file formats hold its labels.
        wants: What detection's readers must give of each object, beside its box.
        teacher: What labels unlabelled images for `auto`: a foundation model with a fitted head,
            a first run on the labelled images, or nothing.

    Example:
        @hedgerow.config
        class CountingConfig(hedgerow.TaskConfig):
            task_kind = hedgerow.TaskKind(name="count", starter="count", readers="detection")
    """

    name: str
    starter: str
    readers: Readers
    wants: Wanted = "boxes"
    teacher: Literal["foundation", "first_run"] | None = None


DETECTION = TaskKind(
    name="detection", starter="mobile_detection", readers="detection", teacher="first_run"
)
SEGMENTATION = TaskKind(
    name="segmentation", starter="mobile_segmentation", readers="segmentation", teacher="foundation"
)
INSTANCE_SEGMENTATION = TaskKind(
    name="instance_segmentation",
    starter="instance_segmentation",
    readers="detection",
    wants="masks",
)
KEYPOINTS = TaskKind(name="keypoints", starter="keypoints", readers="detection", wants="keypoints")
CLASSIFICATION = TaskKind(
    name="classification",
    starter="mobile_classification",
    readers="classification",
    teacher="foundation",
)

BUILT_IN = DETECTION, SEGMENTATION, INSTANCE_SEGMENTATION, KEYPOINTS, CLASSIFICATION
"""In the order in which they are tried on data whose task is not stated."""

_KINDS = {kind.name: kind for kind in BUILT_IN}


def register(kind: TaskKind) -> None:
    if _KINDS.setdefault(kind.name, kind) != kind:
        raise UserError(f"there is already a kind of task named {kind.name}. Choose another name.")


def get(name: str) -> TaskKind:
    if name not in _KINDS:
        raise UserError(f"the task is {name}. {suggest(name, _KINDS)}")
    return _KINDS[name]
