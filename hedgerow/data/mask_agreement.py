"""Finds masks that are each sound, but do not mean the same by their values."""

from collections.abc import Mapping

from hedgerow.data import masks
from hedgerow.data.masks import Survey
from hedgerow.data.records import Record
from hedgerow.errors import some


def of_palettes(surveys: Mapping[Record, Survey]) -> str | None:
    """The message for palettes that give a colour two indices, or an index two colours."""
    by_index: dict[int, tuple[int, Record]] = {}
    by_color: dict[int, tuple[int, Record]] = {}
    for record, survey in surveys.items():
        for index, color in survey.colors().items():
            other_color, other = by_index.setdefault(index, (color, record))
            other_index = index
            if other_color == color:
                other_index, other = by_color.setdefault(color, (index, record))
            # One palette may well show two classes in one colour.
            if (other_index, other_color) != (index, color) and surveys[
                other
            ].palette != survey.palette:
                colors = dict.fromkeys(
                    c for each in surveys.values() for c in each.colors().values()
                )
                return (
                    f"{masks.mask_of(other).name} has "
                    f"{masks.show(other_color)} as {other_index}, and {masks.mask_of(record).name} "
                    f"has {masks.show(color)} as {index}: their palettes disagree. "
                    "If the colours tell the classes, write a line such as `sky,70,130,180` "
                    "for each of these in a text file, and give "
                    f"it as task.color_table: {some(map(masks.show, colors), 32)}."
                )
    return None


def of_foregrounds(surveys: Mapping[Record, Survey]) -> str | None:
    """The message for masks of 0 and 1 beside masks of 0 and 255, where 255 is ignored."""
    first: dict[int, Record] = {}
    for record, survey in surveys.items():
        values = survey.counts.keys() - {0}
        if len(values) > 1 or not values <= {1, 255}:
            return None
        # A mask that is all 255 is unlabelled.
        if values == {1} or (values and 0 in survey.counts):
            first.setdefault(values.pop(), record)
    if len(first) < 2:
        return None
    return (
        f"{masks.mask_of(first[1]).name} holds 0 and 1, and {masks.mask_of(first[255]).name} 0 and "
        "255, which is the value that is ignored. If both mark the object, set "
        "task.mask_values=[0,255]."
    )
