"""Tracks a model's open keys: those that `task.init_checkpoint` may choose, being unstated."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from hedgerow.configs import overrides
from hedgerow.configs.base import Config


@dataclasses.dataclass
class OpenKeys:
    """The open keys, with their present values. A stored config has none, since it states all."""

    source: str | None = None
    """The weights that they were chosen for."""
    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    offered: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The experiment's own, which hold wherever the weights call for nothing."""


def of(model: Config) -> OpenKeys:
    return vars(model).setdefault("_open_keys", OpenKeys())


def offer(model: Config, source: str | None) -> None:
    """Opens the keys that follow the weights, unless a base experiment has already done so."""
    if "backbone" in model.schema() and not of(model).values:
        vars(model)["_open_keys"] = OpenKeys(source, values(model), values(model))


def close(model: Config, stated: Mapping[str, Any]) -> None:
    """Marks the keys of the nested mapping `stated` as the user's, so that they stay."""
    for name in overrides.unnest(dict(stated)):
        for key in (name, name.partition(".")[0]):
            of(model).values.pop(key, None)


def still_open(model: Config) -> list[str]:
    """Returns the keys that the user has neither stated nor assigned another value."""
    return [key for key, value in of(model).values.items() if _value(model, key) == value]


def fill(model: Config, source: str, wanted: Mapping[str, Any]) -> None:
    """Gives the open keys the values that the weights at `source` call for. They stay open."""
    keys, offered = still_open(model), of(model).offered
    model.override(overrides.nest({key: wanted.get(key, offered[key]) for key in keys}))
    vars(model)["_open_keys"] = OpenKeys(source, {key: _value(model, key) for key in keys}, offered)


def values(model: Any) -> dict[str, Any]:
    """Returns the present value of each key that follows the weights."""
    return {key: _value(model, key) for key in model.follow_the_weights}


def _value(model: Config, key: str) -> Any:
    value = functools.reduce(getattr, key.split("."), model)
    return value.as_dict() if isinstance(value, Config) else value
