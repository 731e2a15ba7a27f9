"""Looks at all the splits together, for what no one reader can see."""

import collections
import contextlib
import functools
import hashlib
import itertools
import logging
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path

from hedgerow.data.readers import user_files
from hedgerow.data.readers.layout import Tree
from hedgerow.data.records import Dataset, Record, in_parallel
from hedgerow.errors import some
from hedgerow.inference import images
from hedgerow.io import storage

logger = logging.getLogger(__name__)

_Member = tuple[str, Record]
"""A record and the name of its split."""

_SAMPLE_BYTES = 4096


def warn_of_shared_images(splits: Mapping[str, Dataset]) -> None:
    """Of images that have the same bytes in two splits."""
    groups = [[(name, record) for name, data in splits.items() for record in data.records]]
    # Each key costs more than the one before, and is taken of ever fewer images.
    for key in (_size, functools.partial(_digest, most=_SAMPLE_BYTES), _digest):
        groups = _regrouped(groups, key)
    for first, second in itertools.combinations(splits, 2):
        pairs = [
            f"{record.name} and {twin.name}" if record.name != twin.name else record.name
            for group in groups
            if (twin := next((each for name, each in group if name == first), None))
            for name, record in group
            if name == second
        ]
        if pairs:
            where = "trained on" if first == "training" else f"in the {first} data"
            logger.warning(
                "%d %s image(s) are also %s, byte for byte, which flatters the score: %s.",
                *(len(pairs), second, where, some(pairs, 2)),
            )


def warn_of_unused_files(datasets: Iterable[Dataset], also_used: Iterable[str] = ()) -> None:
    """Of the images, annotations, lists and class files among the data that no split has used."""
    used, tops = {storage.locate(name) for name in also_used}, []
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


def _files(dataset: Dataset) -> Iterator[str]:
    yield from dataset.unreadable
    yield from (record.name for record in dataset.records)
    yield from (record.mask.name for record in dataset.records if record.mask)


def _unused(tops: list[Path], used: set[Path]) -> Iterator[tuple[str, list[Path]]]:
    """What lies below a given folder, or beside used files of its own kind, folder by folder."""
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
    """So that the first few show several folders."""
    depths = ((depth, file) for files in folders for depth, file in enumerate(files))
    return (file for _, file in sorted(depths, key=lambda entry: entry[0]))


def _regrouped(
    groups: list[list[_Member]], key: Callable[[images.Source], Hashable]
) -> list[list[_Member]]:
    """The members of each group that share a key, where they come from more than one split."""
    members = [
        (n, member) for n, group in enumerate(groups) if _is_mixed(group) for member in group
    ]
    keys = in_parallel(lambda entry: key(entry[1][1].image), members)
    found = collections.defaultdict(list)
    for (number, member), value in zip(members, keys, strict=True):
        found[number, value].append(member)
    return [group for group in found.values() if _is_mixed(group)]


def _is_mixed(group: list[_Member]) -> bool:
    return group[0][0] != group[-1][0] if group else False


def _size(source: images.Source) -> Hashable:
    if isinstance(source, images.File):
        with contextlib.suppress(OSError):
            return storage.locate(source.path).stat().st_size
    return _digest(source)


def _digest(source: images.Source, most: int = -1) -> Hashable:
    """Of the `most` bytes in the middle, since files of one size often start alike."""
    if isinstance(source, images.Row):
        return hashlib.blake2b(source.array[source.row].tobytes(), digest_size=16).digest()
    if isinstance(source, images.File):
        path = storage.locate(source.path)
        with contextlib.suppress(OSError), path.open("rb") as file:
            file.seek(path.stat().st_size // 2 if most > 0 else 0)
            return hashlib.blake2b(file.read(most), digest_size=16).digest()
    # A tfrecord's index has each image's checksum.
    return getattr(source, "checksum", id(source))
