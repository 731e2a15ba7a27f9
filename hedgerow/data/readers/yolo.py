"""YOLO's text labels, with or without a dataset YAML."""

import functools
import logging
import math
import re
from pathlib import Path
from typing import Any

from hedgerow.configs import yaml_text
from hedgerow.data import classes
from hedgerow.data.readers import boxes, layout
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.records import WHOLE, Dataset, Parts
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names")
# A coordinate beyond this is in pixels, and not a box that sticks out a little.
_MOST_COORDINATE = 1.5

Names = dict[int, str] | None


def find_with_yaml(path: Path) -> Parts:
    """A dataset YAML, or a folder that has one."""
    entries = layout.entries(path) if path.is_dir() else [path]
    files = [file for file in entries if file.suffix.lower() in (".yaml", ".yml")]
    contents = {file: yaml_text.read(file, as_text=True).value for file in files}
    described = {
        f: keys for f, keys in contents.items() if isinstance(keys, dict) and "names" in keys
    }
    if len(described) > 1:
        raise UserError(f"{path} has several dataset files: {some(described)}. Give one's path.")
    if not described and files == [path]:
        raise UserError(f"{path} has no `names`. List the classes there, beside `train` and `val`.")
    return _described(*described.popitem()) if described else {}


def find_in_folder(path: Path, image_dir: Path | None) -> Parts:
    """`images` and `labels` folders, with splits above or below them, or labels beside images."""
    if not path.is_dir():
        return {}
    if image_dir or path.name.casefold() == "labels":
        photos = image_dir or layout.child(path.parent, "images") or path
        ours, theirs = (layout.by_split(layout.subfolders(each)) for each in (path, photos))
        if "train" not in ours.keys() & theirs.keys():
            ours, theirs = {WHOLE: path}, {WHOLE: photos}
        return {
            split: functools.partial(_read, [theirs[split]], _listed_names(path), ours[split])
            for split in ours
            if split in theirs
        }
    home = layout.child(path, "images") or path
    splits = layout.by_split(layout.subfolders(home))
    folders = splits if "train" in splits else {WHOLE: home}
    names = _listed_names(path)
    return {
        split: functools.partial(_read, [layout.child(folder, "images") or folder], names)
        for split, folder in folders.items()
    }


def _described(path: Path, keys: dict[str, Any]) -> Parts:
    names = _names(path, keys["names"])
    roots = [path.parent / str(keys.get("path") or ""), path.parent]
    readers: dict[tuple[Path, ...], Any] = {}
    parts = {}
    for key, value in keys.items():
        split = layout.split_name(key)
        if split is None or value in ("", "null", "~"):
            continue
        given = [
            str(item).replace("\\", "/") for item in (value if isinstance(value, list) else [value])
        ]
        # Roboflow writes `../train/images` for a folder that lies beside the file.
        places = [
            next(
                (p for root in roots for p in (root / g, root / g.lstrip("./")) if p.exists()), None
            )
            for g in given
        ]
        found = tuple(place for place in places if place)
        if len(found) == len(given):
            # With one reader for two splits, validation is seen to be the training data.
            parts[split] = readers.setdefault(
                found, functools.partial(_read, list(found), names, has_pose="kpt_shape" in keys)
            )
        elif split == "train":
            raise UserError(
                f"{path}: `{key}` is {some(given)}, which does not exist. Mend the path."
            )
        else:
            logger.warning(
                "%s: `%s` is %s, which does not exist and is not used.", path, key, some(given)
            )
    if not parts:
        raise UserError(f"{path} has no `train`. Give the training images' folder there.")
    return parts


def _names(path: Path, value: Any) -> dict[int, str]:
    pairs = list(enumerate(value)) if isinstance(value, list) else value
    pairs = list(pairs.items()) if isinstance(pairs, dict) else pairs
    if not isinstance(pairs, list) or not all(
        str(n).isdigit() and isinstance(t, str) and t for n, t in pairs
    ):
        raise UserError(f"{path}: write `names` as a list, or as lines such as `0: person`.")
    return {int(number): classes.clean(text) for number, text in pairs}


