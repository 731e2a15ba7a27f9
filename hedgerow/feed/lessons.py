"""A teacher's stored answers as training data, and what a task must tell to be taught so."""

import abc
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, Protocol

import numpy as np
from PIL import Image

from hedgerow.configs.task import DataConfig, TaskConfig
from hedgerow.core.scorer import Scorer
from hedgerow.data import classes
from hedgerow.data.records import Record, Subset
from hedgerow.errors import UserError
from hedgerow.inference import images
from hedgerow.inference.codecs import Codec, Prediction
from hedgerow.inference.resizing import Resizing
from hedgerow.inference.results import Result, Segmentation

logger = logging.getLogger(__name__)

TEACHERS_IMAGE = "teachers_image"
"""The key of a batch's pictures with more pixels than the student gets, for a live teacher."""
_SECONDS_BETWEEN_NEWS = 30


@dataclasses.dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Taught(Record):
    """An image whose label is a teacher's. It is augmented like any other."""

    answer: bytes = b""
    """Whatever of the label the fields of a record cannot hold."""


@dataclasses.dataclass(frozen=True, eq=False)
class GradedSegmentation(Segmentation):
    """A teacher's mask, which may be smaller than the image."""

    confidence: np.ndarray
    """For each pixel, from 0 to 1."""


@dataclasses.dataclass(frozen=True)
class Lessons:
    """The images that a teacher was sure of, labelled or not."""

    dataset: Subset
    hardness: float
    temperature: float
    steps: range

    def share(self, labelled: int) -> float:
        """Of the examples in a batch. With no image beyond the `labelled`, it is `hardness`.

        More images raise its odds by their root only, so that true labels are not drowned.
        """
        odds = self.hardness * math.sqrt(len(self.dataset.records) / labelled)
        return odds / (odds + 1 - self.hardness)


class Student(Protocol):
    """What teaching needs of a task."""

    config: TaskConfig
    main_metric: str

    @property
    def codec(self) -> Codec: ...

    @property
    def answer_format(self) -> "AnswerFormat": ...

    def dataset(self, params: DataConfig) -> Subset: ...

    def has_data(self, params: DataConfig) -> bool: ...

    def unlabelled(self) -> Subset | None: ...

    def build_scorer(self, params: DataConfig) -> Scorer | None: ...

    def learn_from(self, lessons: Callable[[], Lessons]) -> None: ...


class AnswerFormat(abc.ABC):
    """How one kind of task stores a teacher's result, and trains on it."""

    has_temperature: ClassVar[bool] = False
    """Whether an answer keeps the scores of all classes, which a temperature can soften."""

    @abc.abstractmethod
    def answer(self, record: Record, result: Result, min_confidence: float | None) -> bytes | None:
        """The sure part of `result`, with the student's class ids. None if no part is sure."""

    @abc.abstractmethod
    def taught(self, record: Record, answer: bytes) -> Taught:
        """The image of `record`, with `answer` as its label."""

    @abc.abstractmethod
    def prediction(self, record: Record, result: Result) -> Prediction:
        """`result` as the student's scorer takes it."""

    def truth(self, record: Record, size: images.Size) -> np.ndarray:
        """For a foundation model's head: a flag for each class, or a mask of `size`."""
        raise NotImplementedError


def bare(record: Record, **label: object) -> Taught:
    """The image of `record`, with only the given label."""
    return Taught(record.name, record.image, record.size, record.turn, **label)  # type: ignore[arg-type]


def places(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each of `names` stands `among` the same classes in another order."""
    return _places(tuple(names), tuple(among))


@functools.lru_cache(maxsize=4)
def _places(names: tuple[str, ...], among: tuple[str, ...]) -> np.ndarray:
    known = {classes.clean(name): place for place, name in enumerate(among)}
    return np.array([known[classes.clean(name)] for name in names])


def readable(
    records: Sequence[Record], resizing: Resizing, least_side: int
) -> Iterator[tuple[Record, Image.Image]]:
    """Each record with its image. One that is damaged is left for training to report."""
    told = time.monotonic()
    for number, record in enumerate(records):
        if time.monotonic() > told + _SECONDS_BETWEEN_NEWS:
            logger.info("The teacher has seen %d of %d images.", number, len(records))
            told = time.monotonic()
        try:
            image = resizing.load(record.image, least_side)
        except UserError:
            raise
        except images.UNREADABLE:
            continue
        yield record, image
