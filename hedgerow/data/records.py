"""Records of images and their labels, which is the form that every reader gives."""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from hedgerow import processor
from hedgerow.configs.task import GuessName
from hedgerow.data.cache import until_changed
from hedgerow.errors import UserError, some
from hedgerow.inference import images
from hedgerow.inference.patches import PackedPatch, Patch

logger = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

# Part of the work holds Python's lock, so more would only wait for it.
_MOST_THREADS = 8

_probe = until_changed(images.probe)


class Outline(Protocol):
    """The shape that a format gives an object."""

    def corners(self) -> tuple[float, float, float, float]:
        """Returns x0, y0, x1, y1 of the enclosing box."""

    def check(self, size: images.Size) -> None:
        """Raises ValueError if it does not fit an image of `size`."""

    def patch(self, size: images.Size) -> Patch:
        """Draws its pixels in an image of `size`."""

    def as_bytes(self, size: images.Size) -> bytes:
        """Returns what goes into a record's digest, without drawing the pixels."""


@dataclasses.dataclass(slots=True, eq=False)
class ObjectMask:
    """One object's pixels, which stay a polygon or run lengths until they are asked for."""

    outline: Outline
    size: images.Size
    """The size of the image that the outline was drawn on."""
    turn: int = 1
    """The EXIF orientation that makes that upright."""
    _packed: PackedPatch | None = dataclasses.field(default=None, init=False, repr=False)
    _encoded: dict[str, Any] | None = dataclasses.field(default=None, init=False, repr=False)

    def patch(self) -> Patch:
        """Returns its pixels in the upright image. A sliver may hold no pixel."""
        # Kept, since drawing a polygon takes many times longer than unpacking it.
        if self._packed is None:
            self._packed = self.outline.patch(self.size).upright(self.size, self.turn).packed()
        return self._packed.unpacked()

    def encoded(self) -> dict[str, Any]:
        """Returns it as COCO's run lengths of the upright image."""
        # Kept too, since a score's interval asks twenty times.
        if self._encoded is None:
            self._encoded = self.patch().encoded(images.turned(self.size, self.turn))
        return dict(self._encoded)


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """The keypoints that every object has, and how they are related."""

    names: tuple[str, ...]
    links: tuple[tuple[int, int], ...]
    """The pairs of points that pictures join, counted from 0."""
    flips: tuple[int, ...] | None
    """The point that each becomes in a mirror. None if the images must not be mirrored."""
    sigmas: tuple[float, ...] | None = None
    """How far each point may be off in OKS, if the data says."""


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Objects:
    """The objects in one image."""

    boxes: np.ndarray
    """`[count, 4]`: x0, y0, x1, y1 in the pixels of the upright image."""
    classes: np.ndarray
    crowd: np.ndarray
    """COCO's crowd regions: neither a miss nor a false alarm, however many detections they get."""
    difficult: np.ndarray
    """VOC's difficult objects: neither a miss nor a false alarm."""
    areas: np.ndarray
    """What COCO's small, medium and large go by: the outline's area if known, else the box's."""
    masks: np.ndarray | None = None
    """`[count]` of `ObjectMask`, if the task asked for them."""
    keypoints: np.ndarray | None = None
    """`[count, points, 3]`, if asked for: x, y, and 0 for unlabelled, 1 hidden or 2 visible."""
    places: np.ndarray | None = None
    """`[count]` of text: where each was read, such as `labels/a.txt:3`."""

    def take(self, kept: np.ndarray) -> "Objects":
        columns = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return Objects(**{name: each[kept] for name, each in columns.items() if each is not None})


@dataclasses.dataclass(frozen=True, slots=True)
class Mask:
    name: str
    source: images.Source


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Record:
    """One image, with the kind of label that its task has."""

    name: str
    """How messages refer to it."""
    image: images.Source
    size: images.Size = (0, 0)
    """The width and height of the upright image."""
    turn: int = 1
    """The EXIF orientation that makes it upright."""
    label: int | None = None
    labels: tuple[int, ...] = ()
    """In place of `label`, where an image may have any number."""
    mask: Mask | None = None
    objects: Objects | None = None
    label_place: str = ""
    """Where its labels or objects were read, such as `labels.csv:12`, if a file lists them."""

    def class_ids(self) -> Iterable[int]:
        if self.objects is not None:
            return self.objects.classes.tolist()
        return self.labels if self.label is None else (self.label,)


