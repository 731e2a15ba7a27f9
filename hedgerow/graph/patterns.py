"""Picks layers by name: `backbone/block[1-2]/*`, or a regular expression after `re:`."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from hedgerow.errors import UserError, suggest


def select(names: Sequence[str], patterns: Iterable[str], key: str) -> set[str]:
    """Returns the names that match a pattern or lie below one. Errors name the config `key`."""
    chosen: set[str] = set()
    for pattern in patterns:
        matches = _compiled(pattern, key).match
        found = [name for name in names if matches(name)]
        if not found:
            raise UserError(f"{key}: {pattern} matches no layer. {suggest(pattern, names)}")
        chosen.update(found)
    return chosen


def _compiled(pattern: str, key: str) -> re.Pattern:
    if not pattern.startswith("re:"):
        return re.compile(f"{fnmatch.translate(pattern)}|{fnmatch.translate(f'{pattern}/*')}")
    try:
        return re.compile(pattern.removeprefix("re:"))
    except re.error as error:
        raise UserError(f"{key}: {pattern} is no regular expression ({error}). Mend it.") from None
