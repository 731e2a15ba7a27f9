"""Works out which class each mask value means, and checks every mask against that."""

import collections
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from hedgerow.configs.segmentation import SemanticSegmentationConfig
from hedgerow.data import classes, mask_agreement, masks, records
from hedgerow.data.masks import IGNORED, Legend, Survey
from hedgerow.data.readers import color_table
from hedgerow.data.readers.layout import Tree
from hedgerow.data.records import Mask, Naming, Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.io import storage

logger = logging.getLogger(__name__)

_MOST_SHADES = 32
_LABELME_IGNORED = "__ignore__"


class MaskMeaning:
    """Decodes each mask once to count its values."""

    def __init__(self, config: SemanticSegmentationConfig) -> None:
        self._config = config
        self._surveys: dict[Record, Survey] = {}
        # A config that states its classes, as a stored run's does, is taken at its word.
        self._is_open = config.class_names is None

    def read(self, record: Record) -> np.ndarray:
        """The stored values."""
        return masks.read(record, as_colors=bool(self._config.color_table))

    def totals(self, dataset: Subset) -> collections.Counter[int]:
        """How many pixels of `dataset` have each stored value."""
        totals: collections.Counter[int] = collections.Counter()
        for counts in self.values(dataset.records):
            totals.update(counts)
        return totals

    def values(self, every: Sequence[Record]) -> list[dict[int, int]]:
        """The same for each record."""
        new = [record for record in every if record not in self._surveys]
        survey = functools.partial(masks.survey, as_colors=bool(self._config.color_table))
        self._surveys.update(zip(new, records.in_parallel(survey, new), strict=True))
        return [self._surveys[record].counts for record in every]

    def settle(self, dataset: Subset) -> None:
        """Sets `mask_values` or `color_table` if the data tells, and refuses what is ambiguous."""
        config, totals = self._config, self.totals(dataset)
        found = sorted(totals)
        if config.color_table or config.mask_values:
            return
        if dataset.classes and (found != [0, 255] or 255 in dataset.classes):
            if config.losses.ignore_label == 255 and len(dataset.classes) > 255 and self._is_open:
                config.losses.ignore_label = None
            return
        if table := self._table_beside(dataset, found):
            logger.info("The masks' colours are read as %s names them.", table)
            config.color_table = table
            self._surveys.clear()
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
        """The classes, when the config does not list them."""
        config = self._config
        if config.color_table:
            listed = dict.fromkeys(self._colors.values())
            classes.check(listed, config.color_table, self._color_table[1])
            return [name for name in listed if name.casefold() not in color_table.IGNORED_NAMES]
        if dataset.classes and len(config.mask_values or dataset.classes) == len(dataset.classes):
            classes.check(dataset.classes.values(), dataset.source, dataset.naming)
            return [n for n in dict.fromkeys(dataset.classes.values()) if n != _LABELME_IGNORED]
        if config.mask_values:
            return [str(value) for value in config.mask_values]
        found = sorted(self.totals(dataset).keys() - {config.losses.ignore_label})
        highest = max(found, default=0)
        classes.check_count(config.model.num_classes or highest + 1, dataset.source)
        if 2 * len(found) <= highest and not config.model.num_classes:
            logger.warning(
                "The masks hold only %s, which as ids make %d classes. If they are shades, list "
                "them in task.mask_values.",
                *(some(found, 12), highest + 1),
            )
        return [str(number) for number in range(config.model.num_classes or highest + 1)]

    def legend(self, names: list[str]) -> Legend:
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
        for color, name in self._colors.items():
            if name not in names and name.casefold() not in color_table.IGNORED_NAMES:
                raise UserError(f"{config.color_table} has {name!r}. Add it to task.class_names.")
            ids[color] = names.index(name) if name in names else IGNORED
        ignored = config.losses.ignore_label
        # The default must not hide a value that the user has listed as a class.
        if ignored is not None and not (ignored == 255 and 255 in (config.mask_values or ())):
            ids = {v: IGNORED if n == ignored and self._colors else n for v, n in ids.items()}
            ids[ignored] = IGNORED
        if config.losses.ignore_zero_and_unknown:
            ids = dict.fromkeys(range(2**16), IGNORED) | ids | {0: IGNORED}
        return Legend(ids)

    def adapted(self, dataset: Subset, legend: Legend, names: list[str]) -> Subset:
        """`dataset`, checked. If its format names the values, they are matched to `names`."""
        config = self._config
        if not (config.color_table or config.mask_values):
            dataset = self._by_name(dataset, dataset.classes, names) if dataset.classes else dataset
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
        if not dataset.classes:
            self._check_agreement(legend)

    def _cure_for_unknown(self, value: int, count: int) -> str:
        if self._config.color_table:
            return "which task.color_table does not list. Add a line for each"
        if masks.is_color(value):
            return "which is a colour. Save it as ids, or name the colours in task.color_table"
        if self._config.mask_values:
            return f"beyond the {count} classes of task.mask_values. Add it there, or mend the mask"
        return (
            f"beyond the {count} classes. Raise task.model.num_classes, or if that value marks "
            "unlabelled pixels, give it as task.losses.ignore_label"
        )

    def _check_agreement(self, legend: Legend) -> None:
        """Over the masks of all the splits that have been read."""
        message = mask_agreement.of_palettes(self._surveys)
        if legend.classes.get(255) == IGNORED and not self._config.mask_values:
            message = message or mask_agreement.of_foregrounds(self._surveys)
        if message and self._is_open:
            raise UserError(
                f"{message} If the values are right as they are, state task.class_names."
            )
        if message:
            logger.warning("%s", message)

    def _by_name(self, dataset: Subset, named: Mapping[int, str], names: list[str]) -> Subset:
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

    def _table_beside(self, dataset: Subset, found: list[int]) -> str | None:
        """A colour table near the masks, if they are in colour or it names all that they show."""
        tree, first = Tree(), storage.locate(masks.mask_of(dataset.records[0]).name)
        homes = first.parents[:3] if dataset.origin else ()
        file = next(
            filter(None, (tree.file(home, *color_table.USUAL_FILES) for home in homes)), None
        )
        if file is None or masks.is_color(found[-1]):
            return str(file) if file else None
        surveys = [self._surveys[record] for record in dataset.records]
        if not self._is_open or self._stated_count() or not all(each.palette for each in surveys):
            return None
        shown = {color for each in surveys for color in each.colors().values()}
        with contextlib.suppress(UserError):  # Then the indices serve, as they do with no table.
            return str(file) if shown <= color_table.read(file)[0].keys() else None
        return None

    def _stated_count(self) -> int | None:
        names = self._config.class_names
        return len(names) if names else self._config.model.num_classes

    @property
    def _colors(self) -> dict[int, str]:
        return self._color_table[0] if self._config.color_table else {}

    @functools.cached_property
    def _color_table(self) -> tuple[dict[int, str], Naming]:
        return color_table.read(storage.locate(self._config.color_table))


def _is_blurred(totals: collections.Counter[int]) -> bool:
    between = totals.total() - totals[0] - totals[255]
    return bool(totals[0] and totals[255]) and between < totals.total() / 2
