"""The registry of tasks."""

from collections.abc import Callable

from hedgerow.configs.task import TaskConfig
from hedgerow.core.context import RunContext
from hedgerow.core.registry import Registry
from hedgerow.core.task import Task

_TASKS: Registry[TaskConfig, Task] = Registry("task")


def register_task_cls(config_class: type[TaskConfig]) -> Callable[[type[Task]], type[Task]]:
    """Pairs a task with the class of its config.

    Args:
        config_class: A subclass of `TaskConfig` that has no task yet.

    Returns:
        A decorator for a subclass of `Task`.

    Example:
        @task_factory.register_task_cls(CalmConfig)
        class CalmTask(hedgerow.ImageClassificationTask): ...
    """
    return _TASKS.register(config_class)


def get_task(config: TaskConfig, context: RunContext | None = None) -> Task:
    """Makes the task that a config describes.

    Args:
        config: An experiment's `task`. It is copied, and stays as it is.
        context: The run's seed and length.

    Returns:
        The task, which reads no data until it is asked to.

    Example:
        model = task_factory.get_task(config.task).build_model()
    """
    return _TASKS.find(config)(config, context)
