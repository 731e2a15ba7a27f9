"""Finds the sources that a data path stands for, each with the splits that it holds."""

import collections
import contextlib
import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs.detection import DetectionData
from hedgerow.configs.kinds import Readers
from hedgerow.configs.task import DataConfig
from hedgerow.data import classes
from hedgerow.data.readers import (
    builtin,
    class_folders,
    registry,
    split_names,
    tfrecords,
    user_files,
)
from hedgerow.data.readers.image_finder import IMAGE_FOLDERS
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.registry import Reader
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Parts
from hedgerow.errors import UserError, some
from hedgerow.io import storage

logger = logging.getLogger(__name__)

_REFUSALS: dict[Readers, Callable[[Request], UserError]] = {
    "classification": registry.classification_refusal,
    "detection": registry.detection_refusal,
    "segmentation": registry.segmentation_refusal,
}
# A folder with one of these is itself a data set.
_INNER_FOLDERS = (*IMAGE_FOLDERS, *split_names.ANNOTATION_FOLDERS, "masks", "ImageSets")
_BATCH = re.compile(
    r"(.*[\W_])?(batch|week|day|month|round|part|session|source|set|data(set)?|export|upload|v)"
    r"[\W_]*(\d+|[a-z]|one|two|three)?|\d{4}[\W_]?\d\d[\W_]?\d\d.*|old|new|first|second|third",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r".*\d")


@dataclasses.dataclass(frozen=True)
class Source:
    """One data set in one format."""

    path: str
    home: Path
    """The folder that its files are named from."""
    parts: Parts


def find(request: Request, class_names: Collection[str] | None = None) -> list[Source]:
    """The sources at the request's path, which may be a list or the parent folder of several.

    A path in which no reader finds anything is given with no parts.
    """
    given = request.params.input_path
    paths = [given] if isinstance(given, str) or tfrecords.are_shards(given) else given
    refuse_repeats(paths)
    found = []
    for own in (_at(request, path) for path in paths):
        found += _inside(own, class_names) or [_source(own, registry.find(own))]
    return found


def find_labelled(request: Request, class_names: Collection[str] | None = None) -> list[Source]:
    """The same, but a source with no labels for the request's task is an error."""
    found = find(request, class_names)
    for source in found:
        if not source.parts:
            raise _REFUSALS[request.task](_at(request, source.path))
        if len(found) > 1 and request.task == "classification" and _has_boxes(source):
            raise UserError(
                f"{source.path} has boxes or masks, and the task is classification. Give sources "
                "of one task."
            )
    return found


def home_of(path: str) -> Path:
    """The folder that a source's files are named from."""
    if path.startswith(builtin.SCHEME):
        return Path()
    place = storage.locate(path)
    return place if place.is_dir() else place.parent


def _at(request: Request, path: str | list[str]) -> Request:
    params: DataConfig = request.params.replace(input_path=path)
    return dataclasses.replace(request, params=params, tree=request.tree.unused())


def _source(request: Request, parts: Parts) -> Source:
    given: Any = request.params.input_path
    path = given if isinstance(given, str) else given[0]
    # Splits that share a reader go on sharing one.
    once = {read: functools.cache(read) for read in parts.values()}
    return Source(path, home_of(path), {split: once[read] for split, read in parts.items()})


def refuse_repeats(paths: Sequence[Any]) -> None:
    places = [storage.locate(path).resolve() for path in paths] if len(paths) > 1 else []
    for place in places:
        if places.count(place) > 1:
            raise UserError(f"{place} is given twice as data. Give it once.")


def _has_boxes(source: Source) -> bool:
    """Whether what would be read as class folders is a data set of objects."""
    with contextlib.suppress(UserError):
        return bool(registry.find(Request("detection", DetectionData(input_path=source.path))))
    return False


def _inside(request: Request, class_names: Collection[str] | None) -> list[Source]:
    """The data sets in a folder that is the parent of several. Otherwise none."""
    given, tree = request.params.input_path, request.tree
    is_plain = isinstance(given, str) and not given.startswith(builtin.SCHEME)
    if not is_plain or request.params.tfds_name or not (path := storage.locate(given)).is_dir():
        return []
    folders = list(filter(tree.has_images, tree.subfolders(path)))
    names = [folder.name for folder in folders]
    if len(folders) < 2 or tree.subfolder(path, *_INNER_FOLDERS) or split_names.splits_among(names):
        return []
    has_own_labels = any(map(user_files.is_annotation_name, tree.folder(path).files))
    if request.task == "classification" and not all(_may_be_a_set(tree, f) for f in folders):
        return []
    found: dict[Path, tuple[Reader, Source]] = {}
    faults = []
    for folder in folders:
        own = _at(request, str(folder))
        try:
            if match := registry.match(own):
                found[folder] = match[0], _source(own, match[1])
        except UserError as error:
            faults.append(error)
    if request.task == "classification":
        is_parent = len(found) == len(folders) and _are_sets(request, found, class_names)
    elif faults and found and not has_own_labels:
        raise faults[0]
    else:
        formats = {reader for reader, _ in found.values()}
        is_whole = len(found) == len(folders) and not has_own_labels
        is_parent = len(found) > 1 and (len(formats) > 1 or is_whole or not _reader_of(request))
    if not is_parent:
        return []
    logger.info("%s holds %d sources: %s.", path, len(found), some(f.name for f in found))
    return [source for _, source in found.values()]


def _reader_of(request: Request) -> Reader | None:
    with contextlib.suppress(UserError):
        match = registry.match(_at(request, request.params.input_path))
        return match[0] if match else None
    return None


def _may_be_a_set(tree: Tree, folder: Path) -> bool:
    """False for a folder of nothing but images, which can only be a class."""
    own = tree.folder(folder)
    return not own.images or any(name.lower().endswith((".csv", ".tsv")) for name in own.files)


def _are_sets(
    request: Request, found: dict[Path, tuple[Reader, Source]], names: Collection[str] | None
) -> bool:
    """Whether folders with labels of their own are data sets, and not classes with subfolders."""
    if (reader := _reader_of(request)) and reader.find is not class_folders.find:
        return False
    outer = [classes.clean(folder.name) for folder in found]
    if names and set(outer) <= set(names):
        return False
    if any(r.find is not class_folders.find or WHOLE not in s.parts for r, s in found.values()):
        return True
    inner = [name for folder in found for name in request.tree.folder(folder).folders]
    if names:
        return set(map(classes.clean, inner)) <= set(names)
    if all(_BATCH.fullmatch(name) or _NUMBERED.fullmatch(name) for name in inner):
        return False
    if all(map(_BATCH.fullmatch, outer)):
        return True
    shared = [name for name, count in collections.Counter(inner).items() if count > 1]
    if len(shared) > 1:
        raise UserError(
            f"in {request.path}, the classes could be {some(outer, 3)}, or the folders inside "
            f"those: {some(shared, 3)}. List the classes in task.class_names, or give each outer "
            "folder as a --data of its own."
        )
    return False
