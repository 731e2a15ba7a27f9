"""Reads a text file that names the class of each mask colour."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from hedgerow.data import classes, masks
from hedgerow.data.readers import user_files
from hedgerow.data.records import Naming
from hedgerow.errors import UserError

IGNORED_NAMES = ("void", "ignore", "ignored", "unlabeled", "unlabelled", "__ignore__")
USUAL_FILES = ("labelmap.txt", "label_colors.txt", "class_dict.csv")
"""As CVAT and CamVid name theirs."""

_GAP = r"""[\s,;:|()\[\]"']"""
# A table that has been through a data frame may have 128.0 for 128.
_RGB = f"{_GAP}+".join(rf"(?P<{channel}>\d{{1,3}})(?:\.0+)?" for channel in "rgb")
_COLOR = rf"(?:{_RGB}|#(?P<hex>[0-9A-Fa-f]{{6}}))"
_COLOR_FIRST = re.compile(rf"{_GAP}*{_COLOR}{_GAP}+(?P<name>.*[^\W\d].*)")
_NAME_FIRST = re.compile(rf"(?:\d+[,;\t])?(?P<name>.*?[^\s,;:|]){_GAP}+{_COLOR}{_GAP}*")
_CHANNEL = re.compile(r"\b(?:r|g|b|red|green|blue)\b")
_NAME_HEADINGS = ("name", "class", "label", "category")
_MAX_LINE = 200


def read(path: Path) -> tuple[dict[int, str], Naming]:
    """Returns each packed colour's name, in the file's order. A name may come first or last."""
    table: dict[int, str] = {}
    naming = Naming()
    order = "rgb"
    lines = _without_other_columns(user_files.read_text(path).splitlines())
    for number, text in enumerate(lines, 1):
        line, place = text.strip().strip(",;"), f"{path}:{number}"
        if entry := _entry(line, order, place):
            if table.setdefault(*entry) != entry[1]:
                raise UserError(f"{place}: this colour already has a class. Give each its own.")
            naming.places.setdefault(entry[1], place)
            if _is_broken(entry[1], line):
                naming.doubts.append(
                    f"{place}: the name {entry[1]!r} seems to hold part of a colour. Give each "
                    "line one name and three numbers, with quotes around a name that has numbers."
                )
        elif not table and not re.search(r"\d[\s,;]+\d", line):
            # A title or a header, which may put the channels in another order, as OpenCV does.
            initials = "".join(word[0] for word in _CHANNEL.findall(line.casefold()))
            order = initials if sorted(initials) == sorted(order) else order
        elif line and not line.startswith("#"):
            raise UserError(f"{place}: write a name and a colour, as in `sky,70,130,180`.")
    if not table:
        raise UserError(f"{path} has no colour. Write lines such as `sky,70,130,180`.")
    return table, naming


def _is_broken(name: str, line: str) -> bool:
    """Whether a line has more than one name and colour, as `sky 0 0 255 road 9 9 9` does."""
    if re.search(r"\d[\s,;]+\d+[\s,;]+\d|#[0-9A-Fa-f]{6}", name) or line.count('"') % 2:
        return True
    # Between spaces, `lane 1 70 130 180` may as well be a lane with four channels.
    return re.search(r"(?<!\S)\d+ +\d+ +\d+ +\d+(?!\S)", line) is not None


def _without_other_columns(lines: list[str]) -> Iterator[str]:
    """Reduces each line to its name and channels, if a header says which columns those are."""
    places: list[int] = []
    separator = ","
    for line in lines:
        if places and len(line) <= _MAX_LINE:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if len(cells) > max(places) and any(cells):
                line = '"{}",{},{},{}'.format(*(cells[place] for place in places))
        elif not places:
            separator = max(",;\t", key=line.count)
            headings = [cell.strip("\"' ").casefold() for cell in line.split(separator)]
            names = [headings.index(name) for name in _NAME_HEADINGS if name in headings]
            channels = [place for place, text in enumerate(headings) if _CHANNEL.fullmatch(text)]
            places = [names[0], *channels] if names and len(channels) == 3 else []
        yield line


def _entry(line: str, order: str, place: str) -> tuple[int, str] | None:
    if len(line) > _MAX_LINE:
        return None
    match = _COLOR_FIRST.fullmatch(line) or _NAME_FIRST.fullmatch(line)
    # A separator inside the name means a column too many, unless the name is in quotes.
    if match is None or re.fullmatch(r"""[^"']*[,;\t].*""", match["name"]):
        return None
    numbers = dict(zip(order, match.group(*"rgb"), strict=True))
    rgb = list(bytes.fromhex(match["hex"]) if match["hex"] else (int(numbers[c]) for c in "rgb"))
    if max(rgb) > 255:
        raise UserError(f"{place}: red, green and blue go up to 255. Mend the colour.")
    return masks.pack(*rgb), classes.clean(match["name"].strip("\"' "))
