"""Pairs images with masks: from two folders, a list file, the Pascal VOC layout or tfrecords."""

import dataclasses
import functools
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from hedgerow.configs.segmentation import SegmentationData
from hedgerow.data import records
from hedgerow.data.readers import layout, table, tfds, tfrecords, voc_layout
from hedgerow.data.records import WHOLE, Dataset, Mask, Parts, Record
from hedgerow.errors import UserError, some
from hedgerow.inference import images
from hedgerow.io import storage

logger = logging.getLogger(__name__)

_MASK_KEY = "image/segmentation/class/encoded"
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "JPEGImages")
_MASK_FOLDERS = ("masks", "mask", "annotations", "labels", "SegmentationClass")
_MASK_SUFFIX = re.compile(r"[-_. ][^-_. ]+$")
_LISTS = (".txt", ".csv", ".tsv", ".lst")


def find(params: SegmentationData) -> Parts:
    if parts := tfds.find(params, tfds.read_cityscapes) or tfrecords.find(
        params.input_path, _read_tfrecords
    ):
        layout.refuse_unused(params, "image_dir", "mask_path")
        return parts
    path = layout.existing(str(params.input_path))
    mask_folder = layout.existing(params.mask_path, "mask_path") if params.mask_path else None
    if voc_lists := voc_layout.lists(path, "Segmentation"):
        layout.refuse_unused(params, "image_dir")
        return {
            split: functools.partial(_read_voc, file, mask_folder)
            for split, file in voc_lists.items()
        }
    if path.is_file():
        return {WHOLE: functools.partial(_read_list, path, params)}
    files = (file for file in layout.entries(path) if file.suffix.lower() in _LISTS)
    if (params.image_dir or not mask_folder) and (lists := layout.by_split(files)):
        return {split: functools.partial(_read_list, file, params) for split, file in lists.items()}
    layout.refuse_unused(params, "image_dir")
    if mask_folder:
        return _find_in_folders(path, mask_folder)
    if pair := _folder_pair(path):
        return _find_in_folders(*pair)
    splits = layout.by_split(layout.subfolders(path))
    if pairs := {split: pair for split, folder in splits.items() if (pair := _folder_pair(folder))}:
        return {split: functools.partial(_read_folders, *pair) for split, pair in pairs.items()}
    raise UserError(
        f"no masks were found for {path}. Give their folder as mask_path, or give a folder with "
        "`images` and `masks`, a list file of pairs, the Pascal VOC layout or tfrecords."
    )


def _folder_pair(folder: Path) -> tuple[Path, Path] | None:
    """The folders of images and of masks that `folder` has, or is one of."""
    inner = layout.child(folder, *_IMAGE_FOLDERS), layout.child(folder, *_MASK_FOLDERS)
    if inner[0] and inner[1]:
        return inner[0], inner[1]
    names = [f"{folder.name}{ending}" for ending in ("annot", "_masks", "_labels")]
    names += _MASK_FOLDERS if folder.name.casefold() in map(str.casefold, _IMAGE_FOLDERS) else ()
    beside = layout.child(folder.parent, *names)
    return (folder, beside) if beside else None


def _find_in_folders(image_folder: Path, mask_folder: Path) -> Parts:
    ours, theirs = (layout.by_split(layout.subfolders(f)) for f in (image_folder, mask_folder))
    if "train" not in ours or "train" not in theirs:
        return {WHOLE: functools.partial(_read_folders, image_folder, mask_folder)}
    if "validation" in ours and "validation" not in theirs:
        raise UserError(f"{mask_folder} has no masks for {ours['validation']}. Add or remove them.")
    if "test" in ours and "test" not in theirs:
        logger.warning("%s has no masks, so it is not used.", ours["test"])
    return {s: functools.partial(_read_folders, ours[s], theirs[s]) for s in ours if s in theirs}


