"""Hands out a recipe's keys one by one, so that any left over can be refused by name."""

from collections.abc import Iterable
from typing import Any

from hedgerow.errors import UserError, some

REQUIRED = object()


class Fields:
    """One block of a recipe. Each key is taken once, and `finish` refuses those that remain."""

    def __init__(self, values: Any, place: str) -> None:
        if not isinstance(values, dict):
            raise UserError(f"{place} is {values!r:.60}. Give a block of keys there.")
        self._values, self.place = dict(values), place

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def take(
        self, name: str, default: Any = REQUIRED, kinds: type | tuple[type, ...] = object
    ) -> Any:
        value = self._values.pop(name, None)
        if value is None and default is REQUIRED:
            raise UserError(f"{self.place} has no {name}. Add it.")
        if value is not None and not isinstance(value, kinds):
            raise self.refusal(name, value)
        return default if value is None else value

    def number(self, name: str, default: Any = REQUIRED) -> Any:
        return self.take(name, default, (int, float))

    def numbers(self, name: str, default: Any = REQUIRED) -> list[float]:
        values = self.take(name, default, list)
        if not all(isinstance(value, int | float) for value in values):
            raise self.refusal(name, values)
        return values

    def names(self, name: str) -> list[str]:
        value = self.take(name, [], (str, list))
        return [value] if isinstance(value, str) else [str(item) for item in value]

    def block(self, name: str) -> "Fields":
        return Fields(self.take(name, {}), f"{self.place}.{name}")

    def choice(self, name: str, default: Any, meanings: dict[Any, Any]) -> Any:
        """Takes a value and returns its entry in `meanings`. Any other value is refused."""
        value = self.take(name, default, (str, bool, int, float))
        if value not in meanings:
            raise self.refusal(name, value, f"Use {' or '.join(map(str, meanings))}.")
        return meanings[value]

    def one_of(self, name: str, default: Any, allowed: Iterable[str]) -> str:
        """Takes a value that must be one of `allowed`."""
        return self.choice(name, default, {each: each for each in allowed})

    def only(self, **accepted: Any) -> None:
        """Takes keys of which we support just one value, and refuses any other."""
        for name, value in accepted.items():
            self.choice(name, value, {value: None})

    def refusal(self, name: str, value: Any, cure: str = "Mend or remove it.") -> UserError:
        return UserError(f"{self.place}: {name} is {value!r:.60}, which is not supported. {cure}")

    def finish(self) -> None:
        if self._values:
            raise UserError(f"{self.place}: {some(self._values)} is not supported. Remove it.")
