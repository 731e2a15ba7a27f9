"""Reads a list of image files with a value beside each, however it was separated and headed."""

import csv
import dataclasses
import io
import re
from pathlib import Path

from hedgerow.data.readers import layout
from hedgerow.errors import UserError
from hedgerow.inference import images

Row = tuple[int, list[str]]
"""A line's number and its cells."""

_SUFFIX = "|".join(re.escape(suffix) for suffix in images.SUFFIXES)
_SPACED = re.compile(rf"\s*(.+?(?:{_SUFFIX}))\s+(.+)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Table:
    header: list[str]
    """Empty if the file has none."""
    rows: list[Row]


def read(path: Path) -> Table:
    """The rows from the first that names an image. A title above the header is passed over."""
    text = layout.read_text(path)
    readings = [_separated(text, separator) for separator in ",;\t|"]
    rows = max([*readings, _spaced(text)], key=lambda rows: sum(map(_is_entry, rows)))
    first = next((place for place, row in enumerate(rows) if _is_entry(row)), None)
    if first is None:
        raise UserError(
            f"{path} has no line with an image's file name and a value beside it. "
            "Write lines such as `images/a.jpg,cat`."
        )
    above = rows[:first]
    for number, cells in above:
        if any(map(layout.is_image_name, cells)):
            raise UserError(f"{path}:{number}: this image has nothing beside it. Add its label.")
    header = above[-1][1] if above and sum(map(bool, above[-1][1])) > 1 else []
    # Joined files repeat their header.
    return Table(header, [row for row in rows[first:] if row[1] != header])


def _is_entry(row: Row) -> bool:
    return sum(map(bool, row[1])) > 1 and any(map(layout.is_image_name, row[1]))


def _separated(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        return _tidy([(reader.line_num, cells) for cells in reader])
    except csv.Error:
        return []


def _spaced(text: str) -> list[Row]:
    """Splits after the first file name, which may itself hold spaces."""
    lines = enumerate(text.splitlines(), 1)
    rows = _tidy(
        [(n, list(m.groups()) if (m := _SPACED.fullmatch(line)) else [line]) for n, line in lines]
    )
    first = next((place for place, row in enumerate(rows) if _is_entry(row)), 0)
    heads = rows[first - 1][1][0].split() if first else []
    fewest = min((1 + len(cells[1].split()) for _, cells in rows if len(cells) > 1), default=0)
    # Only a header that fits the rows tells further columns from a label of several words.
    if not len(heads) == fewest > 2:
        return rows
    return [
        (n, [cells[0], *cells[1].rsplit(None, fewest - 2)] if len(cells) > 1 else cells[0].split())
        for n, cells in rows
    ]


def _tidy(rows: list[Row]) -> list[Row]:
    tidy = []
    for number, cells in rows:
        stripped = [cell.strip() for cell in cells]
        while stripped and not stripped[-1]:
            stripped.pop()
        is_comment = stripped and stripped[0].startswith("#") and not _is_entry((number, stripped))
        if stripped and not is_comment:
            tidy.append((number, stripped))
    return tidy
