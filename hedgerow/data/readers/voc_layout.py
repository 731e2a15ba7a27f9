"""Pascal VOC's folders and its `ImageSets` lists of names."""

from collections.abc import Iterable
from pathlib import Path

from hedgerow.data.readers import split_names, user_files
from hedgerow.data.readers.layout import Tree
from hedgerow.data.records import WHOLE, UnlabelledError
from hedgerow.errors import UserError, some


def lists(tree: Tree, path: Path, kind: str) -> dict[str, Path]:
    """Finds each split's list in `ImageSets/kind`, or takes `path` itself if it is such a list."""
    if path.is_file():
        is_list = path.parent.parent.name.casefold() == "imagesets"
        return {WHOLE: tree.use(path)} if is_list else {}
    sets = tree.subfolder(path, "ImageSets")
    home = tree.subfolder(sets, kind) if sets else None
    files = tree.files(home, ".txt") if home else []
    # Those such as `cat_train.txt` say which images hold one class.
    found = split_names.by_split(file for file in files if not split_names.parse(file.stem)[1])
    if both := next((file for file in files if file.stem.casefold() == "trainval"), None):
        if "train" not in found:
            found.pop("validation", None)
        found["trainval" if "train" in found else "train"] = both
    return {split: tree.use(file) for split, file in found.items()}


def default_list(tree: Tree, root: Path, kind: str) -> Path | None:
    """Finds the list that CVAT writes for a task that is in no split."""
    return tree.file(root / "ImageSets" / kind, "default.txt")


def root_of(listing: Path) -> Path:
    return listing.absolute().parents[2]


def folder(tree: Tree, root: Path, *names: str) -> Path:
    if (found := tree.subfolder(root, *names)) is None:
        raise UserError(
            f"{root} has no {names[0]} folder, which the Pascal VOC layout needs. Add it."
        )
    return found


def by_stem(home: Path, files: Iterable[Path]) -> dict[str, list[Path]]:
    """Groups `files` by their folded paths within `home`, without suffixes."""
    return user_files.by_folded(files, lambda f: user_files.stem(f.relative_to(home).as_posix()))


def listed(listing: Path, home: Path, candidates: Iterable[Path]) -> list[Path]:
    """Returns the file that each line of `listing` names, among the `candidates` in `home`."""
    known, found, missing = by_stem(home, candidates), [], []
    for number, line in user_files.numbered_lines(listing):
        name = line.strip('"').replace("\\", "/")
        base = name.rpartition("/")[2]
        keys = map(user_files.fold, (name, user_files.stem(name), base, user_files.stem(base)))
        files = next(filter(None, map(known.get, keys)), [])
        files = (
            [f for f in files if f.name == base] or [f for f in files if f.stem == base] or files
        )
        if len(files) > 1:
            raise UserError(f"{listing}:{number}: {name} could be any of {some(files)}. Keep one.")
        found += files
        if not files:
            missing.append(f"{listing}:{number}: {home} has no file for {name}")
    if missing and not found:
        raise UnlabelledError(missing[0], "Mend the list.")
    if missing:
        raise UserError(f"{missing[0]}. Mend the line.")
    return found
