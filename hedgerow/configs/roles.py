"""Finds the roles of config keys, for code that carries some keys from one config to another."""

import typing
from collections.abc import Iterator, Mapping
from typing import Any

from hedgerow.configs.base import Config, Role
from hedgerow.configs.experiment import ExperimentConfig

ABOUT_DATA = Role.PLACE | Role.LAYOUT | Role.MEANING | Role.DATA


def of(key: str) -> Role:
    """Returns the roles of a dotted key and of the blocks that hold it, in any kind of task."""
    blocks: set[type[Config]] = {ExperimentConfig}
    found = Role(0)
    for name in key.split("."):
        owners = [each for block in blocks for each in _family(block) if name in each.schema()]
        for owner in owners:
            found |= owner.roles_of(name)
        annotations = (owner.schema()[name] for owner in owners)
        named = (each for one in annotations for each in (one, *typing.get_args(one)))
        blocks = {each for each in named if isinstance(each, type) and issubclass(each, Config)}
    return found


def having(roles: Role, values: Mapping[str, Any]) -> dict[str, Any]:
    """Keeps the dotted keys in `values` that have any of the `roles`."""
    return {key: value for key, value in values.items() if of(key) & roles}


def without(roles: Role, values: Mapping[str, Any]) -> dict[str, Any]:
    """Keeps the dotted keys in `values` that have none of the `roles`."""
    return {key: value for key, value in values.items() if not of(key) & roles}


def _family(block: type[Config]) -> Iterator[type[Config]]:
    yield block
    for subclass in block.__subclasses__():
        yield from _family(subclass)
