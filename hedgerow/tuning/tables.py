"""Writes tables of candidates for a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hedgerow.io import files


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Writes `rows`, which all have the same keys, under a header."""
    lines = [rows[0], *(row.values() for row in rows)]
    csv.writer(text := io.StringIO()).writerows(map(_as_text, line) for line in lines)
    with files.replacing(path) as draft:
        draft.write_bytes(text.getvalue().encode())


def _as_text(cell: Any) -> Any:
    """Quotes text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
