"""Maps a config's class to the class that acts on it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from hedgerow.errors import UserError

C = TypeVar("C")
T = TypeVar("T")


class Registry(Generic[C, T]):
    """Finds the class that is registered for a config.

    A subclass of a registered config gets its parent's entry, until it has its own.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._classes: dict[type, type[T]] = {}

    def register(self, config_class: type[C]) -> Callable[[type[T]], type[T]]:
        """A class decorator that pairs the class with `config_class`."""

        def add(cls: type[T]) -> type[T]:
            if config_class in self._classes:
                raise UserError(
                    f"{config_class.__name__} already has a {self._kind}. "
                    f"Give {cls.__name__} a subclass of that config."
                )
            self._classes[config_class] = cls
            return cls

        return add

    def find(self, config: C) -> type[T]:
        for config_class in type(config).__mro__:
            if config_class in self._classes:
                return self._classes[config_class]
        raise UserError(
            f"no {self._kind} is registered for {type(config).__name__}. "
            "Register one, and name its module with --import_module."
        )
