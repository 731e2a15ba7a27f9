"""Keeps users' text in a CSV from being run as a formula, and restores it on reading."""

import re
from typing import Any

# Text that has apostrophes already gets one more, so that it too reads back the same.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def escaped(cell: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    """Removes the apostrophe that `escaped` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
