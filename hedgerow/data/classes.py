"""Decides a model's classes, and renumbers each split's labels to agree with them by name."""

import dataclasses
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from hedgerow.configs.models import MAX_CLASSES
from hedgerow.data.records import Naming, Record, Subset
from hedgerow.errors import UserError, nearest, some

logger = logging.getLogger(__name__)

UNNAMED = "object"
"""The one class of a format that tells objects apart, and has no classes."""
IF_MEANT = "If that is as meant, list all the classes in task.class_names."
# What spreadsheets, databases, R and pandas write into an empty cell.
_MISSING = frozenset(
    {"NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "undefined"}
    | {"#N/A", "#NV", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
    | {"N/a", "N.A.", "n.a.", "#NA", "#n/a", "-nan", "-NaN", "NaT", "(null)", "<null>", "(blank)"}
)
# Among names these may be classes.
_MISSING_AMONG_NUMBERS = _MISSING | {"None", "none", "na", "Null", "NAN", "Nan", "nil", "missing"}
# These are classes only in a set of characters.
_BLANKS = frozenset({"?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"})


def clean(name: str) -> str:
    """Puts a name on one line for `labels.txt`, and joins the accents that macOS stores apart."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", "").split()))


def numbered(names: Iterable[str]) -> dict[int, str]:
    """Gives each distinct name an id: its value if all are numbers, else its sorted place."""
    distinct = set(names)
    if all(map(_is_number, distinct)) and len(set(map(int, distinct))) == len(distinct):
        return dict(sorted((int(name), name) for name in distinct))
    return dict(enumerate(sorted(distinct)))


class Collector:
    """Gives names ids as a reader meets them, and their final order once all are known."""

    def __init__(self) -> None:
        self.naming = Naming()
        self._ids: dict[str, int] = {}

    def id_of(self, text: str, place: str) -> int:
        name = clean(text)
        if name not in self._ids:
            if not name:
                raise UserError(f"{place}: a class has no name. Give it one.")
            self._ids[name], self.naming.places[name] = len(self._ids), place
        return self._ids[name]

    def name(self, number: int) -> str:
        return list(self._ids)[number]

    def classes(self) -> dict[int, str]:
        return numbered(self._ids)

    def final_ids(self) -> list[int]:
        """Returns the key in `classes()` of each id that was given out."""
        final = {name: number for number, name in self.classes().items()}
        return [final[name] for name in self._ids]


def check(names: Iterable[str], source: str, naming: Naming) -> None:
    """Refuses names that are likelier to be a slip than a class."""
    present = dict.fromkeys(names)
    # In the file's order, so that the first fault is the one that is reported.
    distinct = [name for name in naming.places | present if name in present]
    check_count(len(distinct), source)
    if naming.doubts:
        raise UserError(naming.doubts[0])
    spellings: dict[str, str] = {}
    words = [name for name in distinct if not re.fullmatch(r"[-+]?[\d.,]*\d", name)]
    among_numbers = len(words) < len(distinct) and set(words) <= _MISSING_AMONG_NUMBERS | _BLANKS
    has_characters = any(len(name) == 1 and name not in _BLANKS for name in words)
    missing = _MISSING if has_characters else _MISSING | _BLANKS
    for name in distinct:
        place = naming.places.get(name, source)
        if re.search("[\ud800-\udfff]", name):
            raise UserError(f"{place}: the class {name!a} is not valid Unicode. Rename it.")
        if name in missing or (among_numbers and name in _MISSING_AMONG_NUMBERS):
            raise UserError(
                f"{place}: the label {name!r} marks a missing value. Give the real label, or "
                f"remove it. {IF_MEANT}"
            )
        other = spellings.setdefault(_spelling(name), name)
        # Single letters are the labels of character sets, where case does tell classes apart.
        if other != name and len(name) > 1:
            raise UserError(
                f"{place}: the labels {other!r} and {name!r} look like one class. Spell them "
                f"alike. {IF_MEANT}"
            )


def check_count(count: int, source: object) -> None:
    if count > MAX_CLASSES:
        raise UserError(
            f"{source} has {count:,} classes, over the limit of {MAX_CLASSES:,}. Number them from "
            "0, or check which values are taken as labels."
        )


def choose_names(dataset: Subset, count: int | None) -> list[str]:
    """Chooses the classes from the training data. `count` is the stated `num_classes`."""
    if dataset.classes is None:
        highest = max((i for record in dataset.records for i in record.class_ids()), default=0)
        if count is None and highest >= MAX_CLASSES:
            raise UserError(f"{dataset.source} has the label {highest}. Number classes from 0.")
        return [str(number) for number in range(count or highest + 1)]
    classes = dict(sorted(dataset.classes.items()))
    check(classes.values(), dataset.source, dataset.naming)
    distinct = list(dict.fromkeys(classes.values()))
    if count is None:
        return distinct
    if all(map(_is_number, classes.values())):
        return [str(number) for number in range(count)]
    if count == len(distinct):
        return distinct
    if max(classes) >= count:
        raise UserError(
            f"{dataset.source} has {len(classes)} classes ({some(classes.values())}), but "
            f"task.model.num_classes is {count}. Set it to null, and the data decides."
        )
    logger.warning(
        "task.model.num_classes is %d, but %s has %d classes. The other outputs will be unused.",
        *(count, dataset.source, len(classes)),
    )
    return [classes.get(number, f"unused {number}") for number in range(count)]


def renumbered(dataset: Subset, names: Sequence[str]) -> Subset:
    """Makes each label of `dataset` an index into `names`."""
    users: dict[int, str] = {}
    for record in dataset.records:
        for old in set(record.class_ids()) - users.keys():
            users[old] = record.name
    mapping, records = matched(dataset, users, names), dataset.records
    if any(old != new for old, new in mapping.items()):
        records = [_relabelled(record, mapping) for record in records]
    return dataclasses.replace(dataset, records=records, classes=dict(enumerate(names)))


def matched(dataset: Subset, users: Mapping[int, str], names: Sequence[str]) -> dict[int, int]:
    """Maps each of the dataset's ids to a place in `names`. `users` has a file with each id."""
    mapping = _matched(dataset.classes, users, names)
    unknown = [old for old in users if old not in mapping]
    if not unknown:
        return mapping
    # Names on only one side cannot contradict each other.
    is_unnamed = all(map(_is_number, names)) or dataset.classes == {0: UNNAMED}
    by_id = _matched(None, users, names)
    agrees = len(by_id) == len(users) and mapping.items() <= by_id.items()
    if dataset.naming.has_ids and is_unnamed and agrees:
        logger.warning(
            "%s names its classes %s, but the model's are %s. They are matched by number.",
            *(dataset.source, some((dataset.classes or {}).values()), some(names)),
        )
        return by_id
    old = unknown[0]
    name = (dataset.classes or {}).get(old, str(old))
    is_missing = name in _MISSING and name in dataset.naming.places
    raise _unknown(dataset.naming.places[name] if is_missing else users[old], name, names)


def _matched(
    classes: Mapping[int, str] | None, ids: Iterable[int], names: Sequence[str]
) -> dict[int, int]:
    places = {clean(name): place for place, name in enumerate(names)}
    if classes and classes.get(0) == "background" and "background" not in places:
        # Outlines that were traced from masks of numbered classes leave 0 as their background.
        numbers = [name for old, name in classes.items() if old]
        if all(map(_is_number, numbers)) and "0" not in numbers:
            classes = {**classes, 0: "0"}
    # One rule for the whole split, or two labels could end as one class. Names that are all
    # numbers are ids, unless the model has a class that is itself named by a number.
    by_id = classes is None or (
        all(map(_is_number, classes.values())) and not any(map(_is_number, names))
    )
    mapping = {}
    for old in ids:
        name = str(old) if classes is None else classes.get(old, "")
        if by_id and _is_number(name) and int(name) < len(names):
            mapping[old] = int(name)
        elif not by_id and name in places:
            mapping[old] = places[name]
        elif not by_id and _is_number(name) and str(int(name)) in places:
            mapping[old] = places[str(int(name))]
    return mapping


def _spelling(name: str) -> str:
    """Returns `name` without case, spaces, unseen characters and a final full stop."""
    letters = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return "".join(c for c in letters if c not in " _" and unicodedata.category(c) != "Cf")


def _is_number(name: str) -> bool:
    return re.fullmatch(r"[0-9]{1,18}", name) is not None


def _relabelled(record: Record, mapping: dict[int, int]) -> Record:
    ids = [mapping[old] for old in record.class_ids()]
    if record.label is None and record.objects is None:
        return dataclasses.replace(record, labels=tuple(ids))
    if record.objects is None:
        return dataclasses.replace(record, label=ids[0])
    objects = dataclasses.replace(record.objects, classes=np.array(ids, np.int64))
    return dataclasses.replace(record, objects=objects)


def _unknown(user: str, name: str, names: Sequence[str]) -> UserError:
    if _is_number(name.removeprefix("-")):
        return UserError(
            f"{user} has the label {name}, beyond the {len(names)} classes that the model "
            f"has ({some(names)}). Ids count from 0. Mend the label, or change "
            "task.model.num_classes and task.class_names."
        )
    match = nearest(name, names)
    return UserError(
        f"{user} has the class {name!r}, which is not among the model's: {some(names, 10)}. "
        f"{f'Did you mean {match}? ' if match else ''}Rename it, or list it in task.class_names."
    )
