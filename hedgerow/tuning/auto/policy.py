"""The rules by which `auto` compares scores and shares out its time. Nothing here trains."""

import dataclasses
import math

_LONGEST = 4.0
"""The most that a model is trained, in multiples of its starter's length."""
_TRIAL = 0.12
"""A trial's length, in the same unit."""
_LEAST_TRIAL_STEPS = 20
LEAST_GAIN = 0.3
"""A model is trained further only for at least this share of the steps that it has had."""
CLEAR_LEAD = 0.015
"""How much more a trial must score to change the usual choice. Short runs differ by about that."""
KEPT_BACK = 0.02
"""The share of the budget that is left for the audit."""
_SLACK = 0.97


@dataclasses.dataclass(frozen=True)
class Pace:
    """Seconds that a design takes on this machine."""

    step: float = 0.0
    around: float = 0.0
    """Starting a run, and its validations."""
    ending: float = 0.0
    """Exporting its model, and writing the page."""
    image: float = 0.0
    """Reading one image and scoring the model on it."""

    def steps_within(self, seconds: float) -> int:
        """The steps that fit, with a little room for the machine to slow down."""
        return math.floor(_SLACK * (seconds - self.around - self.ending) / self.step)

    def seconds_for(self, steps: int) -> float:
        return self.around + self.ending + steps * self.step / _SLACK


def trial_steps(usual: int) -> int:
    return min(usual, max(round(_TRIAL * usual), _LEAST_TRIAL_STEPS))


def most_steps(usual: int) -> int:
    return round(_LONGEST * usual)


def noise(metric: str, examples: int) -> float:
    """The gap up to which two scores count as level.

    For accuracy it is about the standard error of a gap between two models that differ on one
    image in 25.
    """
    return min(0.2 / math.sqrt(examples), 0.015) if metric == "accuracy" else 0.005


def luck(gap: float, examples: int) -> float:
    """The part of a gap in accuracy that chance explains: up to two standard errors at 0.9.

    Beyond that, the validation images differ from the training images, and are the better guide.
    """
    most = 0.6 / math.sqrt(examples)
    return min(max(gap, -most), most)


def affords_a_trial(pace: Pace, usual: int, seconds: float, cost: float = 1.0) -> bool:
    """Whether a trial whose steps take `cost` times as long leaves time for twice the usual run."""
    trial = pace.around + trial_steps(usual) * cost * pace.step
    return seconds - trial >= pace.seconds_for(round(2 * usual * max(cost, 1)))


def least_minutes(is_dense: bool, images: int) -> float:
    """The shortest budget in which a file can be made, and scored on so many `images`."""
    return (2 if is_dense else 1) * (1 + images // 2000 / 2)
