"""Names the files that lie among the data and that no split has used."""

import collections
import functools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from hedgerow.data.readers import user_files
from hedgerow.data.readers.layout import Tree
from hedgerow.data.records import Subset
from hedgerow.errors import some
from hedgerow.io import storage

logger = logging.getLogger(__name__)


def warn(datasets: Iterable[Subset], tops: list[Path], also_used: Iterable[str] = ()) -> None:
    """Warns of unused images, annotations, lists and class files in `tops` and the datasets."""
    used, tops = {storage.locate(name) for name in also_used}, list(tops)
    for dataset in datasets:
        if dataset.origin:
            tops.append(dataset.origin.path)
            used |= dataset.origin.used | {storage.locate(name) for name in _files(dataset)}
    unused: dict[str, list[list[Path]]] = collections.defaultdict(list)
    for kind, files in _unused(tops, used):
        if files:
            unused[kind].append(files)
    if unused:
        listed = (
            f"{sum(map(len, folders))} {kind} ({some(_in_turns(folders), 4)})"
            for kind, folders in sorted(unused.items(), reverse=True)
        )
        logger.warning("These files lie among the data and are not used: %s.", "; ".join(listed))


def _files(dataset: Subset) -> Iterator[str]:
    yield from dataset.unreadable
    yield from (record.name for record in dataset.records)
    yield from (record.mask.name for record in dataset.records if record.mask)


def _unused(tops: list[Path], used: set[Path]) -> Iterator[tuple[str, list[Path]]]:
    """Yields the unused files below `tops`, or beside used ones of their kind, by folder."""
    tree, names = Tree(), collections.defaultdict(set)
    real = functools.cache(os.path.realpath)
    for file in used:
        names[real(file.parent)].add(file.name)
    below = {real(folder.path): folder for top in tops for folder in tree.walk(top)}
    beside = {real(path): tree.folder(path) for path in sorted({file.parent for file in used})}
    for place, folder in [*below.items(), *(e for e in beside.items() if e[0] not in below)]:
        ours = names[place]
        others = [name for name in folder.files if name not in ours]
        pictures = [
            name
            for name in others
            if name.lower().endswith(user_files.UNREAD_IMAGE_SUFFIXES)
            or user_files.is_image(folder.path, name)
        ]
        texts = list(filter(user_files.is_annotation_name, others))
        if place not in below:
            # One file, such as a table among other downloads, says nothing of its neighbours.
            counts = collections.Counter(Path(name).suffix for name in ours)
            texts = [name for name in texts if counts[Path(name).suffix] > 1]
            pictures = pictures if any(map(user_files.is_image_name, ours)) else []
        yield "image(s)", [folder.path / name for name in pictures]
        yield "annotation, list or class file(s)", [folder.path / name for name in texts]


def _in_turns(folders: list[list[Path]]) -> Iterator[Path]:
    """Takes a file from each folder in turn, so that the first few show several folders."""
    depths = ((depth, file) for files in folders for depth, file in enumerate(files))
    return (file for _, file in sorted(depths, key=lambda entry: entry[0]))
