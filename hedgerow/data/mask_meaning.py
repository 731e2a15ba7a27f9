"""Works out which class each mask value means, and checks every mask against that."""

import collections
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hedgerow.configs.segmentation import SemanticSegmentationConfig
from hedgerow.data import classes, guesses, masks, records
from hedgerow.data.masks import IGNORED, Legend, Survey
from hedgerow.data.readers import color_table
from hedgerow.data.readers.layout import Tree
from hedgerow.data.records import Guess, Mask, Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.io import storage

logger = logging.getLogger(__name__)

_MOST_SHADES = 32
_LABELME_IGNORED = "__ignore__"


class MaskMeaning:
    """What the values of masks mean under one config. It decodes each mask once to count them."""

    def __init__(self, config: SemanticSegmentationConfig) -> None:
        self._config = config
        self._surveys: dict[Record, Survey] = {}
        # A config that states its classes, as a stored run's does, is taken at its word.
        self._is_open = config.class_names is None

    def read(self, record: Record) -> np.ndarray:
        """Reads the stored values of a record's mask."""
        return masks.read(record, as_colors=bool(self.colors))

    def totals(self, dataset: Subset) -> collections.Counter[int]:
        """Counts the pixels of `dataset` that have each stored value."""
        totals: collections.Counter[int] = collections.Counter()
        for counts in self.values(dataset.records):
            totals.update(counts)
        return totals

    def values(self, every: Sequence[Record]) -> list[dict[int, int]]:
        """Counts the pixels of each record that have each stored value."""
        new = [record for record in every if record not in self._surveys]
        survey = functools.partial(masks.survey, as_colors=bool(self.colors))
        self._surveys.update(zip(new, records.in_parallel(survey, new), strict=True))
        return [self._surveys[record].counts for record in every]

    def settle(self, dataset: Subset) -> None:
        """Sets `mask_values` or `mask_colors` if the data tells, and refuses what is ambiguous."""
        config, totals = self._config, self.totals(dataset)
        found = sorted(totals)
        if config.color_table or config.mask_values:
            return
        if config.mask_colors:
            # With its classes still open, the data is taken as it is now.
            if self._is_open and (table := table_beside(dataset)):
                self._use(table)
            return
        if dataset.classes and (found != [0, 255] or 255 in dataset.classes):
            if config.losses.ignore_label == 255 and len(dataset.classes) > 255 and self._is_open:
                config.losses.ignore_label = None
            return
        if (table := table_beside(dataset)) and self._fits(table, dataset, found):
            self._use(table)
            return
        if masks.is_color(found[-1]):
            colors = [masks.show(value) for value in found if masks.is_color(value)]
            first = next(r for r in dataset.records if masks.is_color(max(self._surveys[r].counts)))
            raise UserError(
                f"{masks.mask_of(first).name} is a colour mask. The colours found are "
                f"{some(colors, 32)}. Write a line such as `sky,70,130,180` for each in a text "
                "file, and give it as task.color_table."
            )
        steps = np.diff(found)
        if found == [0, 255] and self._stated_count() in (None, 2):
            logger.info("The masks hold only 0 and 255, which are read as two classes.")
            config.mask_values, config.losses.ignore_label = found, None
        elif (
            2 < len(found) <= _MOST_SHADES
            and found[-1] == 255
            and steps.min() > 1
            and np.ptp(steps) <= 1
        ):
            raise UserError(
                f"the masks of {dataset.source} hold {found}, which look like shades and not class "
                f"ids. Set task.mask_values={found} and task.losses.ignore_label=null."
            )
        elif len(found) > _MOST_SHADES and not self._stated_count() and _is_blurred(totals):
            raise UserError(
                f"the masks of {dataset.source} have blurred edges, whose shades "
                "would each be a class. Threshold them, or set task.model.num_classes if they are."
            )

    def names(self, dataset: Subset) -> list[str]:
        """Chooses the classes, when the config does not list them."""
        config = self._config
        if config.color_table:
            _check_table(storage.locate(config.color_table))
        if listed := dict.fromkeys(self.colors.values()):
            return [name for name in listed if name.casefold() not in color_table.IGNORED_NAMES]
        if dataset.classes and len(config.mask_values or dataset.classes) == len(dataset.classes):
            classes.check(dataset.classes.values(), dataset.source, dataset.naming)
            return [n for n in dict.fromkeys(dataset.classes.values()) if n != _LABELME_IGNORED]
        if config.mask_values:
            return [str(value) for value in config.mask_values]
        found = sorted(self.totals(dataset).keys() - {config.losses.ignore_label})
        highest = max(found, default=0)
        classes.check_count(config.model.num_classes or highest + 1, dataset.source)
        if 0 < 2 * len(found) <= highest and not config.model.num_classes:
            self._note_sparse_ids(dataset, found)
        return [str(number) for number in range(config.model.num_classes or highest + 1)]

    def _note_sparse_ids(self, dataset: Subset, found: list[int]) -> None:
        finding = (
            f"The masks of {dataset.source} hold only {some(found, 12)}, which are taken for the "
            f"ids of {found[-1] + 1} classes, and not for shades."
        )
        # Shades are there to be seen.
        if found[-1] < _MOST_SHADES or 1 in found:
            logger.warning("%s", finding)
        else:
            cure = f"set task.mask_values={sorted(self.totals(dataset))}"
            guesses.check([Guess("mask_values_are_ids", finding, cure)], self._config.confirm)

    def legend(self, names: list[str]) -> Legend:
        """Returns the class of each stored value, as a place in `names`."""
        config = self._config
        values = config.mask_values or range(len(names))
        if len(values) != len(names) or self._stated_count() not in (None, len(names)):
            raise UserError(
                f"the masks' values or colours give {len(values)} classes, but the config states "
                f"{self._stated_count()}. Make task.model.num_classes and task.class_names agree."
            )
        ids = {IGNORED: IGNORED} | {value: number for number, value in enumerate(values)}
        if config.mask_values == [0, 255]:
            ids[1] = 1  # For a set whose masks were saved in both ways.
        for color, name in self.colors.items():
            if name not in names and name.casefold() not in color_table.IGNORED_NAMES:
                table = config.color_table or "the masks' colour table"
                raise UserError(f"{table} has {name!r}. Add it to task.class_names.")
            ids[color] = names.index(name) if name in names else IGNORED
        ignored = config.losses.ignore_label
        # The default must not hide a value that the user has listed as a class.
        if ignored is not None and not (ignored == 255 and 255 in (config.mask_values or ())):
            ids = {v: IGNORED if n == ignored and self.colors else n for v, n in ids.items()}
            ids[ignored] = IGNORED
        if config.losses.ignore_zero_and_unknown:
            ids = dict.fromkeys(range(2**16), IGNORED) | ids | {0: IGNORED}
        return Legend(ids)

    def adapted(self, dataset: Subset, legend: Legend, names: list[str]) -> Subset:
        """Checks `dataset`. If its format names the values, they are matched to `names`."""
        config = self._config
        if not (self.colors or config.mask_values):
            dataset = self.by_name(dataset, names) if dataset.classes else dataset
        elif masks.are_drawn(dataset):
            key = "color_table" if config.color_table else "mask_values"
            raise UserError(f"{dataset.source} has outlines with class names. Remove task.{key}.")
        self.check(dataset, legend, len(names))
        return dataset

    def check(self, dataset: Subset, legend: Legend, count: int) -> None:
        """Refuses a value that means nothing, and a split with nothing to learn."""
        totals = self.totals(dataset)
        for record in dataset.records:
            values = self._surveys[record].counts.keys()
            has_both = self._config.mask_values == [0, 255] and {1, 255} <= values
            if unknown := sorted(values - legend.classes.keys()) or [1] * has_both:
                cure = self._cure_for_unknown(unknown[-1], count)
                listed = some(map(masks.show, unknown), 10)
                raise UserError(f"{masks.mask_of(record).name} has the value {listed}, {cure}.")
        if all(legend.classes[value] == IGNORED for value in totals):
            raise UserError(
                f"every pixel in the masks of {dataset.source} is ignored. "
                "Check task.losses.ignore_label."
            )
        sideways = [masks.mask_of(r).name for r, own in self._surveys.items() if own.is_sideways]
        made = list(guesses.about_turned_photos(self._surveys, sideways))
        if not dataset.classes and (conflict := self._conflict(legend)):
            made.append(conflict)
        guesses.check(made, self._config.confirm)

    def _cure_for_unknown(self, value: int, count: int) -> str:
        if self.colors:
            table = "task.color_table" if self._config.color_table else "its colour table"
            return f"which {table} does not list. Add a line for each"
        if masks.is_color(value):
            return "which is a colour. Save it as ids, or name the colours in task.color_table"
        if self._config.mask_values:
            return f"beyond the {count} classes of task.mask_values. Add it there, or mend the mask"
        return (
            f"beyond the {count} classes. Raise task.model.num_classes, or if that value marks "
            "unlabelled pixels, give it as task.losses.ignore_label"
        )

    def _conflict(self, legend: Legend) -> Guess | None:
        """Finds a sign that the masks read so far do not all mean the same by their values."""
        found = masks.palette_conflict(self._surveys)
        if legend.classes.get(255) == IGNORED and not self._config.mask_values:
            return found or masks.foreground_conflict(self._surveys)
        return found

    def by_name(self, dataset: Subset, names: list[str]) -> Subset:
        """Turns the values that `dataset.classes` names into places in `names`."""
        named = dataset.classes or {}
        ignored = {IGNORED, *(value for value, name in named.items() if name == _LABELME_IGNORED)}
        ignored |= {self._config.losses.ignore_label or 0} - named.keys() - {0}
        self.totals(dataset)
        users: dict[int, str] = {}
        for record in dataset.records:
            for value in self._surveys[record].counts.keys() - ignored:
                if value not in named:
                    raise UserError(
                        f"{masks.mask_of(record).name} has the value {masks.show(value)}, which "
                        f"is not among its classes' {some(named, 10)}. Add it to their table."
                    )
                users.setdefault(value, masks.mask_of(record).name)
        legend = Legend(classes.matched(dataset, users, names) | dict.fromkeys(ignored, IGNORED))
        return dataclasses.replace(
            dataset, records=[self._translated(r, legend) for r in dataset.records]
        )

    def _translated(self, record: Record, legend: Legend) -> Record:
        mask, counts = masks.mask_of(record), collections.Counter[int]()
        for value, count in self._surveys[record].counts.items():
            counts[legend.classes[value]] += count
        ids = masks.Translated(functools.partial(self.read, record), legend)
        new = dataclasses.replace(record, mask=Mask(mask.name, ids))
        self._surveys[new] = Survey(counts)
        return new

    def _fits(self, table: Path, dataset: Subset, found: list[int]) -> bool:
        """Whether the masks are in colour, or have palettes whose colours `table` all names."""
        if masks.is_color(found[-1]):
            return True
        surveys = [self._surveys[record] for record in dataset.records]
        if not self._is_open or self._stated_count() or not all(each.palette for each in surveys):
            return False
        shown = {color for each in surveys for color in each.colors().values()}
        with contextlib.suppress(UserError):  # Then the indices serve, as they do with no table.
            return shown <= color_table.read(table)[0].keys()
        return False

    def _use(self, table: Path) -> None:
        """Stores the table's content and not its path, so that the data can move."""
        logger.info("The masks' colours are read as %s names them.", table)
        if self._is_open:
            _check_table(table)
        self.colors = color_table.read(table)[0]
        self._config.mask_colors = [f"#{c & 0xFFFFFF:06x} {n}" for c, n in self.colors.items()]
        self._surveys.clear()

    def _stated_count(self) -> int | None:
        names = self._config.class_names
        return len(names) if names else self._config.model.num_classes

    @functools.cached_property
    def colors(self) -> dict[int, str]:
        """The name of each packed colour. Empty if the masks are not read by their colours."""
        if self._config.color_table:
            return color_table.read(storage.locate(self._config.color_table))[0]
        entries = (entry.split(" ", 1) for entry in self._config.mask_colors or ())
        return {masks.pack(*bytes.fromhex(color[1:])): name for color, name in entries}


def table_beside(dataset: Subset) -> Path | None:
    """Finds a colour table of a usual name near the masks."""
    tree, first = Tree(), storage.locate(masks.mask_of(dataset.records[0]).name)
    homes = first.parents[:3] if dataset.origin and not masks.are_drawn(dataset) else ()
    return next(filter(None, (tree.file(home, *color_table.USUAL_FILES) for home in homes)), None)


def _check_table(table: Path) -> None:
    colors, naming = color_table.read(table)
    classes.check(colors.values(), str(table), naming)


def _is_blurred(totals: collections.Counter[int]) -> bool:
    between = totals.total() - totals[0] - totals[255]
    return bool(totals[0] and totals[255]) and between < totals.total() / 2
