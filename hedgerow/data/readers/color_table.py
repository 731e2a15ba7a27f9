"""A text file that names the class of each mask colour."""

import re
from pathlib import Path

from hedgerow.data import classes, masks
from hedgerow.data.readers import layout
from hedgerow.errors import UserError

IGNORED_NAMES = ("void", "ignore", "ignored", "unlabeled", "unlabelled")

_GAP = r"""[\s,;:|()\[\]"']"""
_COLOR = (
    rf"(?:(?P<r>\d{{1,3}}){_GAP}+(?P<g>\d{{1,3}}){_GAP}+(?P<b>\d{{1,3}})"
    r"|#(?P<hex>[0-9A-Fa-f]{6}))"
)
_COLOR_FIRST = re.compile(rf"{_GAP}*{_COLOR}{_GAP}+(?P<name>.*[^\W\d].*)")
_NAME_FIRST = re.compile(rf"(?:\d+[,;\t])?(?P<name>.*?[^\s,;:|]){_GAP}+{_COLOR}{_GAP}*")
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
        rgb = list(bytes.fromhex(match["hex"]) if match["hex"] else map(int, match.group(*"rgb")))
        if max(rgb) > 255:
            raise UserError(f"{path}:{number}: red, green and blue go up to 255. Mend the colour.")
        name = classes.clean(match["name"].strip("\"' "))
        if table.setdefault(masks.pack(*rgb), name) != name:
            raise UserError(f"{path}:{number}: this colour already has a class. Give each its own.")
    if not table:
        raise UserError(f"{path} has no colour. Write lines such as `sky,70,130,180`.")
    return table
