"""Decides from a config who teaches, and whether at each step or once."""

import logging

from hedgerow.configs.compression import Distillation
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.task import TaskConfig
from hedgerow.core.task import Task
from hedgerow.errors import UserError
from hedgerow.models import dinov2
from hedgerow.teaching import foundation, teachers, trained

logger = logging.getLogger(__name__)

_BUILT_IN: list[type[teachers.Teacher]] = [
    foundation.FoundationTeacher,
    trained.OutsideTeacher,
    trained.ExportTeacher,
    trained.RunTeacher,
]


def find_teacher(source: str, task: Task) -> teachers.Teacher:
    """The teacher that `source` names, not yet opened. A user's own come first."""
    classes = teachers.REGISTERED[::-1] + _BUILT_IN
    return next(cls for cls in classes if cls.accepts(source))(source, task)


def add_usual_teacher(config: ExperimentConfig) -> None:
    """Makes DINOv2 the teacher of unlabelled images that have none.

    Where only some stages have a teacher, the others go without those images.
    """
    stages = [own.task for own in config.stage_configs()]
    if not any(map(_distillations, stages or [config.task])):
        if config.task.unlabelled_data.input_path:
            logger.info("%s will label the unlabelled images.", dinov2.SMALL)
            config.task.techniques = [*config.task.techniques, Distillation(teacher=dinov2.SMALL)]
        stages = [own.task for own in config.stage_configs()]
    for stage, own in zip(config.stages, stages, strict=True):
        if (
            own.unlabelled_data.input_path
            and not _distillations(own)
            and any(map(_distillations, stages))
        ):
            stage.task = {**stage.task, "unlabelled_data": {"input_path": ""}}


def settle(task: Task) -> None:
    """Turns `store_answers` on where the teacher cannot run at each step, or has more to label."""
    for keys in _distillations(task.config):
        keys.store_answers = keys.store_answers or must_store(keys, task)
        if keys.store_answers:
            check(keys, task)


def must_store(keys: Distillation, task: Task) -> bool:
    """Whether the teacher must give pseudo-labels, since it cannot run in each step."""
    if task.config.unlabelled_data.input_path or keys.teacher_labels:
        return True
    is_trained = not keys.teacher.startswith("stage://")
    return is_trained and not find_teacher(keys.teacher, task).runs_live()


def check(keys: Distillation, task: Task) -> None:
    """Refuses what stored answers cannot go with."""
    if task.config.differential_privacy_config:
        if dinov2.is_named_by(keys.teacher):
            raise UserError(
                f"the teacher {keys.teacher} would be fitted on this run's own data without "
                "privacy, so nothing that learns from it is private. Remove the distillation and "
                "task.unlabelled_data, or give a run on public data as the teacher."
            )
        raise UserError(
            "a private run cannot store a teacher's answers about its images, nor tell what an "
            f"export was fitted on. In place of {keys.teacher}, give the folder of a private run "
            "or of one on public data, with no store_answers and no task.unlabelled_data."
        )
    if keys.features:
        raise UserError(
            f"the answers of {keys.teacher} are stored, so its layers cannot be watched. Remove "
            "distillation.features."
        )
    if not hasattr(type(task), "pseudo_label_format"):
        raise UserError(
            f"{type(task).__name__} makes its own batches, so it cannot take stored answers. "
            "Derive it from one of the built-in tasks."
        )


def _distillations(config: TaskConfig) -> list[Distillation]:
    return [each for each in config.techniques if isinstance(each, Distillation)]