def _read_folders(image_folder: Path, mask_folder: Path) -> Dataset:
    mask_files = layout.files_below(mask_folder)
    photos = layout.files_below(image_folder)
    if image_folder == mask_folder:
        photos = [photo for photo in photos if not photo.stem.casefold().endswith("mask")]
        mask_files = sorted(set(mask_files) - set(photos))
    elif mask_folder.is_relative_to(image_folder):
        photos = [photo for photo in photos if not photo.is_relative_to(mask_folder)]
    if not photos or not mask_files:
        empty, kind = (mask_folder, "masks") if photos else (image_folder, "images")
        raise UserError(f"{empty} holds no {kind}. Give the folder that does.")
    stems = {_stem(photo, image_folder) for photo in photos}
    candidates: dict[str, list[Path]] = {}
    for file in mask_files:
        stem = _stem(file, mask_folder)
        candidates.setdefault(stem if stem in stems else _MASK_SUFFIX.sub("", stem), []).append(
            file
        )
    pairs = [(photo, candidates.get(_stem(photo, image_folder), [])) for photo in photos]
    if bare := [photo for photo, found in pairs if not found]:
        raise UserError(
            f"{mask_folder} has no mask for {some(bare)}. Name each mask as its image, with an "
            "optional ending such as _mask, or remove the image."
        )
    for photo, found in pairs:
        if len(found) > 1:
            raise UserError(f"{photo} could have any of the masks {some(found)}. Keep one.")
    if spare := [files[0].name for stem, files in candidates.items() if stem not in stems]:
        logger.warning("In %s, these masks have no image: %s.", mask_folder, some(spare))
    return _dataset(image_folder, ((photo, found[0]) for photo, found in pairs))


def _stem(file: Path, folder: Path) -> str:
    return file.relative_to(folder).with_suffix("").as_posix().casefold()


def _read_list(path: Path, params: SegmentationData) -> Dataset:
    content = table.read(path)
    folders = [
        [storage.locate(given)] if given else [] for given in (params.image_dir, params.mask_path)
    ]
    heads = [name.casefold() for name in content.header]
    masks_first = bool(heads) and heads[0].startswith(("mask", "label", "annot"))
    pairs = []
    for number, cells in content.rows:
        names = [cell for cell in cells if layout.is_image_name(cell)][:: -1 if masks_first else 1]
        if len(names) != 2:
            raise UserError(f"{path}:{number}: write an image's file and then its mask's.")
        pair = []
        for name, given in zip(names, folders, strict=True):
            if (file := layout.locate(name, [*given, path.parent, path.parent.parent])) is None:
                raise UserError(
                    f"{path}:{number}: there is no file {name}. Mend the line, or give the folders "
                    "as image_dir and mask_path."
                )
            pair.append(file)
        pairs.append((pair[0], pair[1]))
    return _dataset(path, pairs)


def _read_voc(listing: Path, mask_folder: Path | None) -> Dataset:
    root = voc_layout.root_of(listing)
    mask_folder = mask_folder or voc_layout.folder(root, "SegmentationClass")
    photos = voc_layout.listed(listing, voc_layout.folder(root, "JPEGImages"), images.SUFFIXES)
    mask_files = voc_layout.listed(listing, mask_folder, images.SUFFIXES)
    return _dataset(listing, zip(photos, mask_files, strict=True))


def _dataset(source: Path, pairs: Iterable[tuple[Path, Path]]) -> Dataset:
    found = [
        Record(str(photo), images.File(str(photo)), mask=Mask(str(mask), images.File(str(mask))))
        for photo, mask in pairs
    ]
    return records.probed(str(source), found)


def _read_tfrecords(source: str, shards: list[Path]) -> Dataset:
    def label(entry: tfrecords.Entry) -> Record:
        mask = Mask(f"the mask of {entry.record.name}", entry.embedded(_MASK_KEY))
        return dataclasses.replace(entry.record, mask=mask)

    return tfrecords.read(source, shards, "image/encoded", label)
