"""Pseudo-labels: a teacher's answers as training data, and what they need of a task."""

import abc
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Protocol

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

PSEUDO_LABELLED = "is_pseudo_labelled"
"""The key of a batch's flags for the examples whose labels are a teacher's."""
TEACHERS_IMAGE = "teachers_image"
"""The key of a batch's pictures with more pixels than the student gets, for a live teacher."""
_SECONDS_BETWEEN_NEWS = 30


@dataclasses.dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class PseudoLabelled(Record):
    """An image whose label is a teacher's. It is augmented like any other."""

    answer: bytes = b""
    """The encoded label, where the fields of a record cannot hold it."""


@dataclasses.dataclass(frozen=True, eq=False)
class GradedSegmentation(Segmentation):
    """A teacher's mask with its confidence. It may be smaller than the image."""

    confidence: np.ndarray
    """For each pixel, from 0 to 1."""


@dataclasses.dataclass(frozen=True)
class PseudoLabels:
    """The images that a teacher was sure of, and how and when training uses them."""

    dataset: Subset
    hardness: float
    temperature: float
    steps: range

    def share(self, labelled: int) -> float:
        """The share of a batch's examples that have pseudo-labels, beside `labelled` true ones.

        With no further images it is `hardness`. More raise its odds by their root only, so that
        true labels are not drowned.
        """
        odds = self.hardness * math.sqrt(len(self.dataset.records) / labelled)
        return odds / (odds + 1 - self.hardness)


class Student(Protocol):
    """What teaching needs of a task."""

    config: TaskConfig
    inputs: Any
    main_metric: str

    @property
    def codec(self) -> Codec: ...

    @property
    def pseudo_label_format(self) -> "PseudoLabelFormat": ...

    def dataset(self, params: DataConfig) -> Subset: ...

    def has_data(self, params: DataConfig) -> bool: ...

    def build_scorer(self, params: DataConfig) -> Scorer | None: ...


class PseudoLabelFormat(abc.ABC):
    """How one kind of task stores a teacher's result, and trains on it."""

    has_temperature: ClassVar[bool] = False
    """Whether an answer keeps the scores of all classes, which a temperature can soften."""

    @abc.abstractmethod
    def encode(self, record: Record, result: Result, min_confidence: float | None) -> bytes | None:
        """Encodes the sure part of `result` in the student's class ids. None if there is none."""

    @abc.abstractmethod
    def decode(self, record: Record, answer: bytes) -> PseudoLabelled:
        """The image of `record`, with `answer` as its label."""

    @abc.abstractmethod
    def prediction(self, record: Record, result: Result) -> Prediction:
        """`result` as the student's scorer takes it."""

    def truth(self, record: Record, size: images.Size) -> np.ndarray:
        """The true label, to fit a head on: a flag for each class, or a mask of `size`."""
        raise NotImplementedError


def bare(record: Record, **label: object) -> PseudoLabelled:
    """The image of `record`, with only the given label."""
    return PseudoLabelled(record.name, record.image, record.size, record.turn, **label)  # type: ignore[arg-type]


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
