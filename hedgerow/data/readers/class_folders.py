"""Reads a folder of images for each class, with or without split folders above."""

import dataclasses
import functools
import logging
from collections.abc import Collection
from pathlib import Path

from hedgerow.data import classes, records
from hedgerow.data.readers import split_names
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Naming, Parts, Record, Subset, UnlabelledError
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)

_NO_CLASSES = "val", "validation", "test", "testing"


def find(request: Request) -> Parts:
    tree, path = request.tree, request.path
    if not path.is_dir():
        return {}
    # Archives often unpack into one more folder. Training data with one class cannot be meant.
    while request.params.is_training and (inner := _only_folder(tree, path)):
        path = inner
    folders = tree.subfolders(path)
    splits = _splits(tree, folders)
    if "train" not in splits or not tree.subfolders(splits["train"]):
        # `train` may be a class, beside `bus` and `car`, but not beside `test` alone.
        if len(splits) > 1 and len(splits) == len(folders):
            raise UserError(
                f"{path} has split folders with no class folders in them. Sort the images into a "
                "folder for each class, or give a CSV of files and labels."
            )
        return _with_splits_among_classes(tree, path, splits)
    parts = {}
    for split, folder in splits.items():
        if tree.subfolders(folder):
            parts[split] = functools.partial(_read, tree, folder)
        else:
            logger.warning("%s has no class folders, so it is not used.", folder)
    return parts


def _splits(tree: Tree, folders: list[Path]) -> dict[str, Path]:
    """Finds the split folders. `train_aug` or `trainval` counts if it shares classes with one."""
    splits = split_names.by_split(folders)
    held = {name for folder in splits.values() for name in tree.folder(folder).folders}
    trained = [
        folder
        for folder in folders
        if split_names.split_in(folder.name) in ("train", "trainval")
        and held.intersection(tree.folder(folder).folders)
    ]
    return {"train": trained[0]} | splits if len(trained) == 1 else splits


def _with_splits_among_classes(tree: Tree, path: Path, splits: dict[str, Path]) -> Parts:
    """Reads class folders that may have splits beside them, such as `val/cat` beside `cat`."""
    names, held, doubts = set(tree.folder(path).folders), {}, []
    for split, folder in splits.items():
        if names.intersection(tree.folder(folder).folders):
            held[split] = folder
        elif folder.name.casefold() in _NO_CLASSES and tree.has_images(folder):
            doubts.append(
                f"{folder} is named like a split, and would be a class. Move it out of the data, "
                f"or sort its images into class folders. {classes.IF_MEANT}"
            )

    def rest() -> Subset:
        return dataclasses.replace(_read(tree, path, held.values()), naming=Naming(doubts=doubts))

    parts = {split: functools.partial(_read, tree, folder) for split, folder in held.items()}
    return parts | {"train" if held else WHOLE: rest}


def _only_folder(tree: Tree, path: Path) -> Path | None:
    """Returns the one subfolder that has images, if they all lie in further folders."""
    filled = list(filter(tree.has_images, tree.subfolders(path)))
    is_wrapper = len(filled) == 1 and not tree.folder(filled[0]).images
    return filled[0] if is_wrapper and filled[0].resolve() != path.resolve() else None


def _read(tree: Tree, path: Path, skipped: Collection[Path] = ()) -> Subset:
    inner = _only_folder(tree, path)
    if inner and inner.name.casefold() in (path.name.casefold().removesuffix(".zip"), "images"):
        path = inner
    files = {f: tree.images_below(f) for f in tree.subfolders(path) if f not in skipped}
    if not any(files.values()):
        raise UnlabelledError(
            f"{path} holds no images{' in class folders' if tree.folder(path).images else ''}",
            "Give a folder with a folder of images for each class, or a CSV of files and labels.",
        )
    names = classes.Collector()
    ids = {folder: names.id_of(folder.name, str(path)) for folder, found in files.items() if found}
    if empty := [f.name for f in files if not any(each.files for each in tree.walk(f))]:
        logger.warning("In %s, these hold no images and are no class: %s.", path, some(empty))
    final = names.final_ids()
    found = [
        Record(str(file), images.File(str(file)), label=final[ids[folder]])
        for folder in ids
        for file in files[folder]
    ]
    return records.probed(str(path), found, names.classes())
