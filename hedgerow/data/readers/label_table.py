"""A CSV of image files and their labels."""

import collections
import functools
import re
import unicodedata
from pathlib import Path

from hedgerow.configs.classification import ClassificationData
from hedgerow.data import classes, records
from hedgerow.data.readers import layout, table
from hedgerow.data.records import WHOLE, Dataset, Parts, Record
from hedgerow.errors import UserError, some, suggest
from hedgerow.inference import images

SUFFIXES = (".csv", ".tsv", ".txt")
_LABEL_HEADERS = ("label", "labels", "class", "classname", "category", "target", "classid")
_SPLIT_HEADERS = ("split", "subset", "set")

Entry = tuple[Path, str]


def find(path: Path, params: ClassificationData) -> Parts:
    """The table's images, divided by its `split` column if it has one."""
    content = table.read(path)
    file_at, label_at, split_at = _columns(path, content, params)
    folders = [layout.existing(params.image_dir, "image_dir")] if params.image_dir else []
    folders += [path.parent, path.parent / "images", path.with_suffix("")]
    width = max(len(content.header), len(content.rows[0][1]))
    parts: dict[str, list[Entry]] = collections.defaultdict(list)
    labels: dict[Path, str] = {}
    for number, cells in content.rows:
        place = f"{path}:{number}"
        if len(cells) > width:
            raise UserError(f"{place}: too many cells. Put quotes around one that has a separator.")
        cells = cells + [""] * (width - len(cells))
        file = layout.locate(cells[file_at], folders)
        if file is None:
            raise UserError(
                f"{place}: there is no file {cells[file_at]!r} in {folders[0]}. Mend or remove the "
                "line, or give the images' folder as image_dir."
            )
        label = _label(cells[label_at])
        if not label:
            raise UserError(f"{place}: {file.name} has no label. Add one, or remove the line.")
        if labels.setdefault(file, label) != label:
            raise UserError(
                f"{place}: {file.name} is also labelled {labels[file]}. Keep one label."
            )
        split = WHOLE if split_at is None else layout.split_name(cells[split_at])
        if split is None:
            raise UserError(
                f"{place}: the split is {cells[split_at or 0]!r}. Use train, val or test."
            )
        parts[split].append((file, label))
    _refuse_twins(path, set(labels.values()))
    endings = {
        layout.split_name(label.partition(" ")[2].rpartition(" ")[2]) for label in labels.values()
    }
    if len(endings) > 1 and None not in endings:
        raise UserError(f"{path}: each label ends in a split's name. Head it `file label split`.")
    names = classes.numbered(labels.values())
    return {split: functools.partial(_read, path, rows, names) for split, rows in parts.items()}


def _read(path: Path, entries: list[Entry], names: dict[int, str]) -> Dataset:
    ids = {name: number for number, name in names.items()}
    found = [Record(str(file), images.File(str(file)), label=ids[label]) for file, label in entries]
    return records.probed(str(path), found, names)


def _label(cell: str) -> str:
    # Spreadsheets and pandas write a whole number as 3.0 once its column has held a blank.
    whole = re.fullmatch(r"(\d+)[.,]0+", cell)
    return whole[1] if whole else classes.clean(cell)


def _refuse_twins(path: Path, labels: set[str]) -> None:
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        other = spellings.setdefault(
            unicodedata.normalize("NFKC", label).casefold().rstrip("."), label
        )
        # Single letters are the labels of character sets, where case does tell classes apart.
        if other != label and len(label) > 1:
            raise UserError(
                f"{path} has the labels {other!r} and {label!r}, which look like one class. "
                "Spell them alike, or name them apart."
            )


def _columns(
    path: Path, content: table.Table, params: ClassificationData
) -> tuple[int, int, int | None]:
    header, first = [_bare(name) for name in content.header], content.rows[0][1]

    def stated(name: str) -> int:
        if _bare(name) not in header:
            raise UserError(f"{path} has no column {name}. {suggest(name, content.header)}")
        return header.index(_bare(name))

    def named(names: tuple[str, ...]) -> int | None:
        return next((header.index(name) for name in names if name in header), None)

    files = [place for place, cell in enumerate(first) if layout.is_image_name(cell)]
    file_at = stated(params.file_column) if params.file_column else files[0]
    split_at = named(_SPLIT_HEADERS)
    label_at = stated(params.label_column) if params.label_column else named(_LABEL_HEADERS)
    if label_at is None:
        others = [at for at, cell in enumerate(first) if cell and at not in (*files, split_at)]
        if len(others) != 1:
            raise UserError(
                f"{path}: it is not clear which column holds the label: "
                f"{some(content.header or first, 10)}. Name it in label_column, or head it `label`."
            )
        label_at = others[0]
    return file_at, label_at, split_at


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
