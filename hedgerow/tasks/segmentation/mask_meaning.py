"""Works out which class each mask value means, and checks every mask against that."""

import collections
import functools
import logging

import numpy as np

from hedgerow.configs.segmentation import SemanticSegmentationConfig
from hedgerow.data import masks, records
from hedgerow.data.masks import IGNORED, Legend
from hedgerow.data.readers import color_table
from hedgerow.data.records import Dataset, Record
from hedgerow.errors import UserError, some
from hedgerow.io import storage

logger = logging.getLogger(__name__)

_MOST_SHADES = 32


class MaskMeaning:
    """Decodes each mask once to count its values."""

    def __init__(self, config: SemanticSegmentationConfig) -> None:
        self._config = config
        self._counts: dict[Record, dict[int, int]] = {}

    def read(self, record: Record) -> np.ndarray:
        """The stored values."""
        return masks.read(record, as_colors=bool(self._config.color_table))

    def totals(self, dataset: Dataset) -> collections.Counter[int]:
        """How many pixels of `dataset` have each stored value."""
        new = [record for record in dataset.records if record not in self._counts]
        counted = records.in_parallel(lambda record: masks.count_values(self.read(record)), new)
        self._counts.update(zip(new, counted, strict=True))
        totals: collections.Counter[int] = collections.Counter()
        for record in dataset.records:
            totals.update(self._counts[record])
        return totals

    def settle(self, dataset: Dataset) -> None:
        """Sets `mask_values` for masks saved as 0 and 255, and refuses what is ambiguous."""
        config, totals = self._config, self.totals(dataset)
        found = sorted(totals)
        if config.color_table or config.mask_values:
            return
        if masks.is_color(found[-1]):
            colors = [masks.show(value) for value in found if masks.is_color(value)]
            first = next(r for r in dataset.records if masks.is_color(max(self._counts[r])))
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

    def names(self, dataset: Dataset) -> list[str]:
        """The classes, when the config does not list them."""
        config = self._config
        if config.color_table:
            listed = dict.fromkeys(self._colors.values())
            return [name for name in listed if name.casefold() not in color_table.IGNORED_NAMES]
        if config.mask_values:
            return [str(value) for value in config.mask_values]
        found = sorted(self.totals(dataset).keys() - {config.losses.ignore_label})
        highest = max(found, default=0)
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
        classes = {value: number for number, value in enumerate(values)}
        for color, name in self._colors.items():
            if name not in names and name.casefold() not in color_table.IGNORED_NAMES:
                raise UserError(f"{config.color_table} has {name!r}. Add it to task.class_names.")
            classes[color] = names.index(name) if name in names else IGNORED
        ignored = config.losses.ignore_label
        # The default must not hide a value that the user has listed as a class.
        if ignored is not None and not (ignored == 255 and 255 in (config.mask_values or ())):
            classes = {
                v: IGNORED if n == ignored and self._colors else n for v, n in classes.items()
            }
            classes[ignored] = IGNORED
        if config.losses.ignore_zero_and_unknown:
            classes = dict.fromkeys(range(2**16), IGNORED) | classes | {0: IGNORED}
        return Legend(classes)

    def check(self, dataset: Dataset, legend: Legend, count: int) -> None:
        """Refuses a value that means nothing, and a split with nothing to learn."""
        totals = self.totals(dataset)
        for record in dataset.records:
            if unknown := sorted(v for v in self._counts[record] if v not in legend.classes):
                cure = (
                    "which task.color_table does not list. Add a line for each"
                    if masks.is_color(unknown[-1])
                    else f"beyond the {count} classes. Raise task.model.num_classes, or if that "
                    "value marks unlabelled pixels, give it as task.losses.ignore_label"
                )
                listed = some(map(masks.show, unknown), 10)
                raise UserError(f"{masks.mask_of(record).name} has the value {listed}, {cure}.")
        if all(legend.classes[value] == IGNORED for value in totals):
            raise UserError(
                f"every pixel in the masks of {dataset.source} is ignored. "
                "Check task.losses.ignore_label."
            )

    def _stated_count(self) -> int | None:
        names = self._config.class_names
        return len(names) if names else self._config.model.num_classes

    @functools.cached_property
    def _colors(self) -> dict[int, str]:
        path = self._config.color_table
        return color_table.read(storage.locate(path)) if path else {}


def _is_blurred(totals: collections.Counter[int]) -> bool:
    between = totals.total() - totals[0] - totals[255]
    return bool(totals[0] and totals[255]) and between < totals.total() / 2
