"""Decides the classes of a data set, and puts each source's labels in their terms."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.data import classes, keypoints, masks
from hedgerow.data.mask_meaning import MaskMeaning, table_beside
from hedgerow.data.masks import IGNORED, Legend
from hedgerow.data.members import Member, Part
from hedgerow.data.readers import color_table
from hedgerow.data.records import Mask, Naming, Record, Subset
from hedgerow.errors import UserError, some


class Labels:
    """Labels that are class ids: an image's own, or its objects'.

    Args:
        config: The task's keys. What the data decides is written into them.
    """

    def __init__(self, config: Any) -> None:
        self._config = config

    def settle(self, leading: Sequence[Part]) -> None:
        """Fills in the keys that say how labels are stored. `leading` is the training data."""

    def choose_names(self, leading: Sequence[Part]) -> list[str]:
        """Chooses the classes, when the config does not list them."""
        count = self._config.model.num_classes
        if len(leading) == 1:
            return classes.choose_names(leading[0].subset, count)
        return _joined(leading, [classes.choose_names(p.subset, None) for p in leading], count)

    def adapt(self, part: Part, records: list[Record], names: list[str]) -> Subset:
        """Checks some of a part's records, and makes each label an index into `names`."""
        return classes.renumbered(dataclasses.replace(part.subset, records=records), names)

    def classes_of(self, members: Sequence[Member]) -> list[Collection[Hashable]]:
        """Returns the classes that each member shows, by name where its source has names."""
        return [_named(member, member.record.class_ids()) for member in members]

    def statistics(self, subset: Subset, names: list[str]) -> dict[str, Any]:
        """Counts how often each class occurs in an adapted subset, and says in what `unit`."""
        counts = collections.Counter(n for record in subset.records for n in _learnt(record))
        return {
            "unit": "images" if subset.records[0].objects is None else "boxes",
            "classes": {name: counts[number] for number, name in enumerate(names)},
        }


class KeypointLabels(Labels):
    """Objects with named points."""

    def adapt(self, part: Part, records: list[Record], names: list[str]) -> Subset:
        self.settle([part])
        return keypoints.reordered(super().adapt(part, records, names), self._config.keypoint_names)

    def settle(self, leading: Sequence[Part]) -> None:
        if self._config.keypoint_names is None and (skeleton := leading[0].leading().skeleton):
            self._config.keypoint_names = list(skeleton.names)


class MaskLabels(Labels):
    """A class for each pixel."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._meaning = MaskMeaning(config)
        self._legends: dict[tuple[str, ...], Legend] = {}
        self._stated = config.replace(class_names=None, model={"num_classes": None})

    def settle(self, leading: Sequence[Part]) -> None:
        self._meaning.settle(leading[0].subset)

    def choose_names(self, leading: Sequence[Part]) -> list[str]:
        return self._meaning.names(leading[0].subset)

    def adapt(self, part: Part, records: list[Record], names: list[str]) -> Subset:
        subset = dataclasses.replace(part.subset, records=records)
        if own := self._own_meaning(part):
            subset = self._meaning.by_name(_in_own_ids(subset, *own), names)
            self._meaning.check(subset, self.legend(names), len(names))
            return subset
        return self._meaning.adapted(subset, self.legend(names), names)

    def classes_of(self, members: Sequence[Member]) -> list[Collection[Hashable]]:
        values = self._meaning.values([member.record for member in members])
        return [_named(member, own) for member, own in zip(members, values, strict=True)]

    def statistics(self, subset: Subset, names: list[str]) -> dict[str, Any]:
        totals, pixels = self._meaning.totals(subset), np.zeros(len(names) + 1, np.int64)
        for value, count in totals.items():
            pixels[self.legend(names).classes[value]] += count
        return {
            "unit": "pixels",
            "classes": dict(zip(names, pixels[:IGNORED].tolist(), strict=True)),
            "ignored_share": int(pixels[IGNORED]) / totals.total(),
        }

    def legend(self, names: list[str]) -> Legend:
        """Returns the class that each value of an adapted record's mask means."""
        if (key := tuple(names)) not in self._legends:
            self._legends[key] = self._meaning.legend(names)
        return self._legends[key]

    def class_ids(self, record: Record, names: list[str]) -> np.ndarray:
        """Reads the class of each pixel of an adapted record, at the mask's own size."""
        return self.legend(names).translate(self._meaning.read(record))

    def _own_meaning(self, part: Part) -> tuple[MaskMeaning, list[str]] | None:
        """Returns a part's own meaning and classes, if the training data's colours do not hold."""
        if self._config.color_table or not self._config.mask_colors:
            return None
        table = _used_table(part.subset)
        if masks.are_drawn(part.subset):
            meaning = MaskMeaning(self._stated.replace(mask_colors=None))
        elif table and color_table.read(table)[0] != self._meaning.colors:
            meaning = MaskMeaning(self._stated.replace(color_table=str(table)))
        else:
            return None
        return meaning, meaning.names(part.subset)


