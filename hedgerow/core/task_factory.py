"""The registry of tasks."""

from hedgerow.configs.task import TaskConfig
from hedgerow.core.context import RunContext
from hedgerow.core.registry import Registry
from hedgerow.core.task import Task

_TASKS: Registry[TaskConfig, Task] = Registry("task")

register_task_cls = _TASKS.register


def get_task(config: TaskConfig, context: RunContext | None = None) -> Task:
    """The task that `config` describes."""
    return _TASKS.find(config)(config, context)
