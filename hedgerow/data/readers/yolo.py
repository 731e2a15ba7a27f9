"""Finds YOLO's images and text labels: from a dataset YAML, Darknet's files, or the folders."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs import yaml_text
from hedgerow.data.readers import annotated, dividing, split_names, user_files, yolo_labels
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.request import Request
from hedgerow.data.readers.yolo_classes import NAME_LISTS, Classes, darknet_keys
from hedgerow.data.records import WHOLE, Dataset, Parts, UnlabelledError
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Split:
    places: tuple[Path, ...]
    """Folders of images, or lists of them."""
    label_folder: Path | None = None
    """If the labels are neither beside the images nor in the `labels` that matches `images`."""


def find_described(request: Request) -> Parts:
    """A dataset YAML or Darknet's `.data` file, or a folder that has one."""
    tree, path = request.tree, request.path
    suffixes = ".yaml", ".yml", ".data"
    files = (
        tree.files(path, *suffixes)
        if path.is_dir()
        else [path] * path.name.lower().endswith(suffixes)
    )
    contents = {file: _keys(file) for file in files}
    described = {
        file: keys
        for file, keys in contents.items()
        if file.suffix.lower() != ".data" and ("names" in keys or {"nc", "train"} <= keys.keys())
    }
    # Without a validation list, Darknet's file says no more than the folder does.
    described = described or {
        file: keys
        for file, keys in contents.items()
        if file == path
        or (file.suffix.lower() == ".data" and _place(tree, file, keys, keys.get("valid", "")))
    }
    if len(described) > 1:
        raise UserError(f"{path} has several dataset files: {some(described)}. Give one's path.")
    if not described:
        return {}
    file, keys = described.popitem()
    splits = _described_splits(tree, tree.use(file), keys)
    return _parts(request, splits, Classes(tree, file.parent, file, keys), "kpt_shape" in keys)


def find_in_folder(request: Request) -> Parts:
    """`images` and `labels` folders, with splits above or below them, or labels beside images."""
    tree, path = request.tree, request.path
    if path.is_file():
        is_list = path.suffix.lower() == ".txt"
        return (
            _parts(request, {WHOLE: _Split((path,))}, Classes(tree, path.parent)) if is_list else {}
        )
    if request.image_dir or path.name.casefold() == "labels":
        photos = request.image_dir or tree.subfolder(path.parent, "images") or path
        ours, theirs = (split_names.by_split(tree.subfolders(each)) for each in (path, photos))
        if "train" not in ours.keys() & theirs.keys():
            ours, theirs = {WHOLE: tree.subfolder(path, "labels") or path}, {WHOLE: photos}
        splits = {s: _Split((theirs[s],), ours[s]) for s in ours if s in theirs}
    else:
        home = tree.subfolder(path, "images") or path
        folders = split_names.by_split(filter(tree.has_images, tree.subfolders(home)))
        # Darknet's lists say more than the names of its folders do.
        is_listed = "train" in dividing.lists(request) and not split_names.split_name(
            folders.get("train", home).name
        )
        folders = folders if "train" in folders and not is_listed else {WHOLE: home}
        splits = {s: _Split((tree.subfolder(f, "images") or f,)) for s, f in folders.items()}
    if not any(any(_label_files(request, split).values()) for split in splits.values()):
        return {}
    return _parts(request, splits, Classes(tree, path))


def _keys(file: Path) -> dict[str, Any]:
    if file.suffix.lower() == ".data":
        return darknet_keys(file)
    content = yaml_text.read(file, as_text=True).value
    return (
        {key.casefold(): value for key, value in content.items()}
        if isinstance(content, dict)
        else {}
    )


def _described_splits(tree: Tree, file: Path, keys: dict[str, Any]) -> dict[str, _Split]:
    splits: dict[str, _Split] = {}
    for key, value in keys.items():
        split = split_names.split_name(key)
        # Darknet's `eval` names a metric.
        if (
            split is None
            or value in ("", "null", "~", [])
            or (key, file.suffix) == ("eval", ".data")
        ):
            continue
        given = [str(item) for item in (value if isinstance(value, list) else [value])]
        found = tuple(filter(None, (_place(tree, file, keys, name) for name in given)))
        if len(found) == len(given):
            splits.setdefault(split, _Split(found))
        elif split == "train":
            raise UserError(
                f"{file}: `{key}` is {some(given)}, which does not exist. Mend the path."
            )
        else:
            logger.warning(
                "%s: `%s` is %s, which does not exist and is not used.", file, key, some(given)
            )
    if not splits:
        raise UserError(f"{file} has no `train`. Give the training images' folder there.")
    return splits