@dataclasses.dataclass
class Naming:
    """What a reader knows of its class names, besides the names."""

    places: dict[str, str] = dataclasses.field(default_factory=dict)
    """Where each name first stands."""
    doubts: list[str] = dataclasses.field(default_factory=list)
    """Why the names cannot be trusted. They are errors, unless the config states the classes."""
    has_ids: bool = False
    """Whether the format numbers its classes, so that a model may know them by those numbers."""


@dataclasses.dataclass(frozen=True)
class Guess:
    """A reading of the labels that the data cannot prove, and that the user must confirm."""

    name: GuessName
    finding: str
    """Sentences that name the file, and say how it is read."""
    cure: str
    """What to do if that is wrong, as a clause."""


@dataclasses.dataclass(frozen=True)
class Origin:
    """The path that a split was found in."""

    path: Path
    used: set[Path]
    """The annotation, list and class files that the path's reader has used so far."""
    guesses: list[Guess]
    """Those that it has made, and that have not been checked yet."""


class UnlabelledError(UserError):
    """A split has images and no labels, as is usual for the test data of a contest."""

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(f"{cause}. {cure}")
        self.cause = cause


@dataclasses.dataclass
class Subset:
    """The records of one split, and what their format says of them."""

    source: str
    records: list[Record]
    classes: dict[int, str] | None = None
    """The name of each id that records use, if the format has names."""
    unreadable: dict[str, str] = dataclasses.field(default_factory=dict)
    """The images that were skipped, and why."""
    sequential: bool = False
    """Whether neighbouring records are much faster to read together."""
    naming: Naming = dataclasses.field(default_factory=Naming)
    origin: Origin | None = None
    """None for arrays and tfrecords."""
    skeleton: Skeleton | None = None
    """If the task asked for keypoints."""
    category_ids: dict[str, int] | None = None
    """The format's own number for each class name, if it has any. `classes` may be renumbered."""
    has_only_boxes: bool = False
    """Whether the files that it was read from are known to hold no outline and no keypoint."""
    empty_images: dict[str, bool] = dataclasses.field(default_factory=dict)
    """The images that an annotation gives no object, and whether each has a label file at all."""

    def check_unreadable(self, most: float) -> None:
        """Refuses a split of which more than the share `most` is unreadable."""
        count = len(self.unreadable)
        if count > max(1, most * len(self.records)) or (count and not self.records):
            raise UserError(
                f"{self.source}: {count} images cannot be read: {self._list_unreadable()}. "
                "Mend or remove them, or raise task.max_unreadable_fraction."
            )

    def report_unreadable(self, most: float) -> None:
        """Refuses too many unreadable images, as `check_unreadable` does, and warns of fewer."""
        self.check_unreadable(most)
        if self.unreadable:
            count, listed = len(self.unreadable), self._list_unreadable()
            logger.warning("Skipping %d unreadable image(s): %s.", count, listed)

    def _list_unreadable(self) -> str:
        return some(f"{name} ({why})" for name, why in list(self.unreadable.items()))


WHOLE = "whole"
Parts = Mapping[str, Callable[[], Subset]]
"""What a path holds: a reader for each split, or one under `WHOLE`."""


def typical_size(dataset: Subset) -> tuple[float, float]:
    """Returns the width and height of an image of median area and median shape."""
    sizes = np.array([record.size for record in dataset.records], float)
    area, ratio = np.median(sizes.prod(axis=1)), np.median(sizes[:, 0] / sizes[:, 1])
    return math.sqrt(area * ratio), math.sqrt(area / ratio)


def probed(source: str, records: Sequence[Record], classes: dict[int, str] | None = None) -> Subset:
    """Reads each image's header for its size, and makes a subset of the readable `records`."""

    def probe(record: Record) -> Record | str:
        try:
            size, turn = _probe(record.image)
        except images.UNREADABLE as error:
            return images.reason(error)
        return dataclasses.replace(record, size=size, turn=turn)

    dataset = Subset(source, [], classes)
    for record, outcome in zip(records, in_parallel(probe, records), strict=True):
        if isinstance(outcome, str):
            dataset.unreadable[record.name] = outcome
        else:
            dataset.records.append(outcome)
    return dataset


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Maps `function` over the items, in order. Threads hide a slow disk's latency."""
    chunks = [items[start : start + 64] for start in range(0, len(items), 64)]
    with ThreadPoolExecutor(min(max(processor.cores(), 2), _MOST_THREADS)) as pool:
        results = pool.map(lambda chunk: [function(item) for item in chunk], chunks)
        return [result for chunk in results for result in chunk]
