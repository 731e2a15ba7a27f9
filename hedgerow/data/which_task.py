"""Tells the task from the data, for commands that are given no experiment."""

import collections
import contextlib
import dataclasses
import logging
import logging.handlers
import statistics
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hedgerow.configs import kinds, roles
from hedgerow.configs.base import Role
from hedgerow.configs.classification import ClassificationData
from hedgerow.configs.detection import DetectionData
from hedgerow.configs.kinds import Readers
from hedgerow.configs.segmentation import SegmentationData
from hedgerow.configs.task import DataConfig
from hedgerow.data import masks, sources
from hedgerow.data.readers import outlines
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Outline, Record, Subset, UnlabelledError
from hedgerow.data.sources import Source
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)

_KEYS: dict[Readers, type[DataConfig]] = {
    "detection": DetectionData,
    "segmentation": SegmentationData,
    "classification": ClassificationData,
}
_TRAINING = "task.train_data."


@dataclasses.dataclass(frozen=True)
class Reading:
    """The data as one task reads it."""

    task: str
    sources: list[Source] = dataclasses.field(default_factory=list)
    subsets: list[Subset] = dataclasses.field(default_factory=list)
    """Each source's training data."""
    log: list[logging.LogRecord] = dataclasses.field(default_factory=list)
    """What its readers logged. It is held back, since a wrong task's messages would mislead."""

    @property
    def records(self) -> list[Record]:
        return [record for subset in self.subsets for record in subset.records]


def choose(paths: Sequence[str], stated: str | None, given: Mapping[str, Any]) -> Reading:
    """Reads the data for the task that its labels were made for. If one is `stated`, reads nothing.

    Args:
        paths: The sources of the training data.
        stated: The value of `--task`.
        given: The user's config keys. Those of `task.train_data` may say where things lie.
    """
    if stated:
        return Reading(kinds.get(stated).name)
    tasks = fitting(paths, given)
    likely = meant(tasks)
    name = only(likely if len(likely) == 1 else tasks, some(paths))
    others = " or ".join(f"--task={each}" for each in tasks if each != name)
    logger.info("The labels are for %s%s.", name, others and f". They also serve {others}")
    return tasks[name]


def as_key(paths: Sequence[str]) -> str | list[str]:
    """Returns the value of `input_path` that names these sources."""
    return paths[0] if len(paths) == 1 else list(paths)


def fitting(paths: Sequence[str], given: Mapping[str, Any]) -> dict[str, Reading]:
    """Reads the data for each task that all the sources have labels for."""
    sources.refuse_repeats(paths)
    found = [_fitting(path, given) for path in paths]
    if not (shared := [task for task in found[0] if all(task in own for own in found)]):
        tasks = (f"{path} for {' or '.join(own)}" for path, own in zip(paths, found, strict=True))
        raise UserError(f"the sources are for different tasks: {some(tasks)}. Leave one out.")
    return {task: _joined([own[task] for own in found]) for task in shared}


def meant(tasks: Mapping[str, Reading]) -> list[str]:
    """Returns those of the `tasks` that the labels were probably made for.

    Points and outlines come with boxes unasked, and plain rectangles are boxes in any format.
    Outlines may stand for regions or for objects, and are taken for objects if a typical image has
    several of one class.
    """
    pointed, outlined = tasks.get("keypoints"), tasks.get("instance_segmentation")
    implied = set()
    if pointed and statistics.median_high(map(_has_points, pointed.records)):
        implied.add("detection")
    if _has_only_rectangles(tasks):
        implied |= {"segmentation", "instance_segmentation"}
    elif outlined and statistics.median(map(_most_of_one_class, outlined.records)) > 2:
        implied |= {"detection", "segmentation"}
    return [task for task in tasks if task not in implied]


def only(tasks: Collection[str], path: object) -> str:
    """Returns the only one of `tasks`, or asks for `--task` if there are several."""
    if len(tasks) > 1:
        choices = " or ".join(f"--task={task}" for task in tasks)
        raise UserError(f"{path} has labels for more than one task. Give {choices}.")
    return next(iter(tasks))