def _place(tree: Tree, file: Path, keys: dict[str, Any], given: str) -> Path | None:
    """The folder or list that a dataset file names, perhaps by another machine's path."""
    name = given.replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    roots = file.parent / str(keys.get("path") or "").replace("\\", "/"), file.parent
    # Roboflow writes `../train/images` for a folder that lies beside the file.
    beside = [root.joinpath(*parts) for root in roots if name.startswith("../") and parts]
    if found := next(
        (p for p in (*beside, *(root / name for root in roots)) if name and _exists(p)), None
    ):
        return found
    # The ending must keep the split's name, or `val/images` would be taken for `images`.
    last = max(
        (at for at, part in enumerate(parts) if split_names.split_in(user_files.stem(part))),
        default=len(parts) - 1,
    )
    return next(
        filter(None, (_in_any_case(tree, file.parent, parts[start:]) for start in range(last + 1))),
        None,
    )


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):  # Such as a name that is too long.
        return False


def _in_any_case(tree: Tree, home: Path, parts: Sequence[str]) -> Path | None:
    for part in parts:
        if len(found := tree.folder(home).named(part)) != 1:
            return None
        home /= found[0]
    return home


def _parts(
    request: Request, splits: dict[str, _Split], classes: Classes, has_pose: bool = False
) -> Parts:
    labels = functools.cache(functools.partial(_label_files, request))

    def read(split: _Split) -> Dataset:
        # The training data's class list comes first, whichever split is read first.
        for each in (splits.get("train", split), *splits.values()):
            classes.learn(file.parent for file in labels(each).values() if file)
        return _read(request, split, labels(split), classes, has_pose)

    # With one reader for two splits, validation is seen to be the training data.
    readers = {split: functools.partial(read, split) for split in splits.values()}
    return {name: readers[split] for name, split in splits.items()}


def _read(
    request: Request,
    split: _Split,
    labels: dict[Path, Path | None],
    classes: Classes,
    has_pose: bool,
) -> Dataset:
    source = some(split.places)
    if not labels:
        raise UnlabelledError(f"{source} holds no images", "Give the folder that does.")
    bare = [photo.name for photo, file in labels.items() if file is None]
    if len(bare) == len(labels):
        raise UnlabelledError(
            f"{source} holds no labels for its images",
            "Give a YOLO text file named as each image, beside it or in `labels`.",
        )
    if bare:
        logger.warning(
            "%d image(s) have no label file and count as empty: %s.", len(bare), some(bare, 3)
        )
    owners: dict[Path, Path] = {}
    for photo, file in labels.items():
        if file and (other := owners.setdefault(request.tree.use(file), photo)) != photo:
            raise UserError(f"{file} could label either {other} or {photo}. Rename one of them.")
    entries = yolo_labels.entries(labels, classes, has_pose, request.task == "segmentation")
    highest = max((box.class_id for _, each in entries for box in each.boxes), default=0)
    return annotated.dataset(request, source, entries, classes.names(), classes.naming(highest))


def _label_files(request: Request, split: _Split) -> dict[Path, Path | None]:
    """Each image's label file, if it has one."""
    tree = request.tree

    @functools.cache
    def label_folder(folder: Path) -> Path:
        if split.label_folder:
            return split.label_folder / folder.relative_to(split.places[0])
        return _label_folder(tree, folder)

    found: dict[Path, Path | None] = {}
    for place in split.places:
        for photo in (
            tree.images_below(place) if place.is_dir() else dividing.listed_images(request, place)
        ):
            home, name = label_folder(photo.parent), f"{photo.stem}.txt"
            matches = [] if name.casefold() in NAME_LISTS else tree.folder(home).named(name)
            matches = matches or tree.folder(home).named(f"{photo.name}.txt")
            found[photo] = home / matches[0] if matches else None
    return found


def _label_folder(tree: Tree, folder: Path) -> Path:
    """The same path with its last `images` as `labels`, if there is such a folder."""
    home = next(
        (p for p in (folder, *folder.parents) if p.name.casefold() in ("images", "jpegimages")),
        None,
    )
    labels = tree.subfolder(home.parent, "labels") if home else None
    if not (home and labels):
        return folder
    return _in_any_case(tree, labels, folder.relative_to(home).parts) or folder
