"""Finds the task that a task config describes."""

import hedgerow.compression.builtin
import hedgerow.tasks.builtin  # noqa: F401
from hedgerow.core.task_factory import get_task, register_task_cls

__all__ = ["get_task", "register_task_cls"]
