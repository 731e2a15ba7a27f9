"""Writes tables of candidates for a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hedgerow.io import files, spreadsheets


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Writes `rows`, which all have the same keys, under a header."""
    lines = [rows[0], *(row.values() for row in rows)]
    csv.writer(text := io.StringIO()).writerows(map(spreadsheets.escaped, line) for line in lines)
    with files.replacing(path) as draft:
        draft.write_bytes(text.getvalue().encode())
