"""What distillation can learn from, and the registry of users' own teachers."""

import abc
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import tensorflow as tf
from PIL import Image

from hedgerow.core.loss import Loss
from hedgerow.core.task import Task
from hedgerow.data.records import Record
from hedgerow.errors import UserError
from hedgerow.feed import pseudo_labels
from hedgerow.feed.pseudo_labels import GradedSegmentation, Student
from hedgerow.inference.geometry import PADDING
from hedgerow.inference.model import Model
from hedgerow.inference.results import Result, Segmentation
from hedgerow.inference.runtimes.runtime import Outputs, Runtime
from hedgerow.teaching import taps

# How much of a second view the image fills.
_SECOND_VIEW = 0.75

Labeller = Callable[[Sequence[Record]], Iterable[tuple[Record, Result]]]
"""Gives a teacher's result for each image that can be read, in order."""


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
        """The outputs that the student should give for float32 images from 0 to 255.

        It runs inside the step's graph, so wrap code other than TensorFlow's in
        `tf.numpy_function`, and set the result's shape.
        """

    @property
    def student(self) -> Student:
        """The task, as one that can take pseudo-labels."""
        return cast(Student, self.task)

    def runs_live(self) -> bool:
        """Whether `predict` can run in each step. If not, the teacher gives pseudo-labels."""
        return True

    def name_classes(self, file: str) -> None:
        """Takes the file that lists the teacher's classes, for one that does not name them."""
        raise UserError(f"the teacher {self.source} names its own classes. Remove teacher_labels.")

    def labeller(self) -> Labeller:
        """Opens the teacher to give pseudo-labels. It refuses a student that it does not suit."""
        self.open()
        codec = self.student.codec
        shape = 1, *codec.resizing.canvas[::-1], codec.resizing.channels
        runtime = _InGraph(lambda pixels: self.task.decode(self.predict(pixels)), shape)
        return labeller_of(Model(codec, runtime))

    def divergence(self, outputs: Any, teachers: Any, temperature: float) -> Loss:
        """How far the student's outputs are from those of `predict`."""
        return self._divergence(outputs, teachers, temperature)

    def checkpoints(self) -> list[Path]:
        """The checkpoints that it was read from. A private run counts the ε that they spent."""
        return []

    def watch(self, names: Sequence[str]) -> dict[str, taps.Tap]:
        """Has `predict` keep the outputs of the named layers. Comes after `open`."""
        raise UserError(f"the teacher {self.source} shows no layers. Remove distillation.features.")

    @functools.cached_property
    def _divergence(self) -> Any:
        return self.task.divergence_from(self.task)


T = TypeVar("T", bound=type[Teacher])
REGISTERED: list[type[Teacher]] = []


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
    REGISTERED.append(cls)
    return cls


def labeller_of(model: Model) -> Labeller:
    """Labels images with a model that predicts on one at a time."""

    def label(records: Sequence[Record]) -> Iterator[tuple[Record, Result]]:
        resizing = model.codec.resizing
        for record, image in pseudo_labels.readable(records, resizing, max(resizing.canvas)):
            # An orientation that has been applied must not turn the picture again.
            image.info = {}
            result = model.unfiltered(image)
            yield record, _graded(result, model) if isinstance(result, Segmentation) else result

    return label


def _graded(first: Segmentation, model: Model) -> GradedSegmentation:
    """Marks a mask as sure where a second, smaller view agrees, since an export gives no scores."""
    image = first.image
    size = round(image.width / _SECOND_VIEW), round(image.height / _SECOND_VIEW)
    smaller = Image.new(image.mode, size, (PADDING,) * len(image.mode))
    smaller.paste(image)
    second = model.predict(smaller)
    assert isinstance(second, Segmentation)
    agrees = first.mask == second.mask[: image.height, : image.width]
    return GradedSegmentation(image, first.names, first.mask, agrees)


class _InGraph(Runtime):
    def __init__(self, predict: Callable[[tf.Tensor], Any], shape: tuple[int, ...]) -> None:
        self.shape, self._predict = shape, tf.function(predict, autograph=False)

    def invoke(self, pixels: np.ndarray) -> Outputs:
        return {name: value.numpy() for name, value in self._predict(pixels).items()}
