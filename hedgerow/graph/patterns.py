"""The one way to pick layers by name: shell-style patterns such as `backbone/block[1-2]/*`."""

import fnmatch
from collections.abc import Iterable, Sequence

from hedgerow.errors import UserError, suggest


def select(names: Sequence[str], patterns: Iterable[str], key: str) -> set[str]:
    """The names that match a pattern or lie below one. `key` is where the user gave the patterns."""
    chosen: set[str] = set()
    for pattern in patterns:
        found = [
            name
            for name in names
            if fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(name, f"{pattern}/*")
        ]
        if not found:
            raise UserError(f"{key}: {pattern} matches no layer. {suggest(pattern, names)}")
        chosen.update(found)
    return chosen
