"""A folder for each class, with or without split folders above."""

import functools
import logging
from pathlib import Path

from hedgerow.data import classes, records
from hedgerow.data.readers import layout
from hedgerow.data.records import WHOLE, Dataset, Parts, Record
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)


def find(path: Path) -> Parts:
    folders = layout.subfolders(path)
    splits = layout.by_split(folders)
    if "train" not in splits or not layout.subfolders(splits["train"]):
        # `train` may be a class, beside `bus` and `car`, but not beside `test` alone.
        if len(splits) > 1 and len(splits) == len(folders):
            raise UserError(
                f"{path} has split folders with no class folders in them. Sort the images into a "
                "folder for each class, or give a CSV of files and labels."
            )
        return {WHOLE: functools.partial(_read, path)}
    if others := [folder.name for folder in folders if folder not in splits.values()]:
        logger.warning("In %s, these are no split and are not used: %s.", path, some(others))
    parts = {}
    for split, folder in splits.items():
        if layout.subfolders(folder):
            parts[split] = functools.partial(_read, folder)
        else:
            logger.warning("%s has no class folders, so it is not used.", folder)
    return parts


def _read(path: Path) -> Dataset:
    files = {folder: layout.files_below(folder) for folder in layout.subfolders(path)}
    loose = [entry.name for entry in layout.entries(path) if layout.is_image_name(entry.name)]
    if not any(files.values()):
        raise UserError(
            f"{path} holds no images{' in class folders' if loose else ''}. Give a folder with a "
            "folder of images for each class, or a CSV of files and labels."
        )
    if loose:
        logger.warning("In %s, these are in no class folder and not used: %s.", path, some(loose))
    if empty := [folder.name for folder, found in files.items() if not found]:
        logger.warning("In %s, these hold no images and are no class: %s.", path, some(empty))
    names = classes.numbered(classes.clean(folder.name) for folder, found in files.items() if found)
    ids = {name: number for number, name in names.items()}
    found = [
        Record(str(file), images.File(str(file)), label=ids[classes.clean(folder.name)])
        for folder in files
        for file in files[folder]
    ]
    return records.probed(str(path), found, names)
