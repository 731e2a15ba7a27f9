"""Decides a model's classes, and renumbers each split's labels to agree with them by name."""

import dataclasses
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from hedgerow.configs.models import MAX_CLASSES
from hedgerow.data.records import Dataset, Record
from hedgerow.errors import UserError, nearest, some

logger = logging.getLogger(__name__)


def clean(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems do not."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", "").split()))


def numbered(names: Iterable[str]) -> dict[int, str]:
    """An id for each distinct name: its own value if all are numbers, else its place in order."""
    distinct = set(names)
    if all(map(_is_number, distinct)) and len(set(map(int, distinct))) == len(distinct):
        return dict(sorted((int(name), name) for name in distinct))
    return dict(enumerate(sorted(distinct)))


def choose_names(dataset: Dataset, count: int | None) -> list[str]:
    """The classes of the training data. `count` is the stated `num_classes`."""
    if dataset.classes is None:
        highest = max((i for record in dataset.records for i in record.class_ids()), default=0)
        if count is None and highest >= MAX_CLASSES:
            raise UserError(f"{dataset.source} has the label {highest}. Number classes from 0.")
        return [str(number) for number in range(count or highest + 1)]
    classes = dict(sorted(dataset.classes.items()))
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


def renumbered(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """`dataset`, with each label made an index into `names`."""
    places = {clean(name): place for place, name in enumerate(names)}
    # One rule for the whole split, or two labels could end as one class. Names that are all
    # numbers are ids, unless the model has a class that is itself named by a number.
    by_id = dataset.classes is None or (
        all(map(_is_number, dataset.classes.values())) and not any(map(_is_number, names))
    )
    mapping: dict[int, int] = {}
    for record in dataset.records:
        for old in set(record.class_ids()) - mapping.keys():
            name = str(old) if dataset.classes is None else dataset.classes[old]
            if by_id and _is_number(name) and int(name) < len(names):
                mapping[old] = int(name)
            elif not by_id and name in places:
                mapping[old] = places[name]
            elif not by_id and _is_number(name) and str(int(name)) in places:
                mapping[old] = places[str(int(name))]
            else:
                raise _unknown(record, name, names)
    records = dataset.records
    if any(old != new for old, new in mapping.items()):
        records = [_relabelled(record, mapping) for record in records]
    return dataclasses.replace(dataset, records=records, classes=dict(enumerate(names)))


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


def _unknown(record: Record, name: str, names: Sequence[str]) -> UserError:
    if _is_number(name.removeprefix("-")):
        return UserError(
            f"{record.name} has the label {name}, beyond the {len(names)} classes that the model "
            f"has ({some(names)}). Ids count from 0. Mend the label, or change "
            "task.model.num_classes and task.class_names."
        )
    match = nearest(name, names)
    return UserError(
        f"{record.name} has the class {name!r}, which is not among the model's: {some(names, 10)}. "
        f"{f'Did you mean {match}? ' if match else ''}Rename it, or list it in task.class_names."
    )
