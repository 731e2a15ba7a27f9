"""What the writers are given: records, and what all their labels have in common."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from PIL import Image

from hedgerow.data import keypoints
from hedgerow.data.records import Record, Skeleton
from hedgerow.inference.codecs import KeypointCodec
from hedgerow.inference.model import Model

IGNORED_CLASS = "__ignore__"
"""LabelMe's name for a region that is neither learnt nor scored."""

Splits = Mapping[str, Iterable[Record]]
"""The records of each split, or all of them under `WHOLE`. They are gone through only once."""


@dataclasses.dataclass(frozen=True)
class Schema:
    """The task and the classes of the records to write."""

    task: str
    names: Sequence[str]
    """The classes, in the order of the records' ids."""
    skeleton: Skeleton | None = None
    is_multilabel: bool = False
    category_ids: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """COCO's id of each class. Unless every class has one, they count from 1."""

    @property
    def object_classes(self) -> dict[int, str]:
        """The classes by id, without a mask's background, which is whatever no outline covers."""
        named = dict(enumerate(self.names))
        if self.task != "segmentation":
            return named
        is_numbered = all(map(str.isdecimal, self.names))
        background = "0" if is_numbered else "background"
        return {n: name for n, name in named.items() if name.strip("_").casefold() != background}


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Prelabel(Record):
    """A record whose labels are a model's. Its `name` is relative to the model's input folder."""

    image_id: int | str = 0
    scores: Sequence[float] | None = None
    """Of each of its `objects`."""


@dataclasses.dataclass(frozen=True)
class ClassIds:
    """The source of a mask to write. `read` gives each upright pixel's class id, or `IGNORED`."""

    read: Callable[[], np.ndarray]

    def open(self) -> Image.Image:
        return Image.fromarray(self.read().astype(np.int32))


def of_model(model: Model) -> Schema:
    """Returns the schema of a model's predictions."""
    codec, skeleton = model.codec, None
    if isinstance(codec, KeypointCodec):
        skeleton = keypoints.skeleton(codec.keypoint_names, model, codec.skeleton)
    is_multilabel = model.task == "classification" and codec.thresholds is not None
    return Schema(model.task, model.names, skeleton, is_multilabel)
