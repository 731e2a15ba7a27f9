"""The kinds of value that many keys share."""

import os
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from hedgerow.configs.base import Config
from hedgerow.errors import UserError

T = TypeVar("T")


class PathText(str):
    """Marks a value as a path, so that a stored config can make it absolute."""


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
ProperFraction = Annotated[float, Field(ge=0, lt=1)]
Level = Annotated[int, Field(ge=1, le=9)]
Pair = Annotated[list[Count], Field(min_length=2, max_length=2)]
Unset = BeforeValidator(
    lambda value: None if value in (0, "", []) and value is not False else value
)
"""For a key that may be None, which Model Garden also writes as 0, '' or []."""
Location = Annotated[str, AfterValidator(PathText)]
Patterns = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


NAMES_OF_WEIGHTS: set[str] = set()
"""Values of `init_checkpoint` that are no paths. The zoo of detectors adds to it."""


def resolved(value: T | None, key: str) -> T:
    """Returns the value of a key that the data decides, or raises if it is still unset."""
    if value is None:
        raise UserError(f"{key} is not set. Set it, or call hedgerow.resolve(config) first.")
    return value


def make_paths_absolute(config: Config) -> None:
    """Rewrites every path in `config` so that it holds in any working directory."""

    def absolute(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(key, item) for item in value]
        if key == "init_checkpoint" and value in NAMES_OF_WEIGHTS:
            return value
        if not isinstance(value, PathText) or not value or "://" in value:
            return value
        return PathText(os.path.abspath(os.path.expanduser(value)))

    for _, block in config.walk():
        vars(block).update({name: absolute(name, value) for name, value in block.items()})