class JoinedMaskLabels(MaskLabels):
    """The masks of several sources, each of which has its own values or colours."""

    def __init__(self, config: Any) -> None:
        super().__init__(config.replace(mask_values=None, color_table="", mask_colors=None))
        self._stated = config.replace(class_names=None, model={"num_classes": None})
        self._config.losses.ignore_label = None
        self._own: dict[int, tuple[MaskMeaning, list[str]]] = {}

    def settle(self, leading: Sequence[Part]) -> None:
        """Does nothing: each source is settled by itself when it is read."""

    def choose_names(self, leading: Sequence[Part]) -> list[str]:
        names = [self._own_meaning(part)[1] for part in leading]
        return _joined(leading, list(map(_by_place, names)), self._config.model.num_classes)

    def _own_meaning(self, part: Part) -> tuple[MaskMeaning, list[str]]:
        if part.source not in self._own:
            config, leading = self._stated.replace(), part.leading()
            if masks.are_drawn(leading):
                config.override({"mask_values": None, "color_table": "", "mask_colors": None})
            (meaning := MaskMeaning(config)).settle(leading)
            if config.mask_colors:
                _used_table(leading)
            self._own[part.source] = meaning, meaning.names(leading)
        return self._own[part.source]


def for_task(config: Any, has_several_sources: Callable[[], bool]) -> Labels:
    """Returns the handler of the labels of `config`'s task."""
    if config.task_kind.readers == "segmentation":
        return JoinedMaskLabels(config) if has_several_sources() else MaskLabels(config)
    return KeypointLabels(config) if config.task_kind.wants == "keypoints" else Labels(config)


def _in_own_ids(subset: Subset, meaning: MaskMeaning, names: list[str]) -> Subset:
    """Checks one source's masks, and makes their values places in its own classes `names`."""
    legend = meaning.legend(names)
    records = []
    for record in meaning.adapted(subset, legend, names).records:
        ids = masks.Translated(functools.partial(meaning.read, record), legend)
        records.append(dataclasses.replace(record, mask=Mask(masks.mask_of(record).name, ids)))
    named = dict(enumerate(_by_place(names)))
    return dataclasses.replace(subset, records=records, classes=named, naming=Naming())


def _used_table(subset: Subset) -> Path | None:
    """Finds the colour table beside the masks, and counts it among the files that are used."""
    if (table := table_beside(subset)) and subset.origin:
        subset.origin.used.add(table)
    return table


def _learnt(record: Record) -> Iterable[int]:
    """Returns a record's class ids, without those of crowd regions."""
    objects = record.objects
    return objects.classes[~objects.crowd].tolist() if objects else record.class_ids()


def _named(member: Member, ids: Iterable[int]) -> set[Hashable]:
    names = member.part.subset.classes or {}
    return {names.get(number, str(number)) for number in ids}


def _by_place(names: list[str]) -> list[str]:
    """Renumbers classes that are mere numbers, so that masks of 0 and 255 join those of 0 and 1."""
    return [str(n) for n in range(len(names))] if all(map(str.isdecimal, names)) else names


def _joined(parts: Sequence[Part], lists: Sequence[list[str]], count: int | None) -> list[str]:
    """Joins the classes of several sources. Those of one name are one class."""
    are_numbers = [all(map(str.isdecimal, names)) for names in lists]
    joined = list(dict.fromkeys(name for names in lists for name in names))
    if all(are_numbers):
        return [str(number) for number in range(count)] if count else sorted(joined, key=int)
    if any(are_numbers):
        bare, named = (parts[are_numbers.index(kind)].subset.source for kind in (True, False))
        raise UserError(
            f"{bare} has only numbers for its classes, and {named} has names, such as "
            f"{some(lists[are_numbers.index(False)], 3)}. Give it a list of names too, or list the "
            "classes in task.class_names in the order of those numbers."
        )
    places = {
        name: p.subset.source for p, names in zip(parts, lists, strict=True) for name in names
    }
    classes.check(joined, "the sources", Naming(places))
    if count not in (None, len(joined)):
        raise UserError(
            f"the sources have {len(joined)} classes ({some(joined)}), but task.model.num_classes "
            f"is {count}. Set it to null, and the data decides."
        )
    return sorted(joined) if all(names == sorted(names) for names in lists) else joined
