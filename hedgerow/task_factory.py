"""Finds the task that a task config describes. Importing this registers all that is built in."""

from hedgerow.core.task_factory import get_task, register_task_cls
from hedgerow.tasks.builtin import (  # noqa: F401
    ImageClassificationTask,
    RetinaNetTask,
    SemanticSegmentationTask,
)
from hedgerow.tasks.detection.head import Head as DetectionHead  # noqa: F401

__all__ = ["get_task", "register_task_cls"]