def _fitting(path: str, given: Mapping[str, Any]) -> dict[str, Reading]:
    layout = roles.having(Role.LAYOUT, given).items()
    keys = {key.removeprefix(_TRAINING): v for key, v in layout if key.startswith(_TRAINING)}
    found: dict[str, Reading] = {}
    faults: dict[str, UserError] = {}
    lacks: list[str] = []
    lacks_boxes = False
    tree, confirmed = Tree(), given.get("task.confirm") or ()
    for kind in kinds.BUILT_IN:
        task, params = kind.name, _KEYS[kind.readers](input_path=path)
        may_be_points = lacks_boxes and kind.wants == "keypoints"
        is_worth_reading = may_be_points or _is_worth_reading(task, found)
        if not keys.keys() <= params.schema().keys() or not is_worth_reading:
            continue
        several, are_bare = bool(keys.get("is_multilabel")), _has_only_boxes(found)
        request = Request(
            kind.readers, params.override(keys), several, kind.wants, tree, are_bare, confirmed
        )
        try:
            reading = _read(task, request, given.get("task.class_names"))
        except UnlabelledError as error:
            lacks.append(error.cause)
            continue
        except UserError as error:
            faults[task] = error
            continue
        if reading.subsets and _has_labels(reading.records):
            found[task] = reading
        elif reading.subsets:
            lacks_boxes = reading.subsets[0].origin is not None
            lacks.append(f"{reading.subsets[0].source} lists images, and no object in any of them")
    # Almost any folder reads as class folders, so boxes and masks come first, even damaged ones.
    labelled = found.get("classification")
    if labelled and labelled.subsets[0].origin and (len(found) > 1 or faults):
        del found["classification"]
    if found:
        return found
    if len(set(map(str, faults.values()))) == 1 < len(faults) or list(faults) == ["classification"]:
        raise next(iter(faults.values()))
    if faults:
        task = next(iter(faults))
        raise UserError(f"{faults[task]} If the task is not {task}, give --task.")
    cause = f": {lacks[0]}" if lacks else ""
    raise UserError(
        f"{path} holds no labels that hedgerow reads{cause}. Give a folder for each class, "
        "a table of files and labels, or images with masks or boxes."
    )


def _is_worth_reading(task: str, found: Mapping[str, Reading]) -> bool:
    if task == "classification":
        return not any(reading.subsets[0].origin for reading in found.values())
    # Mask files do not say whether their values are classes or objects, and classes are usual.
    may_have_more = "segmentation" in found or not _has_only_boxes(found)
    return kinds.get(task).wants == "boxes" or ("detection" in found and may_have_more)


def _has_only_boxes(found: Mapping[str, Reading]) -> bool:
    return "detection" in found and all(each.has_only_boxes for each in found["detection"].subsets)


def _read(task: str, request: Request, names: list[str] | None) -> Reading:
    with _held_back() as log:
        found = [source for source in sources.find(request, names) if source.parts]
        every = (source.parts for source in found)
        subsets = [own.get("train", own.get(WHOLE, next(iter(own.values()))))() for own in every]
    return Reading(task, found, subsets, log)


def _joined(readings: Sequence[Reading]) -> Reading:
    return Reading(
        readings[0].task,
        [source for each in readings for source in each.sources],
        [subset for each in readings for subset in each.subsets],
        [record for each in readings for record in each.log],
    )


def _has_only_rectangles(tasks: Mapping[str, Reading]) -> bool:
    """Whether any masks are drawn from nothing but the boxes."""
    regions, outlined = tasks.get("segmentation"), tasks.get("instance_segmentation")
    if "detection" not in tasks or (regions and not all(map(masks.are_drawn, regions.subsets))):
        return False
    objects = (objects_of(record).masks for record in (outlined.records if outlined else ()))
    every = (mask.outline for each in objects if each is not None for mask in each)
    return all(map(_is_upright_rectangle, every))


def _is_upright_rectangle(outline: Outline) -> bool:
    if not isinstance(outline, outlines.Polygons) or len(outline.rings) > 1:
        return False
    x0, y0, x1, y1 = outline.corners()
    return set(map(tuple, outline.rings[0])) == {(x0, y0), (x1, y0), (x1, y1), (x0, y1)}


def _has_points(record: Record) -> bool:
    points = objects_of(record).keypoints
    return points is not None and bool(points[..., 2].any() or not len(points))


def _most_of_one_class(record: Record) -> int:
    return max(collections.Counter(record.class_ids()).values(), default=0)


def _has_labels(records: Sequence[Record]) -> bool:
    """Whether any image has a label. Any tfrecord of images reads as one with no objects."""
    return not records or any(each.objects is None or each.class_ids() for each in records)


@contextlib.contextmanager
def _held_back() -> Iterator[list[logging.LogRecord]]:
    """Collects what the readers log, in place of showing it."""
    readers = logging.getLogger("hedgerow.data")
    held = logging.handlers.BufferingHandler(sys.maxsize)
    readers.addHandler(held)
    readers.propagate = False
    try:
        yield held.buffer
    finally:
        readers.removeHandler(held)
        readers.propagate = True
