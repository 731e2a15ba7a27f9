"""Reads the names of YOLO's class numbers, from a YAML file or a list in any label folder."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hedgerow.data import classes
from hedgerow.data.readers import user_files, yolo_description
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.yolo_description import Description
from hedgerow.data.records import Naming
from hedgerow.errors import UserError, some

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
# `# Recycling` is a comment, and `#1 PET` a class.
_COMMENT = re.compile(r"#+(\s+\D.*)?")

Names = dict[int, str]


class Classes:
    """Numbers every folder's classes alike, by their names.

    Args:
        root: The data set's folder.
        described: Its YAML or `.data` file, if one gave the splits.
    """

    def __init__(self, tree: Tree, root: Path, described: Description | None = None) -> None:
        if described is None and (files := tree.files(root, yolo_description.DARKNET)):
            described = yolo_description.read(tree.use(files[0]))
        keys = described.keys if described else {}
        self._tree, self._root, self._naming = tree, root, Naming()
        self._described = described.file if described else None
        self._count = _count(self._described, keys.get("nc") or keys.get("classes"))
        self._is_fixed = bool(described and not described.is_darknet and "names" in keys)
        self._names = _from_yaml(self._described, keys["names"]) if self._is_fixed else {}
        self._list = self._nearest_list(root, root / "labels", root.parent)
        if isinstance(keys.get("names"), str):
            self._list = tree.file(root, re.split(r"[/\\]", keys["names"])[-1]) or self._list
        # For each folder of labels, the id that each of its numbers means.
        self._ids: dict[Path, dict[int, int] | None] = {}
        self._lists: set[tuple[str, ...]] = set()
        # The lines such as `#glass`, which may be comments.
        self._hashed: list[str] = []

    def learn(self, folders: Iterable[Path]) -> None:
        """Reads the class list of each of these folders of labels."""
        for folder in folders:
            if folder not in self._ids:
                self._ids[folder] = self._ids_in(folder)

    def id_of(self, number: int, file: Path, line: int) -> int:
        """Returns the shared id of a class number, which stands at `file` and `line`."""
        ids = self._ids[file.parent]
        if ids is None and self._names:
            if len(self._lists) > 1:
                raise UserError(f"{file.parent} has no class list, and the others differ. Add one.")
            ids = self._ids[file.parent] = {each: each for each in self._names}
        if ids is None and (self._count is None or number < self._count):
            return number
        if ids is None or number not in ids:
            count = self._count if ids is None else len(ids)
            raise UserError(
                f"{file}:{line}: the class {number} has no name, as there are {count} from 0 on. "
                "Mend the line, or add the class to the list."
            )
        return ids[number]

    def names(self) -> Names | None:
        return dict(self._names) or {n: str(n) for n in range(self._count or 0)} or None

    def naming(self, highest: int) -> Naming:
        """Returns the names' places and suspected faults, given the `highest` class in use."""
        doubts = list(self._naming.doubts)
        if self._names and self._count not in (None, len(self._names)):
            doubts.append(
                f"{self._described} counts {self._count} classes, but {len(self._names)} are "
                f"named: {some(self._names.values())}. Correct the count or the names."
            )
        if self._hashed and highest < len(self._names) - len(self._hashed):
            doubts.append(
                f"{self._hashed[0]} may be a class or a comment. For a comment, put a space after "
                f"the #. {classes.IF_MEANT}"
            )
        return Naming(self._naming.places, doubts, has_ids=not self._is_fixed)

    def _ids_in(self, folder: Path) -> dict[int, int] | None:
        above = (each for each in (folder, *folder.parents) if each.is_relative_to(self._root))
        inner = self._nearest_list(*(each for each in above if each != self._root))
        if self._is_fixed:
            self._compare(inner or self._nearest_list(self._root))
            return {number: number for number in self._names}
        if (file := inner or self._list) is None:
            return None
        own = self._read(self._tree.use(file))
        if self._list and self._read(self._list) == own:
            self._tree.use(self._list)
        self._lists.add(tuple(own.values()))
        self._names = self._names or dict(own)
        ids = {name: number for number, name in self._names.items()}
        for name in own.values():
            self._names.setdefault(ids.setdefault(name, len(self._names)), name)
        return {number: ids[name] for number, name in own.items()}

    def _compare(self, file: Path | None) -> None:
        """Notes a conflict if a class list and the YAML give one name different numbers."""
        listed = self._read(file) if file else {}
        ids = {name: number for number, name in self._names.items()}
        moved = [name for n, name in listed.items() if name in ids and self._names.get(n) != name]
        if moved:
            self._naming.doubts.append(
                f"{file} and {self._described} give {some(moved)} other numbers. Correct or "
                "remove the one that is wrong."
            )
        elif file and listed == self._names:
            self._tree.use(file)

    def _read(self, file: Path) -> Names:
        lines = [each for each in user_files.filled_lines(file) if not _COMMENT.fullmatch(each[1])]
        classes.check_count(len(lines), file)
        for number, line in lines:
            place = self._naming.places.setdefault(classes.clean(line), f"{file}:{number}")
            if re.match(r"#[^\d\s]", line) and (entry := f"{place}: {line!r}") not in self._hashed:
                self._hashed.append(entry)
        return {number: classes.clean(line) for number, (_, line) in enumerate(lines)}

    def _nearest_list(self, *folders: Path) -> Path | None:
        for folder in folders:
            listed = self._tree.file(folder, *_NAME_LISTS)
            if listed and not self._tree.folder(folder).images_called(listed.stem):
                return listed
            if len(others := self._tree.files(folder, ".names")) == 1:
                return others[0]
        return None


def _count(file: Path | None, value: Any) -> int | None:
    if not isinstance(value, str) or value in ("null", "~"):
        return None
    if not re.fullmatch(r"[0-9]{1,18}(\.0)?", value):
        raise UserError(f"{file}: the count of classes is {value!r:.40}. Write a whole number.")
    classes.check_count(count := int(value.removesuffix(".0")), file)
    return count


def _from_yaml(file: Path | None, value: Any) -> Names:
    pairs = list(enumerate(value)) if isinstance(value, list) else value
    pairs = list(pairs.items()) if isinstance(pairs, dict) else pairs
    if not isinstance(pairs, list) or not all(
        re.fullmatch(r"[0-9]{1,9}", str(n)) and isinstance(t, str) and t.strip() for n, t in pairs
    ):
        raise UserError(
            f"{file}: write `names` as a list, or as lines such as `0: person`, with quotes around "
            "a name that has a #."
        )
    return {int(number): classes.clean(text) for number, text in pairs}
