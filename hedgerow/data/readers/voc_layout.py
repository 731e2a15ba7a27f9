"""Pascal VOC's folders and its `ImageSets` lists of names."""

from pathlib import Path

from hedgerow.data.readers import layout
from hedgerow.data.records import WHOLE
from hedgerow.errors import UserError


def lists(path: Path, kind: str) -> dict[str, Path]:
    """The list of each split below `ImageSets/kind`, or `path` itself if it is such a list."""
    if path.is_file():
        return {WHOLE: path} if path.parent.parent.name.casefold() == "imagesets" else {}
    sets = layout.child(path, "ImageSets")
    home = layout.child(sets, kind) if sets else None
    files = [file for file in layout.entries(home) if file.suffix.lower() == ".txt"] if home else []
    found = layout.by_split(files)
    if both := next((file for file in files if file.stem.casefold() == "trainval"), None):
        if "train" not in found:
            found.pop("validation", None)
        found["trainval" if "train" in found else "train"] = both
    return found


def root_of(listing: Path) -> Path:
    return listing.absolute().parents[2]


def folder(root: Path, *names: str) -> Path:
    if (found := layout.child(root, *names)) is None:
        raise UserError(
            f"{root} has no {names[0]} folder, which the Pascal VOC layout needs. Add it."
        )
    return found


def by_stem(home: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    files = layout.files_below(home, suffixes)
    return {file.relative_to(home).with_suffix("").as_posix(): file for file in files}


def listed(listing: Path, home: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The file in `home` of each name in `listing`."""
    files, found = by_stem(home, suffixes), []
    for number, line in layout.numbered_lines(listing):
        name = line.strip('"').replace("\\", "/")
        file = files.get(name) or files.get(name.rpartition(".")[0])
        if file is None:
            raise UserError(f"{listing}:{number}: {home} has no file for {name}. Mend the line.")
        found.append(file)
    return found
