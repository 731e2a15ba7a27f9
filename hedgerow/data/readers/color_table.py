"""A text file that names the class of each mask colour."""

import re
from pathlib import Path

from hedgerow.data import classes, masks
from hedgerow.data.readers import layout
from hedgerow.errors import UserError

IGNORED_NAMES = ("void", "ignore", "ignored", "unlabeled", "unlabelled")

_GAP = r"""[\s,;:|()\[\]"']"""
_COLOR = rf"(?:(\d{{1,3}}){_GAP}+(\d{{1,3}}){_GAP}+(\d{{1,3}})|#([0-9A-Fa-f]{{6}}))"
_NAME_FIRST = re.compile(rf"(?P<name>.*?[^\s,;:|]){_GAP}+{_COLOR}{_GAP}*")
_COLOR_FIRST = re.compile(rf"{_GAP}*{_COLOR}{_GAP}+(?P<name>.+)")
_MAX_LINE = 200


def read(path: Path) -> dict[int, str]:
    """Each packed colour's name, in the file's order. The name may come first or last."""
    table: dict[int, str] = {}
    for number, text in enumerate(layout.read_text(path).splitlines(), 1):
        line = text.strip().strip(",;")
        match = len(line) <= _MAX_LINE and (
            _COLOR_FIRST.fullmatch(line) or _NAME_FIRST.fullmatch(line)
        )
        if not match:
            # Until the first colour, a line with no run of numbers is a title or a header.
            heading = not table and not re.search(r"\d[\s,;]+\d", line)
            if heading or not line or line.startswith("#"):
                continue
            raise UserError(f"{path}:{number}: write a name and a colour, as in `sky,70,130,180`.")
        *decimal, hexadecimal = (
            part for at, part in enumerate(match.groups(), 1) if at != match.re.groupindex["name"]
        )
        rgb = list(bytes.fromhex(hexadecimal)) if hexadecimal else [int(part) for part in decimal]
        if max(rgb) > 255:
            raise UserError(f"{path}:{number}: red, green and blue go up to 255. Mend the colour.")
        name = classes.clean(match["name"].strip("\"'"))
        if table.setdefault(masks.pack(*rgb), name) != name:
            raise UserError(f"{path}:{number}: this colour already has a class. Give each its own.")
    if not table:
        raise UserError(f"{path} has no colour. Write lines such as `sky,70,130,180`.")
    return table
