"""Tells where a table has its labels: in one column, or in a column of 0 and 1 for each class."""

import collections
import logging
from collections.abc import Callable, Collection

from hedgerow.data import classes
from hedgerow.data.readers import label_cells, table, user_files
from hedgerow.data.readers.table import Row, Table
from hedgerow.data.records import UnlabelledError
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)

LabelsOf = Callable[[Row], list[str]]


def in_column(column: int) -> LabelsOf:
    return lambda row: [table.whole(row[1][column])] if row[1][column] else []


def unheaded(
    content: Table, taken: Collection[int | None], names: classes.Collector, is_multilabel: bool
) -> LabelsOf:
    """For a table with no column that is headed `label` or the like."""
    first = content.rows[0][1]
    free = [
        at
        for at in range(content.width)
        if at not in taken and any(content.cells(at)) and not user_files.is_image_name(first[at])
    ]
    if len(free) > 1 and content.header:
        free = [at for at in free if table.bare(content.heading(at)) not in table.ROW_NUMBERS]
    ticks = [at for at in free if content.heading(at) and _has_ticks(content.cells(at))]
    # Beside a column of something else, flags such as `is_blurred` are no classes.
    if len(ticks) > 1 and (ticks == free or is_multilabel or _has_one_tick_a_row(content, ticks)):
        if others := [content.heading(at) for at in free if at not in ticks]:
            logger.warning(
                "%s: each column of 0 and 1 is a class, and these are not used: %s. If one of them "
                "holds the labels, name it in label_column.",
                *(content.path, some(others)),
            )
        return _in_ticks(content, ticks, names, is_multilabel)
    if not free:
        raise UnlabelledError(f"{content.path} has no column of labels", "Add one, headed `label`.")
    if len(free) > 1:
        raise UserError(
            f"{content.path}: it is not clear which column holds the label: "
            f"{some(content.header or first, 10)}. Name it in label_column, or head it `label`."
        )
    return in_column(free[0])


def _has_ticks(cells: list[str]) -> bool:
    """A slip in one cell is to be reported, and must not hide its column."""
    filled = list(filter(None, cells))
    return 2 * sum(table.truth(cell) is None for cell in filled) < len(filled)


def _has_one_tick_a_row(content: Table, columns: list[int]) -> bool:
    return all(sum(bool(table.truth(row[at])) for at in columns) == 1 for _, row in content.rows)


def _in_ticks(
    content: Table, columns: list[int], names: classes.Collector, is_multilabel: bool
) -> LabelsOf:
    headings = {at: label_cells.Whole(classes.clean(content.header[at])) for at in columns}
    if twice := [name for name, n in collections.Counter(headings.values()).items() if n > 1]:
        raise UserError(f"{content.path} has two columns headed {twice[0]}. Join them.")
    for heading in headings.values():
        names.id_of(heading, str(content.path))

    def labels_of(row: Row) -> list[str]:
        found: list[str] = [name for at, name in headings.items() if content.truth(row, at)]
        if len(found) > 1 and not is_multilabel:
            raise UserError(
                f"{content.path}:{row[0]}: this image has the labels {some(found)}. Keep one, or "
                f"for several, set {label_cells.ASK_FOR_SEVERAL}."
            )
        return found

    return labels_of
