"""Tells from their names which classes a mirror would change, and into which."""

import functools
import re
import unicodedata
from collections.abc import Sequence

from hedgerow.data import keypoints

_SIDE = re.compile(r"((?<![A-Za-z])(left|right|LEFT|RIGHT)|Left|Right)(?![a-z])")
# Alone, many of these mean something else, as "links" and "sol" do. So both must occur.
_OPPOSITE_WORDS = (
    ("l", "r"),
    ("east", "west"),
    ("cw|clockwise", "ccw|(counter|anti) ?clockwise"),
    ("link(s|e[nrs]?)", "recht(s|e[nrs]?)"),
    ("gauches?", "droite?s?"),
    ("izquierd[ao]s?", "derech[ao]s?"),
    ("esquerd[ao]s?", "direit[ao]s?"),
    ("sinistr[aeio]", "destr[aeio]"),
    ("vänster|venstre", "höger|højre|høyre"),
    ("lew[aeoy]", "praw[aeoy]"),
    ("sola?", "sağa?"),
    ("kiri", "kanan"),
    ("trái", "phải"),
    (r"(на|в|с)?л[еі]в\w+", r"(на|в|с)?прав\w+"),  # noqa: RUF001
)
# Signs, and words of scripts that join them to their neighbours.
_OPPOSITE_SIGNS = (
    ("[←⇐⬅◀↖↙↰↩↺<]", "[→⇒➡▶↗↘↱↪↻>]"),
    ("左", "右"),
    ("왼|좌", "오른|우"),
    ("يسار|يسر", "يمين|يمن"),
)
_OPPOSITES = (*((rf"\b({a})\b", rf"\b({b})\b") for a, b in _OPPOSITE_WORDS), *_OPPOSITE_SIGNS)
_LEAST_CHARACTERS = 10


def sided_classes(names: Sequence[str]) -> list[str]:
    """Returns the classes that are named for a side or a direction, or are letters and digits."""
    sided = {name for name in names if _SIDE.search(name)}
    words = {name: _as_words(name) for name in names}
    for pair in _OPPOSITES:
        one, other = ({name for name in names if re.search(side, words[name])} for side in pair)
        if one and other and one != other:
            sided |= one | other
    characters = [name for name in names if _is_character(name)]
    if len(characters) >= max(_LEAST_CHARACTERS, len(names) / 2):
        sided.update(characters)
    return [name for name in names if name in sided]


@functools.cache
def class_flips(names: tuple[str, ...]) -> tuple[int, ...] | None:
    """Returns the class that each becomes in a mirror, or None if that is not known for all.

    Only "left" and "right" are trusted to swap: a mirrored letter `L` is no `R`.
    """
    sided = sided_classes(names)
    opposites = keypoints.opposites(sided)
    if opposites is None or not all(map(_SIDE.search, sided)):
        return None
    partners = {name: sided[other] for name, other in zip(sided, opposites, strict=True)}
    if any(name == partner for name, partner in partners.items()):
        return None
    places = {name: number for number, name in enumerate(names)}
    return tuple(places[partners.get(name, name)] for name in names)


def _as_words(name: str) -> str:
    """Lowers a name, and parts its words by spaces, whether it is `turn_left` or `turnLeft`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\d-]", " ", unicodedata.normalize("NFC", name))
    return parted.lower()


def _is_character(name: str) -> bool:
    # Only a letter that has a case counts, since one Chinese character is often a whole word.
    return len(name) == 1 and (name.isdigit() or name.lower() != name.upper())
