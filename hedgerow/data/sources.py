"""Finds the sources that a data path stands for, each with the splits that it holds."""

import collections
import contextlib
import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs.detection import DetectionData
from hedgerow.configs.task import DataConfig
from hedgerow.data import classes, refusals, written_labels
from hedgerow.data.readers import (
    builtin,
    class_folders,
    coco,
    label_table,
    registry,
    split_names,
    table,
    tfrecords,
    user_files,
    yolo,
)
from hedgerow.data.readers.image_finder import IMAGE_FOLDERS
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.registry import Reader
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Parts
from hedgerow.errors import UserError, some
from hedgerow.io import archives, storage

logger = logging.getLogger(__name__)

# A folder with one of these is itself a data set.
_INNER_FOLDERS = (*IMAGE_FOLDERS, *split_names.ANNOTATION_FOLDERS, "masks", "ImageSets")
_BATCH = re.compile(
    r"(.*[\W_])?(batch|week|day|month|round|part|session|source|set|data(set)?|export|upload|v)"
    r"[\W_]*(\d+|[a-z]|one|two|three)?|\d{4}[\W_]?\d\d[\W_]?\d\d.*|old|new|first|second|third"
    r"|(video|clip|cam(era)?|seq(uence)?)[\W_]*\d+",
    re.IGNORECASE,
)
_OF_MASKS = re.compile(r"mask|annot|label", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Source:
    """One data set in one format."""

    path: str
    home: Path
    """The folder that its files are named from."""
    parts: Parts
    reader: Reader | None = None
    split: str | None = None
    """The one split that it is for, if it is named after that among other sources."""


def find(request: Request, class_names: Collection[str] | None = None) -> list[Source]:
    """Finds the sources at the request's path, which may be a list or the parent folder of several.

    A path in which no reader finds anything is given with no parts.
    """
    given = request.params.input_path
    paths = [given] if isinstance(given, str) or tfrecords.are_shards(given) else given
    refuse_repeats(paths)
    found = []
    for own in (written_labels.revealed(_at(request, path)) for path in paths):
        try:
            here = _sources_at(own, class_names)
        except UserError:
            refusals.refuse_known_layout(own)
            raise
        if any(map(_may_be_misread, here)):
            refusals.refuse_known_layout(own)
        found += here
    return found


def find_labelled(request: Request, class_names: Collection[str] | None = None) -> list[Source]:
    """Finds the sources at the request's path, and refuses one with no labels for its task."""
    found = find(request, class_names)
    for source in found:
        if not source.parts:
            raise refusals.of_unknown_format(_at(request, source.path))
        if len(found) > 1 and request.task == "classification" and _has_boxes(source.path):
            raise UserError(
                f"{source.path} has boxes or masks, and the task is classification. Give sources "
                "of one task."
            )
    return found


def home_of(path: str) -> Path:
    """Returns the folder that a source's files are named from."""
    if path.startswith(builtin.SCHEME):
        return Path()
    place = storage.locate(archives.unpacked(path))
    return place if place.is_dir() else place.parent


def with_named_splits(found: Sequence[Source]) -> list[Source]:
    """Gives each undivided source such as `val` or `test.json` the split that it is named after."""
    stems = {source.path: Path(source.path).stem for source in found}
    names = [stems[s.path] if split_names.split_in(stems[s.path]) else s.home.name for s in found]
    splits = split_names.splits_among(names)
    if len(found) < 2 or all(splits.get(name, "train") != "train" for name in names):
        return list(found)
    named = []
    for source, name in zip(found, names, strict=True):
        if name in splits and len(source.parts) == 1:
            logger.info("%s is taken for the %s split.", source.path, splits[name])
            parts = {**source.parts, splits[name]: next(iter(source.parts.values()))}
            source = dataclasses.replace(source, parts=parts, split=splits[name])
        named.append(source)
    return named


def refuse_repeats(paths: Sequence[Any]) -> None:
    places = [storage.locate(path).resolve() for path in paths] if len(paths) > 1 else []
    for place in places:
        if places.count(place) > 1:
            raise UserError(f"{place} is given twice as data. Give it once.")


def _at(request: Request, path: str | list[str]) -> Request:
    path = archives.unpacked(path) if isinstance(path, str) else path
    params: DataConfig = request.params.replace(input_path=path)
    return dataclasses.replace(request, params=params, tree=request.tree.unused(), guesses=[])


def _sources_at(request: Request, class_names: Collection[str] | None) -> list[Source]:
    if inner := _inside(request, class_names):
        names = some(os.path.relpath(source.path, request.path) for source in inner)
        logger.info("%s holds %d sources: %s.", request.path, len(inner), names)
    return inner or [_source(request)]


def _may_be_misread(source: Source) -> bool:
    """Whether no reader knew a source, or only one that takes almost any folder or file."""
    read = source.reader.find if source.reader else None
    if read is coco.find:
        return storage.locate(source.path).is_file()
    return read in (None, class_folders.find, label_table.find)


def _folder_of(request: Request) -> Path | None:
    """Returns the request's path, if that is a plain folder."""
    given = request.params.input_path
    is_plain = isinstance(given, str) and not given.startswith(builtin.SCHEME)
    if not is_plain or request.params.tfds_name or not (path := storage.locate(given)).is_dir():
        return None
    return path


def _unwrapped(request: Request) -> list[Request]:
    """Returns a request for the data in a folder that holds only one more, as an archive does."""
    tree, top = request.tree, _folder_of(request)
    if top is None or any(getattr(request.params, key, "") for key in ("image_dir", "mask_path")):
        return []
    for folder in tree.walk(top):
        has_data = folder.images or any(map(user_files.is_annotation_name, folder.files))
        if has_data or len(folder.folders) != 1:
            params = request.params.replace(input_path=str(folder.path))
            return [] if folder.path == top else [dataclasses.replace(request, params=params)]
    return []


def _source(request: Request) -> Source:
    """Reads the request's path as one data set."""
    given: Any = request.params.input_path
    path = given if isinstance(given, str) else given[0]
    reader, parts = registry.match(request, *_unwrapped(request)) or (None, {})
    # Splits that share a reader go on sharing one.
    once = {read: functools.cache(read) for read in parts.values()}
    return Source(path, home_of(path), {split: once[read] for split, read in parts.items()}, reader)


def _reader_of(request: Request) -> Callable[[Request], Parts] | None:
    """Returns the function that would read the request's path as one data set."""
    with contextlib.suppress(UserError):
        reader = _source(_at(request, request.params.input_path)).reader
        return reader.find if reader else None
    return None


def _has_boxes(path: str) -> bool:
    return bool(_reader_of(Request("detection", DetectionData(input_path=path))))


def _inside(request: Request, class_names: Collection[str] | None) -> list[Source]:
    """Returns the data sets in a folder that is the parent of several, and otherwise none."""
    if (path := _folder_of(request)) is None:
        return []
    tree = request.tree
    folders = list(filter(tree.has_images, tree.subfolders(path)))
    # A link back to a parent would be followed without end.
    is_loop = os.path.islink(path) and path.resolve() in map(Path.resolve, path.parents)
    if is_loop or not folders or tree.subfolder(path, *_INNER_FOLDERS):
        return []
    if len(folders) == 1:
        is_wrapper = not (_has_own_labels(request) or tree.folder(path).images)
        return _inside(_at(request, str(folders[0])), class_names) if is_wrapper else []
    splits = split_names.splits_among(folder.name for folder in folders)
    is_divided = "train" in splits.values() or len(splits) == len(folders)
    if request.task == "classification":
        return [] if is_divided else _classification_sets(request, folders, class_names)
    if not is_divided:
        return _annotated_sets(request, folders)
    # Split folders make one data set, unless their labels are in different formats.
    folders = [folder for folder in folders if folder.name in splits]
    if len({_kind_of_labels(tree, folder) for folder in folders}) == 1:
        return []
    return _annotated_sets(request, folders, are_splits=True)


def _has_own_labels(request: Request) -> bool:
    return any(map(user_files.is_annotation_name, request.tree.folder(request.path).files))


def _kind_of_labels(tree: Tree, folder: Path) -> tuple[str, bool] | None:
    """Returns the commonest suffix of annotation files, and whether there are several such."""
    names = (name for each in tree.walk(folder) for name in each.files)
    counts = collections.Counter(n[-4:] for n in filter(user_files.is_annotation_name, names))
    return next(((suffix, count > 1) for suffix, count in counts.most_common(1)), None)


def _annotated_sets(
    request: Request, folders: Sequence[Path], are_splits: bool = False
) -> list[Source]:
    """Returns the sources of boxes or masks in `folders`, if they cannot be read as one."""
    found, faults, unread = [], [], []
    for folder in folders:
        own = _at(request, str(folder))
        try:
            inner = _inside(own, None) or [_source(own)]
        except UserError as error:
            faults.append(error)
            continue
        if inner[0].parts:
            found += inner
        else:
            unread.append(folder)
    read_as_one = functools.cache(lambda: _reader_of(request))
    is_described = are_splits or _has_own_labels(request)
    # YOLO's reader takes any image with no label file for one with no objects.
    if faults and not is_described and (found or read_as_one() is yolo.find_in_folder):
        raise faults[0]
    is_mixed = len({source.reader for source in found}) > 1
    is_parent = is_mixed or (
        len(found) > 1 and not are_splits and (not (unread or is_described) or not read_as_one())
    )
    others = [folder for folder in unread if found and _has_other_labels(request.tree, folder)]
    if others and (is_parent or read_as_one() is yolo.find_in_folder):
        raise UserError(
            f"{found[0].path} has labels for {request.task}, and {others[0]} seems to have labels "
            "for another task. Move one of them, or give each right folder as a --data of its own."
        )
    return found if is_parent else []


def _has_other_labels(tree: Tree, folder: Path) -> bool:
    """Whether a folder that no reader knew has a table, class folders, or masks beside images."""
    if _OF_MASKS.search(folder.name) or split_names.split_name(folder.name) == "test":
        return False
    home = tree.subfolder(folder, "train") or folder
    filled = sum(map(tree.has_images, tree.subfolders(home)))
    return filled > 1 or bool(tree.files(home, *table.SUFFIXES))


def _classification_sets(
    request: Request, folders: Sequence[Path], names: Collection[str] | None
) -> list[Source]:
    """Returns `folders` as sources, unless they are classes that have subfolders."""
    tree = request.tree
    if any(tree.folder(f).images and not tree.files(f, *table.SUFFIXES) for f in folders):
        return []
    try:
        found = [_source(_at(request, str(folder))) for folder in folders]
    except UserError:
        return []
    outer = [classes.clean(folder.name) for folder in folders]
    if _reader_of(request) not in (None, class_folders.find) or set(outer) <= set(names or ()):
        return []
    readers = {source.reader and source.reader.find for source in found}
    if readers != {class_folders.find} or any(WHOLE not in source.parts for source in found):
        return [] if None in readers else found
    inner = collections.Counter(name for f in folders for name in tree.folder(f).folders)
    if names:
        return found if set(map(classes.clean, inner)) <= set(names) else []
    # Boxes beside class folders are a source, which is then refused by name.
    is_mixed = len({_has_boxes(source.path) for source in found}) > 1
    return found if is_mixed or _are_inner_classes(request.path, outer, inner) else []


def _are_inner_classes(path: Path, outer: Sequence[str], inner: Mapping[str, int]) -> bool:
    """Tells by the folders' names whether `OUTER/INNER/a.jpg` is of the class `INNER`.

    `inner` has the number of outer folders that each inner name occurs in.
    """
    are_batches = all(_BATCH.fullmatch(name) or split_names.split_name(name) for name in outer)
    hold_batches = all(map(_BATCH.fullmatch, inner))
    if not inner.keys().isdisjoint(outer) or (hold_batches and not are_batches):
        return False
    shared = [name for name, count in inner.items() if count > 1]
    are_numbered = all(name[-1].isdigit() for name in inner)
    if are_batches and not hold_batches and (shared or not are_numbered):
        return True
    all_recur = set(inner.values()) == {len(outer)}
    if are_batches or (len(shared) > 1 and (all_recur or not are_numbered)):
        raise UserError(
            f"in {path}, the classes could be {some(outer, 3)}, or the folders inside those: "
            f"{some(shared or inner, 3)}. List the classes in task.class_names, or give each outer "
            "folder as a --data of its own."
        )
    return False
