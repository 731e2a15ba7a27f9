"""What distillation can learn from, and the registry that finds a teacher by its source."""

import abc
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

import tensorflow as tf
import tf_keras

from hedgerow.core.loss import Loss
from hedgerow.core.task import Task
from hedgerow.core.task_factory import get_task
from hedgerow.errors import UserError
from hedgerow.graph import resizing
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.teaching import taps


class Teacher(abc.ABC):
    """Anything that predicts. Subclass it under `register_teacher`.

    A teacher is made only in a process that trains, so a finished run does not need it.

    Args:
        source: The `teacher` key of the distillation. A path has been made absolute.
        task: The student's task.

    Example:
        class Undecided(hedgerow.Teacher):
            @classmethod
            def accepts(cls, source):
                return source == "undecided://"

            def predict(self, images):
                return tf.zeros([tf.shape(images)[0], len(self.task.config.class_names)])
    """

    def __init__(self, source: str, task: Task) -> None:
        self.source, self.task = source, task

    @classmethod
    @abc.abstractmethod
    def accepts(cls, source: str) -> bool:
        """Whether `source` names a teacher of this kind."""

    def open(self) -> None:  # noqa: B027
        """Loads whatever `predict` needs, before the first step."""

    @abc.abstractmethod
    def predict(self, images: tf.Tensor) -> Any:
        """What the student's model should give for a float32 batch of pixels from 0 to 255.

        It runs inside the step's graph, so wrap code other than TensorFlow's in
        `tf.numpy_function`, and set the result's shape.
        """

    def divergence(self, outputs: Any, taught: Any, temperature: float) -> Loss:
        """How far the student's outputs are from those of `predict`."""
        return self._divergence(outputs, taught, temperature)

    def checkpoints(self) -> list[Path]:
        """Those that it was read from. A private run counts the ε that they have spent."""
        return []

    def watch(self, names: Sequence[str]) -> dict[str, taps.Tap]:
        """Has `predict` keep the outputs of the named layers. Comes after `open`."""
        raise UserError(f"the teacher {self.source} shows no layers. Remove distillation.features.")

    @functools.cached_property
    def _divergence(self) -> Any:
        return self.task.divergence_from(self.task)


T = TypeVar("T", bound=type[Teacher])
_TEACHERS: list[type[Teacher]] = []


def register_teacher(cls: T) -> T:
    """Lets distillation learn from the sources that `cls.accepts`.

    Where several classes accept a source, the one registered last gets it. A source that none
    accepts is taken for a run directory.

    Args:
        cls: A subclass of `Teacher`.

    Returns:
        `cls`, so that this serves as a decorator.

    Example:
        hedgerow.register_teacher(Undecided)
        config.task.techniques = [{"type": "distillation", "teacher": "undecided://"}]
    """
    _TEACHERS.append(cls)
    return cls


def find(source: str, task: Task) -> Teacher:
    """The teacher that `source` names, not yet opened."""
    return next(cls for cls in reversed(_TEACHERS) if cls.accepts(source))(source, task)


@runtime_checkable
class _KeepsDetail(Protocol):
    """A task whose batches can hold their pictures at a teacher's size too."""

    def keep_detail_for(self, teachers_size: tuple[int, int]) -> None: ...


@register_teacher
class RunTeacher(Teacher):
    """The finished model of a run of the same task and classes, at any input size."""

    @classmethod
    def accepts(cls, source: str) -> bool:
        return True

    def checkpoints(self) -> list[Path]:
        return [RunDirectory.finished(self.source).find_checkpoint()[1]]

    def open(self) -> None:
        run = RunDirectory.finished(self.source)
        own = get_task(run.config().task)
        try:
            self._divergence = self.task.divergence_from(own)
        except UserError as error:
            raise UserError(f"the teacher {run.path} {error}") from None
        dtype = tf_keras.mixed_precision.global_policy().compute_dtype
        self._model = opening.load_model(own, run.find_checkpoint()[1], dtype)
        # A small picture that is enlarged again is blurred, and draws worse answers from a teacher.
        if isinstance(self.task, _KeepsDetail):
            self.task.keep_detail_for(self._model.input_shape[1:3])

    def watch(self, names: Sequence[str]) -> dict[str, taps.Tap]:
        self._model, found = taps.added(self._model, names, "the teacher")
        return found

    def predict(self, images: tf.Tensor) -> Any:
        size = self._model.input_shape[1:3]
        if not isinstance(self.task, _KeepsDetail):
            # A batch of crops is smaller than the student's input, and is so for the teacher too.
            students = self.task.config.model.input_size or images.shape[1:]
            sides = zip(size, images.shape[1:3], students[:2], strict=True)
            size = tuple(round(theirs * batch / ours) for theirs, batch, ours in sides)
        if size != tuple(images.shape[1:3]):
            images = tf.image.resize(images, size, antialias=True)
        return resizing.for_size(self._model, size)(images, training=False)