def _listed_names(folder: Path) -> Names:
    for home in (folder, folder / "labels", folder.parent):
        if file := layout.child(home, *_NAME_LISTS):
            return dict(enumerate(classes.clean(line) for _, line in layout.numbered_lines(file)))
    return None


def _read(
    places: list[Path], names: Names, label_folder: Path | None = None, has_pose: bool = False
) -> Dataset:
    photos = [photo for place in places for photo in _photos(place)]
    if not photos:
        raise UserError(f"{some(places)} holds no images. Give the folder that does.")
    label_files = {
        photo: (label_folder / photo.relative_to(places[0])).with_suffix(".txt")
        if label_folder
        else _label_file(photo)
        for photo in photos
    }
    homes = sorted({file.parent for file in label_files.values()})
    present = {
        file.with_suffix(".txt"): file
        for home in filter(Path.is_dir, homes)
        for file in layout.entries(home)
        if file.suffix.lower() == ".txt" and file.name.casefold() not in _NAME_LISTS
    }
    bare = [photo.name for photo, file in label_files.items() if file not in present]
    if len(bare) == len(photos):
        raise UserError(
            f"{some(homes, 3)} holds no labels for the images in {some(places)}. Give COCO JSON, "
            "Pascal VOC XML, or a YOLO text file named as each image."
        )
    if bare:
        logger.warning(
            "%d image(s) have no label file and count as empty: %s.", len(bare), some(bare, 3)
        )
    spare = sorted(file.name for file in present.keys() - label_files.values())
    if spare and all(place.is_dir() for place in places):
        logger.warning("%d label file(s) have no image: %s.", len(spare), some(spare, 3))
    annotations = [
        (
            str(photo),
            Annotation(
                str(file),
                _parse(present[file], names, has_pose) if file in present else [],
                relative=True,
            ),
        )
        for photo, file in label_files.items()
    ]
    return boxes.from_files(some(places), annotations, names)


def _photos(place: Path) -> list[Path]:
    if place.is_dir():
        return layout.files_below(place)
    photos = []
    for number, line in layout.numbered_lines(place):
        if (photo := layout.locate(line, [place.parent, place.parent.parent])) is None:
            raise UserError(f"{place}:{number}: there is no file {line}. Mend or remove the line.")
        photos.append(photo)
    return photos


def _label_file(photo: Path) -> Path:
    """The same path with its last `images` as `labels`, if there is such a folder."""
    home = next((parent for parent in photo.parents if parent.name.casefold() == "images"), None)
    labels = _labels_beside(home) if home else None
    return (labels / photo.relative_to(home) if home and labels else photo).with_suffix(".txt")


def _labels_beside(home: Path) -> Path | None:
    return next(
        filter(Path.is_dir, (home.with_name(n) for n in ("labels", "Labels", "LABELS"))), None
    )


def _parse(path: Path, names: Names, has_pose: bool) -> list[Box]:
    """Keypoints follow the box, where they would pass for an outline."""
    found = []
    for number, line in layout.numbered_lines(path):
        place = f"{path}:{number}"
        # A comma between digits on a line with spaces is a decimal comma, and is refused below.
        cells = re.split(r"[,;]?\s+|;" if re.search(r"\s|;", line) else ",", line.rstrip(",;"))
        try:
            label, *values = map(float, cells[:5] if has_pose else cells)
        except ValueError:
            label, values = math.nan, []
        is_outline = len(values) >= 6 and len(values) % 2 == 0
        if not (label.is_integer() and label >= 0 and (len(values) == 4 or is_outline)):
            raise UserError(
                f"{place}: write `class x_centre y_centre width height`, not {line!r:.60}."
            )
        if not all(abs(value) <= _MOST_COORDINATE for value in values):
            raise UserError(f"{place}: give the box as shares of the image's sides, from 0 to 1.")
        if names is not None and int(label) not in names:
            raise UserError(f"{place}: the class {int(label)} has no name. Add it to `names`.")
        if is_outline:
            corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
        else:
            x, y, width, height = values
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        found.append(Box(corners, int(label)))
    return found
