"""Tables of images and their labels: one in a column, several in a cell, or a column for each."""

import collections
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from hedgerow.data import classes
from hedgerow.data.readers import label_cells, samples, split_names, table, user_files
from hedgerow.data.readers.image_finder import IMAGE_FOLDERS, ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.readers.samples import Sample
from hedgerow.data.readers.table import Row, Table
from hedgerow.data.records import WHOLE, Parts, UnlabelledError
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)

_SUFFIXES = (*table.SUFFIXES, ".txt")


def find(request: Request) -> Parts:
    """A table, or a folder with one for all images or for each split."""
    names, by_file = classes.Collector(), {}
    files = _tables(request)
    for split, file in files.items():
        try:
            by_file[file] = list(_samples(request, file, split if len(files) > 1 else WHOLE, names))
        except UnlabelledError as error:
            if split != "test" or len(files) == 1:
                raise
            logger.warning("The test data is not used: %s.", error.cause)
    if not by_file:
        return {}
    return samples.parts(request, label_cells.parted(request, by_file, names), names)


def _tables(request: Request) -> dict[str, Path]:
    tree, path = request.tree, request.path
    if path.is_file():
        return {WHOLE: tree.use(path)} if path.suffix.lower() in _SUFFIXES else {}
    folders = [f for f in tree.subfolders(path) if tree.has_images(f)]
    splits = split_names.by_split(f for f in folders if "image" not in f.name.casefold())
    is_sorted = "train" in splits and len(tree.subfolders(splits["train"])) > 1
    named = [f for f in folders if f not in splits.values() and not _is_general(f.name)]

    def is_table(file: Path) -> bool:
        if "submission" in file.name.casefold() or not user_files.is_annotation_name(file.name):
            return False
        rows = [cells for _, cells in table.opening(file) if len(cells) > 1]
        has_names = any(user_files.is_image_name(cell) for cells in rows for cell in cells)
        if file.suffix.lower() == ".txt" and not has_names:
            return False
        if len(named) > 1 or (is_sorted and len(folders) > 1):
            # Beside what look like class folders, a table counts only if it plainly says otherwise.
            return not is_sorted and bool(split_names.split_in(file.stem)) and _defies_folders(rows)
        is_alone = bool(rows) and len(tree.files(file.parent, *table.SUFFIXES)) == 1
        return has_names or is_alone or _has_file_heading(rows)

    return split_names.annotation_files(tree, path, _SUFFIXES, is_table)


def _is_general(name: str) -> bool:
    return "image" in name.casefold() or name.casefold() in IMAGE_FOLDERS


def _has_file_heading(rows: list[list[str]]) -> bool:
    # A table of `id,name` lists classes.
    headings = set(table.FILE_HEADINGS) - {"name"}
    return any(
        headings & (own := set(map(table.bare, cells))) and own != {"id", "name"}
        for cells in rows[:20]
    )


def _defies_folders(rows: list[list[str]]) -> bool:
    """Whether the images of one folder have different labels."""
    labels = collections.defaultdict(set)
    for cells in rows:
        for name in filter(user_files.is_image_name, cells[:1] if len(cells) == 2 else ()):
            labels[name.replace("\\", "/").rpartition("/")[0]].add(cells[-1])
    return any(len(each) > 1 for folder, each in labels.items() if folder)


def _samples(
    request: Request, path: Path, split: str, names: classes.Collector
) -> Iterator[Sample]:
    content, params = _with_header(request, table.read(path)), request.params
    file_at = (
        content.stated_column(params.file_column) if params.file_column else content.file_column()
    )
    label_at = (
        content.stated_column(params.label_column)
        if params.label_column
        else content.column(*table.LABEL_HEADINGS)
    )
    # Of two columns, the second holds labels even if they are `train` and `test`.
    found = (
        content.split_column([file_at, label_at]) if content.width > 2 or content.header else None
    )
    split_at, splits = found or (None, [split] * len(content.rows))
    labels_of = _label_reader(request, content, label_at, (file_at, split_at), names)
    made = [
        Sample(row[1][file_at], labels=labels_of(row), split=own, place=f"{path}:{row[0]}")
        for row, own in zip(content.rows, splits, strict=True)
    ]
    if not any(sample.labels for sample in made):
        raise UnlabelledError(f"{made[0].place}: no image has a label", "Add the labels.")
    tests = [s for s in made if s.split and split_names.split_in(s.split) == "test"]
    if tests and not any(sample.labels for sample in tests):
        logger.warning("The test data is not used: its rows in %s have no labels.", path)
        made = [s for s in made if not (s.split and split_names.split_in(s.split) == "test")]
    yield from made


def _with_header(request: Request, content: Table) -> Table:
    """Above ids, a header of unknown words is told by its naming no image."""
    (number, cells), file_at = content.rows[0], content.file_column()
    if content.header or len(content.rows) == 1 or user_files.is_image_name(cells[file_at]):
        return content
    finder = ImageFinder(request, content.path, first=[content.path.parent])
    if finder.lookup(cells[file_at], f"{content.path}:{number}"):
        return content
    return Table(content.path, cells, content.rows[1:])


def _label_reader(
    request: Request,
    content: Table,
    label_at: int | None,
    taken: tuple[int | None, ...],
    names: classes.Collector,
) -> Callable[[Row], list[str]]:
    free = [at for at in range(content.width) if at not in taken and any(content.cells(at))]
    if label_at is None:
        headings = dict(enumerate(content.header))
        columns = [
            at
            for at in range(content.width)
            if at not in taken
            and headings.get(at)
            and table.bare(headings[at]) not in table.ROW_NUMBERS
        ]
        if len(columns) > 1 and all(_is_mostly_ticks(content.cells(at)) for at in columns):
            return _tick_reader(request, content, columns, names)
        others = [at for at in free if not user_files.is_image_name(content.rows[0][1][at])]
        if len(others) > 1 and content.header:
            others = [
                at for at in others if table.bare(headings.get(at, "")) not in table.ROW_NUMBERS
            ]
        if not others:
            raise UnlabelledError(
                f"{content.path} has no column of labels", "Add one, headed `label`."
            )
        if len(others) > 1:
            raise UserError(
                f"{content.path}: it is not clear which column holds the label: "
                f"{some(content.header or content.rows[0][1], 10)}. Name it in label_column, or "
                "head it `label`."
            )
        label_at = others[0]
    return lambda row: [table.whole(row[1][label_at])] if row[1][label_at] else []


def _is_mostly_ticks(cells: list[str]) -> bool:
    """A slip in one cell is to be reported, and must not hide its column."""
    return 2 * sum(table.truth(cell) is None for cell in cells) < len(cells)


def _tick_reader(
    request: Request, content: Table, columns: list[int], names: classes.Collector
) -> Callable[[Row], list[str]]:
    """For a column of 0 and 1 for each class."""
    headings = [classes.clean(content.header[at]) for at in columns]
    if twice := [name for name, count in collections.Counter(headings).items() if count > 1]:
        raise UserError(f"{content.path} has two columns headed {twice[0]}. Join them.")
    for heading in headings:
        names.id_of(heading, str(content.path))

    def labels_of(row: Row) -> list[str]:
        found = [
            label_cells.Whole(name)
            for name, at in zip(headings, columns, strict=True)
            if content.truth(row, at)
        ]
        if len(found) > 1 and not request.is_multilabel:
            raise UserError(
                f"{content.path}:{row[0]}: this image has the labels {some(found)}. Keep one, or "
                f"for several, set {label_cells.ASK_FOR_SEVERAL}."
            )
        return list(found)

    return labels_of
