"""Moments and spans of a run, given in steps, in epochs or as a share of the run."""

import math
import re
from typing import Annotated, Any, Self

from pydantic import PlainValidator

from hedgerow.configs.base import Config
from hedgerow.errors import UserError

_RELATIVE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(%|epochs?)\s*", re.IGNORECASE)


class Relative(str):
    """A time such as `5 epochs` or `10%`, which becomes steps once the run's length is known."""

    def in_steps(self, steps_per_epoch: int | None, run_steps: int | None) -> "Derived | Self":
        """Returns the time in steps, or itself if its unit is still unknown."""
        amount, unit = _RELATIVE.findall(self)[0]
        length, parts = (run_steps, 100) if unit == "%" else (steps_per_epoch, 1)
        if length is None:
            return self
        count = max(1, self._whole(float(amount) * length / parts)) if float(amount) else 0
        derived = Derived(count)
        derived.source = self
        return derived

    def _whole(self, count: float) -> int:
        return round(count)


class RelativeSpan(Relative):
    """A relative interval. It rounds up, so that `20%` comes five times and not six."""

    def _whole(self, count: float) -> int:
        return math.ceil(round(count, 2))


class Derived(int):
    """A number of steps that remembers its `Relative` source, and so follows a change of length."""

    source: Relative


def _time(value: Any) -> int | str:
    if isinstance(value, str) and _RELATIVE.fullmatch(value):
        return Relative(value)
    if isinstance(value, int) and not isinstance(value, bool) and value >= 0:
        return value
    raise ValueError("Give a whole number of steps, or a time such as '5 epochs' or '10%'")


def _span(value: Any) -> int | str:
    time = _time(value)
    if not (float(_RELATIVE.findall(time)[0][0]) if isinstance(time, str) else time):
        raise ValueError("Give at least one step")
    return RelativeSpan(time) if isinstance(time, str) else time


Time = Annotated[int | str, PlainValidator(_time)]
Span = Annotated[int | str, PlainValidator(_span)]


def steps(time: int | str | None) -> int:
    """Returns `time` as a number of steps, or raises if it is still relative."""
    if not isinstance(time, int):
        raise UserError(
            f"the run's length is not known yet, so a time of {time} has no meaning. "
            "Call hedgerow.resolve(config) first."
        )
    return int(time)


def is_share(time: int | str) -> bool:
    """Whether `time` is, or was derived from, a share of the run."""
    return "%" in str(time.source if isinstance(time, Derived) else time)


def in_steps(value: Any, steps_per_epoch: int | None, run_steps: int | None) -> Any:
    """Turns each relative time in `value` into steps, as far as its unit is known."""
    if isinstance(value, list):
        return [in_steps(item, steps_per_epoch, run_steps) for item in value]
    if isinstance(value, Derived):
        value = value.source
    return value.in_steps(steps_per_epoch, run_steps) if isinstance(value, Relative) else value


def convert_times(config: Config, steps_per_epoch: int | None, run_steps: int | None) -> None:
    """Applies `in_steps` to every key of `config`."""
    for _, block in config.walk():
        for name, value in list(block.items()):
            vars(block)[name] = in_steps(value, steps_per_epoch, run_steps)
