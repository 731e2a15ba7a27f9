"""Reads and checks the file that describes a search space."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

from hedgerow.configs import overrides, yaml_text
from hedgerow.configs.base import Config, ConfigError, config
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.values import Positive
from hedgerow.errors import UserError

COSTS = {"macs": "macs", "size": "parameters", "latency": "latency_ms"}


@config
class Limits(Config):
    """A candidate over any of these is rejected before it trains."""

    macs: Positive | None = None
    """Multiply-accumulates for one image."""
    parameters: Positive | None = None
    """Number of parameters."""
    latency_ms: Positive | None = None
    """Latency of the float32 LiteRT file, on one thread of the worker's machine."""


@config
class Settings(Config):
    """The keys beside `space`."""

    sampler: Literal["tpe", "random", "evolution", "lstm", "ddpg"] = "tpe"
    """What proposes candidates."""
    against: Literal["latency", "size", "macs"] | None = None
    """A cost to keep low as well, so that the search looks for the whole trade-off."""
    limits: Limits = Limits()
    early_stopping: bool = True
    """Whether a trial ends once it is behind half of the earlier ones."""


@config
class Range(Config):
    """A range to draw numbers from. They are whole if both ends are."""

    low: int | float = 0
    """The lowest value."""
    high: int | float = 0
    """The highest value."""
    log: bool = False
    """Whether to spread the draws evenly over the logarithm."""
    step: int | float | None = None
    """The distance between the values that may be drawn."""

    @property
    def is_whole(self) -> bool:
        return all(isinstance(value, int) for value in (self.low, self.high, self.step or 1))

    def check(self) -> None:
        if not self.low < self.high:
            raise UserError("this range is empty. Give a `low` that is below its `high`.")
        if self.log and (self.low <= 0 or self.step):
            raise UserError("a logarithmic range needs a `low` above 0, and no `step`.")
        if self.step is not None and not 0 < self.step <= self.high - self.low:
            raise UserError("give a `step` above 0 that fits between `low` and `high`.")


@dataclasses.dataclass(frozen=True)
class Space:
    settings: Settings
    keys: dict[str, Range | list[Any]]

    @property
    def second_objective(self) -> str | None:
        return COSTS[self.settings.against] if self.settings.against else None

    def as_dict(self) -> dict[str, Any]:
        keys = {k: v.as_dict() if isinstance(v, Range) else v for k, v in self.keys.items()}
        return {**self.settings.as_dict(), "space": keys}


def load(path: Path, base: ExperimentConfig) -> Space:
    """Reads a space file, and checks each choice and both ends of each range against `base`."""
    document = yaml_text.read(path)
    values = dict(document.value) if isinstance(document.value, dict) else {}
    listed = values.pop("space", None)
    if not listed or not isinstance(listed, dict):
        raise UserError(f"{path} has no `space`. Map config keys to choices or ranges under it.")
    try:
        space = Space(Settings.parse(overrides.nest(values)), dict(_entries(listed, ("space",))))
    except ConfigError as error:
        raise UserError(f"{document.place(error.key)}: {error}") from None
    for key, entry in space.keys.items():
        place = document.place(("space", *key.split(".")))
        if space.settings.sampler == "ddpg" and isinstance(entry, list):
            raise UserError(
                f"{place}: ddpg draws from ranges only. Give one, or use another sampler."
            )
        for value in _probes(entry):
            try:
                applied(base, {key: value}).stage_configs()
            except ConfigError as error:
                raise UserError(f"{place}: {error}") from None
    _check_together(space, base, path)
    return space


def _probes(entry: Range | list[Any]) -> list[Any]:
    if isinstance(entry, list):
        return entry
    return [end if entry.is_whole else float(end) for end in (entry.low, entry.high)]


def _check_together(space: Space, base: ExperimentConfig, path: Path) -> None:
    """Refuses a space whose first values contradict each other, if its last ones do too."""
    faults = []
    for end in (0, -1):
        values = {key: _probes(entry)[end] for key, entry in space.keys.items()}
        try:
            applied(base, values).validate()
        except ConfigError as error:
            faults.append(error)
    if len(faults) == 2:
        raise UserError(f"{path}: {faults[0]}")


def applied(base: ExperimentConfig, values: dict[str, Any]) -> ExperimentConfig:
    return base.replace(**overrides.nest(values))


def _entries(listed: dict[str, Any], at: tuple[str, ...]) -> list[tuple[str, Range | list[Any]]]:
    entries: list[tuple[str, Range | list[Any]]] = []
    for name, value in listed.items():
        key = (*at, *name.split("."))
        if isinstance(value, dict) and value and not {"low", "high"} & value.keys():
            entries += _entries(value, key)
            continue
        if isinstance(value, dict) and {"low", "high"} <= value.keys():
            value = Range.parse(value, key)
            try:
                value.check()
            except UserError as error:
                raise ConfigError(f"{'.'.join(key[1:])}: {error}", key) from None
        elif not value or not isinstance(value, list):
            raise ConfigError(
                f"give {'.'.join(key[1:])} a list of choices, or `low` and `high`.", key
            )
        entries.append((".".join(key[1:]), value))
    return entries
