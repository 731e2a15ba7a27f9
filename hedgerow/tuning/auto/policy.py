"""Decides how long a candidate trains, given the starter's length and the time that is left."""

import dataclasses
import math

# Lengths, in multiples of the starter's own.
_LONGEST = 4.0
LEAST_FOR_A_LARGER_BACKBONE = 0.5
LEAST_GAIN = 1.5
"""A design is trained again only for at least so many times its steps."""
# From this share of the steps on, the cosine schedule's rate is under a tenth of its peak.
_NEARLY_DONE = 0.8


@dataclasses.dataclass(frozen=True)
class Pace:
    """Seconds that a candidate takes on this machine."""

    step: float = 0.0
    around: float = 0.0
    """Before and after its steps: starting, and exporting."""
    probe: float = 0.0
    """Measuring these."""
    image: float = 0.0
    """Reading one image and scoring the model on it."""

    def steps_within(self, seconds: float) -> int:
        return math.floor((seconds - self.around) / self.step)

    def seconds_for(self, steps: int) -> float:
        return self.around + steps * self.step


def length(pace: Pace, usual: int, seconds: float) -> int:
    """The steps to train: the `usual` ones if another candidate can follow, else all that fit."""
    rest = seconds - pace.seconds_for(usual) - pace.probe
    return usual if pace.steps_within(rest) >= LEAST_GAIN * usual else longest(pace, usual, seconds)


def longest(pace: Pace, usual: int, seconds: float) -> int:
    return min(pace.steps_within(seconds), most_steps(usual))


def most_steps(usual: int) -> int:
    return round(_LONGEST * usual)


def ends_early(pace: Pace, done: float, seconds: float) -> bool:
    """Whether a run that has `done` that share of its steps gives up the rest, to be on time."""
    return _NEARLY_DONE <= done < 1 and seconds <= pace.around
