"""Tells which split a folder, a file or a cell is named after."""

import functools
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from hedgerow.data.readers import user_files
from hedgerow.data.readers.layout import Tree
from hedgerow.data.records import WHOLE, UnlabelledError
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)

T = TypeVar("T")

SPLITS = ("train", "validation", "test")
ANNOTATION_FOLDERS = ("annotations", "annotation", "labels", "xml", "json")

_MAX_TEXT_FILES = 50
_SPELLINGS = {
    "train": re.compile(r"train(ing)?|trn"),
    "validation": re.compile(r"(mini)?val|valid(ation|ate|ating)?|dev(el(opment)?)?|eval(uation)?"),
    "test": re.compile(r"test(ing)?|tst|t10k|hold_?out"),
}
_ENDING = re.compile(r"[_ -]?(\d{4}|set|data|list|images|imgs)$")
_WORD = re.compile(r"t10k|[A-Z]?[^\WA-Z\d_]+|[A-Z]+(?![a-z])|\d+")
# Beside a split's name, these say nothing more.
_PLAIN_WORDS = re.compile(
    r"(image|img|photo|label|annot(ation)?|instance|file|name|list|split|set|data(set)?)s?|coco|\d+"
)


def split_name(name: str) -> str | None:
    """Returns `train`, `validation` or `test` if `name` is a usual spelling, such as `val2017`."""
    word = _ENDING.sub("", name.casefold())
    return next((split for split, known in _SPELLINGS.items() if known.fullmatch(word)), None)


def first_split(words: Iterable[str]) -> str:
    """Returns the split that the first such word names, or `WHOLE` if none does."""
    return next(filter(None, map(split_name, words)), WHOLE)


@functools.lru_cache(maxsize=4096)
def parse(name: str) -> tuple[str | None, tuple[str, ...]]:
    """Returns the split in a name such as `pets_val_v2`, and its other distinctive words."""
    words = [word.casefold() for word in _WORD.findall(name)]
    named = {"trainval" if word == "trainval" else split_name(word) for word in words} - {None}
    rest = tuple(w for w in words if not (w == "trainval" or split_name(w)))
    if named == {"train", "validation"}:
        named = {"trainval"}
    elif "test" in words and "dev" in words:
        named = {"test"}
    split = split_name(name) or (named.pop() if len(named) == 1 else None)
    return split, tuple(word for word in rest if not _PLAIN_WORDS.fullmatch(word))


def split_in(name: str) -> str | None:
    """Returns the split that is among the words of `name`, or None."""
    return parse(name)[0]


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Maps each of `names` that is named after a split to that split.

    Other words must be plain, as in `val_images`, or shared, as in `seg_train` and `seg_val`:
    `train_station` and `test_tube` are no splits.
    """
    families: dict[tuple[str, ...], dict[str, str]] = {(): {}}
    for name in sorted(names):
        split, words = parse(name)
        if split in SPLITS:
            families.setdefault(() if split_name(name) else words, {})[name] = split
    found = families.pop(())
    if "train" in found.values():
        return found
    shared = (each for each in families.values() if {"train"} < set(each.values()))
    return next(shared, {}) | found


def by_split(paths: Iterable[Path]) -> dict[str, Path]:
    """Picks each split's path from `paths`. A plain name such as `val` wins over others."""
    names = {p: p.stem if user_files.is_annotation_name(p.name) else p.name for p in paths}
    splits = splits_among(names.values())
    found: dict[str, list[Path]] = {}
    for path, name in names.items():
        if name in splits:
            found.setdefault(splits[name], []).append(path)
    plain = {split: [p for p in same if split_name(names[p])] for split, same in found.items()}
    if len(found) == 1 and len(splits) > 1 and not any(plain.values()):
        return {}  # Such as `train1` and `train2`, which are pieces of one whole.
    return {split: _only(split, plain[split] or same) for split, same in found.items()}


def annotation_files(
    tree: Tree, path: Path, suffixes: tuple[str, ...], is_ours: Callable[[Path], bool]
) -> dict[str, Path]:
    """Finds each split's annotation file: in `path`, its `annotations` or its split folders.

    A file that is named as a split's is given even if it is not `is_ours`, so that its damage is
    reported and no hold-out takes its place.
    """
    if path.is_file():
        return {WHOLE: path} if path.suffix.lower() in suffixes and is_ours(path) else {}
    tops = {path: None} | {folder: s for s, folder in by_split(tree.subfolders(path)).items()}
    splits = {
        file: split or split_in(file.stem) or WHOLE
        for top, split in tops.items()
        for home in filter(None, (top, tree.subfolder(top, *ANNOTATION_FOLDERS)))
        for file in _without_label_files(tree.files(home, *suffixes))
    }
    ours = list(filter(is_ours, splits))
    if not ours:
        return {}
    groups: dict[str, list[Path]] = {}
    for file in ours:
        # Kaggle's `train/` may hold a `train.csv` and a `val.csv`.
        groups.setdefault(split_in(file.stem) or splits[file], []).append(file)
    usual = {(), *(parse(file.stem)[1] for file in ours)}
    for file, split in splits.items():
        is_of_an_image = tree.folder(file.parent).images_called(file.stem)
        if split in SPLITS and parse(file.stem)[1] in usual and not is_of_an_image:
            groups.setdefault(split, [file])
    if "train" not in groups and (name := next(filter(groups.get, ("trainval", WHOLE)), None)):
        files = groups.pop(name)
        groups["train" if groups else WHOLE] = files
    if "train" in groups:
        groups.pop(WHOLE, None)
    return {split: tree.use(_only(split, same)) for split, same in groups.items()}


def read_labelled(files: Mapping[str, Path], read: Callable[[Path, str], T]) -> dict[Path, T]:
    """Calls `read(file, split)` for each split, and skips test data that has no labels."""
    found = {}
    for split, file in files.items():
        try:
            found[file] = read(file, split if len(files) > 1 else WHOLE)
        except UnlabelledError as error:
            if split != "test" or len(files) == 1:
                raise
            logger.warning("The test data is not used: %s.", error.cause)
    return found


def _without_label_files(files: list[Path]) -> list[Path]:
    """Drops text files if there are so many that they are YOLO's, which are slow to open."""
    if sum(file.suffix == ".txt" for file in files) <= _MAX_TEXT_FILES:
        return files
    return [file for file in files if file.suffix != ".txt" or split_name(file.stem)]


def _only(split: str, paths: list[Path]) -> Path:
    # COCO's `minival` is a part of its `val`.
    paths = [path for path in paths if "minival" not in path.name] or paths
    if len(paths) > 1:
        what = "data" if split == WHOLE else f"{split} data"
        raise UserError(f"each of {some(paths)} could be the {what}. Give the right one's path.")
    return paths[0]
