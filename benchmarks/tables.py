"""Keeps the measured rows in `measured.yaml`, and writes them into the pages as tables.

A benchmark calls `store` for each row that it measures. `python -m benchmarks.tables` writes the
pages again, as after a merge. A page shows the table NAME between `<!-- table: NAME -->` and
`<!-- end -->`.
"""

import os
import re
from pathlib import Path

import yaml

from hedgerow import processor

_ROOT = Path(__file__).parents[1]
MEASURED = _ROOT / "benchmarks" / "measured.yaml"
PAGES = _ROOT / "docs" / "results.md", _ROOT / "benchmarks" / "README.md"
PLACE = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)
_HEADER = "# Written by the benchmarks. Each list is a table, and each of its items is a row.\n"

Row = dict[str, str]
"""The text of each cell, by its column. The first cell names the row."""


def machine() -> Row:
    """The cell that names this processor, for a row that has a time or a speed."""
    return {"Processor": os.environ.get("BENCHMARK_PROCESSOR") or processor.describe()}


def read() -> dict[str, list[Row]]:
    return yaml.safe_load(MEASURED.read_text())


def store(table: str, row: Row) -> None:
    """Prints a row, and puts it into a table in place of any row of the same name."""
    print("; ".join(f"{column}: {cell}" for column, cell in row.items()), flush=True)
    tables = read()
    rows = {_name(each): each for each in (*tables.get(table, ()), row)}
    tables[table] = list(rows.values())
    text = yaml.safe_dump(tables, default_flow_style=None, sort_keys=False, width=1000)
    MEASURED.write_text(_HEADER + text)
    write_pages()


def write_pages() -> None:
    for page in PAGES:
        page.write_text(with_tables(page.read_text()))


def with_tables(page: str) -> str:
    """The text of a page, with each of its tables as `measured.yaml` has it now."""
    tables = read()

    def filled(place: re.Match[str]) -> str:
        return f"<!-- table: {place[1]} -->\n\n{markdown(tables[place[1]])}\n<!-- end -->"

    return PLACE.sub(filled, page)


def _name(row: Row) -> str:
    return next(iter(row.values()))


def markdown(rows: list[Row]) -> str:
    """A processor that all the rows share is named once, below them."""
    if not rows:
        return "Not measured.\n"
    columns = list(dict.fromkeys(column for row in rows for column in row))
    processors, footer = {row.get("Processor") for row in rows}, ""
    if len(processors) == 1 and "Processor" in columns:
        columns.remove("Processor")
        footer = f"\nProcessor: {processors.pop()}.\n"
    cells = ([row.get(column, "") for column in columns] for row in rows)
    lines = columns, ["---"] * len(columns), *cells
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + footer


if __name__ == "__main__":
    write_pages()
