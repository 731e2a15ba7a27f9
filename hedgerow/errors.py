"""The failures that users see as one message, and the wording that those messages share."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input, which ends a command with status 2. Its message names place, cause and cure.

    Example:
        raise hedgerow.UserError("labels.csv has no header. Add a first line: file,label.")
    """


class RunError(RuntimeError):
    """Work that began and could not finish well; the exit status is 1.

    Example:
        try:
            hedgerow.run_experiment(config, "runs/a")
        except hedgerow.RunError as error:
            print(error)
    """


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """Returns the valid name that `name` most likely misspells or abbreviates, or None."""
    folded = {choice.casefold(): choice for choice in valid}
    wanted = name.casefold()
    close = (
        difflib.get_close_matches(wanted, folded, n=1, cutoff=0.9)
        or [choice for choice in folded if choice.endswith(f"_{wanted}")]
        or difflib.get_close_matches(wanted, folded, n=1, cutoff=0.8)
        or sorted((choice for choice in folded if len(wanted) > 2 and wanted in choice), key=len)
        or difflib.get_close_matches(wanted, folded, n=1, cutoff=0.6)
    )
    return folded[close[0]] if close else None


def suggest(name: str, valid: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest valid name, or lists them if none is near."""
    choices = list(valid)
    if match := nearest(name, choices):
        return f"Did you mean {match}?"
    return f"The choices are {some(choices, 20)}." if choices else "There are none to choose from."


def some(items: Iterable[object], limit: int = 5) -> str:
    """Lists the first few `items` for a message, and says how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
