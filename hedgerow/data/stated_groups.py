"""Reads the groups that `task.group_by` states: by folder, by a column or by a pattern."""

import json
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from hedgerow.data import file_names
from hedgerow.data.members import Member, Part
from hedgerow.data.readers import table, user_files
from hedgerow.data.readers.layout import Tree
from hedgerow.errors import UserError, some

_PLAIN = re.compile(r"[\w -]+")


def groups_of(members: Sequence[Member], rule: str) -> dict[Member, Hashable]:
    """The group of each member that `rule` says something of."""
    if rule == "auto":
        return {}
    if rule == "folder":
        return {member: os.path.dirname(member.record.name) for member in members}
    found = _by_column(members, rule) or _by_pattern(members, rule)
    # A mistyped column would otherwise pass for a pattern.
    if not found or (_PLAIN.fullmatch(rule) and set(found.values()) == {rule}):
        raise UserError(
            f"task.group_by is {rule}, which is no column of a table or COCO file in "
            f"{some(dict.fromkeys(member.part.home for member in members))}, and no pattern that "
            f"tells names such as {os.path.basename(members[0].record.name)} apart. Give auto, "
            r"folder, none, a column's name, or a pattern such as ^(patient\d+)_."
        )
    return found


def _by_pattern(members: Sequence[Member], rule: str) -> dict[Member, Hashable]:
    """By what the pattern's parentheses match, or else by its whole match."""
    try:
        pattern = re.compile(rule)
    except re.error:
        return {}
    names = (m.file if "/" in rule else os.path.basename(m.record.name) for m in members)
    found = zip(members, map(pattern.search, names), strict=True)
    return {member: match.groups() or match[0] for member, match in found if match}


def _by_column(members: Sequence[Member], heading: str) -> dict[Member, Hashable]:
    parts = dict.fromkeys(member.part for member in members)
    cells = {part: _cells(part, heading) for part in parts}
    found: dict[Member, Hashable] = {}
    for member in members:
        steps = user_files.fold(member.file).split("/")
        # A table may give a longer or a shorter path than ours, or only an id.
        keys = [*("/".join(steps[n:]) for n in range(len(steps))), file_names.stem(steps[-1])]
        values = next(filter(None, map(cells[member.part].get, keys)), set())
        if len(values) > 1:
            raise UserError(
                f"{member.record.name} has {some(sorted(values))} as its {heading}. Give it one, "
                "and name each image by its path from the data's folder."
            )
        if values:
            found[member] = min(values)
    return found


def _cells(part: Part, heading: str) -> dict[str, set[str]]:
    """The column's values by each ending of a file's path, from the files that describe `part`."""
    used = part.subset.origin.used if part.subset.origin else set()
    found: dict[str, set[str]] = {}
    for path in sorted({*used, *Tree().files(part.home, *table.SUFFIXES)}):
        for name, value in _rows(path, heading):
            steps = user_files.fold(name).replace("\\", "/").split("/")
            for start in range(len(steps) if value else 0):
                found.setdefault("/".join(steps[start:]), set()).add(user_files.fold(value))
    return found


def _rows(path: Path, heading: str) -> Iterator[tuple[str, str]]:
    """Each image that a table or a COCO file names, with its value under `heading`."""
    suffix, wanted = path.suffix.lower(), table.normalized(heading)
    if suffix in table.SUFFIXES:
        if any(wanted in map(table.normalized, cells) for _, cells in table.first_rows(path)):
            content = table.read(path)
            if (column := content.column(wanted)) is not None:
                values = (table.strip_zeros(cell).strip() for cell in content.cells(column))
                yield from zip(content.cells(content.file_column()), values, strict=True)
    elif suffix == ".json" and isinstance(coco := json.loads(user_files.read_text(path)), dict):
        for image in coco.get("images", ()):
            if image.get(heading) is not None:
                yield str(image["file_name"]), str(image[heading])
