"""The readers of each task, which are tried in turn on a path."""

import dataclasses
import functools
import typing
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from hedgerow.configs.kinds import Readers
from hedgerow.data.readers import dividing, samples, user_files
from hedgerow.data.readers.request import Request
from hedgerow.data.readers.samples import Sample
from hedgerow.data.records import Origin, Parts, Subset
from hedgerow.errors import UserError, suggest
from hedgerow.io import storage

F = TypeVar("F", bound=Callable[[Path], Iterable[Sample] | None])

_FORMAT_KEYS = ("image_dir", "mask_path", "file_column", "label_column")


@dataclasses.dataclass(frozen=True)
class Reader:
    find: Callable[[Request], Parts]
    """Gives nothing for a path in another format."""
    keys: tuple[str, ...] = ()
    """Those of `_FORMAT_KEYS` that it obeys. The others are refused."""
    is_packed: bool = False
    """Whether the images lie inside the format's own files, which need no further accounting."""
    has_only_boxes: bool = False
    """Such a format is tried last for masks or keypoints, which may lie beside it in another."""
    draws_outlines: bool = False
    """Whether it makes masks from the outlines of objects."""


_READERS: dict[str, list[Reader]] = {task: [] for task in typing.get_args(Readers)}


def register_reader(task: Readers) -> Callable[[F], F]:
    """A decorator that adds a data format. The latest reader is tried first.

    The function gets the config's `input_path` as a `pathlib.Path`. It returns or yields a `Sample`
    for each image, or nothing if the path is in another format. hedgerow then finds the images,
    divides the splits and checks the classes, as it does for its own formats.

    Args:
        task: `classification`, `segmentation` or `detection`. A reader for `detection` also serves
            instance masks and keypoints.

    Returns:
        The decorator, which gives its function back unchanged.

    Example:
        @hedgerow.register_reader("classification")
        def read_prefixes(path):
            for file in sorted(path.glob("*.*.jpg")):  # cat.1.jpg, dog.2.jpg
                yield hedgerow.Sample(file, labels=[file.name.partition(".")[0]])
    """
    if task not in _READERS:
        raise UserError(f"register_reader: unknown task {task!r}. {suggest(str(task), _READERS)}")

    def register(read: F) -> F:
        keys = ("image_dir", "mask_path")
        _READERS[task].insert(0, Reader(functools.partial(_find_samples, read), keys))
        return read

    return register


def add_built_in(task: Readers, *readers: Reader) -> None:
    _READERS[task].extend(readers)


def find(request: Request) -> Parts:
    """What the first reader that knows the format finds; nothing if none does."""
    found = match(request)
    return found[1] if found else {}


def match(request: Request) -> tuple[Reader, Parts] | None:
    """The first reader that knows the format, and what it finds."""
    wants_more = request.wants != "boxes"
    for reader in sorted(_READERS[request.task], key=lambda r: wants_more and r.has_only_boxes):
        if request.skips_outlines and reader.draws_outlines:
            continue
        if parts := reader.find(request):
            refuse_unused_keys(request, reader.keys)
            if reader.is_packed:
                return reader, parts
            return reader, _accounted(request, dividing.divided(request, parts))
    return None


def refuse_unused_keys(request: Request, obeyed: tuple[str, ...] = ()) -> None:
    for key in _FORMAT_KEYS:
        if key not in obeyed and getattr(request.params, key, None):
            raise UserError(
                f"{request.params.input_path} is in a format that does not use {key}. "
                "Remove that key."
            )


def _accounted(request: Request, parts: Parts) -> Parts:
    def read(part: Callable[[], Subset]) -> Subset:
        return dataclasses.replace(part(), origin=Origin(request.path, request.tree.used))

    # Splits that share a reader go on sharing one.
    readers = {part: functools.partial(read, part) for part in parts.values()}
    return {split: readers[part] for split, part in parts.items()}


def _find_samples(read: Callable[[Path], Iterable[Sample] | None], request: Request) -> Parts:
    given = request.params.input_path
    if not isinstance(given, str) or given.startswith("builtin://"):
        return {}
    path = storage.locate(given)
    found = list(read(path) or ()) if path.exists() else []
    if not found:
        return {}
    # Which annotation files the function opened is not known, so only images are accounted for.
    request.tree.used.update(request.tree.files_below(path, *user_files.ANNOTATION_SUFFIXES))
    return samples.parts(request, {path: found})
