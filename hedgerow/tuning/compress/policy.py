"""Decides which candidate `compress` tries next. Nothing here trains or reads a file."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

from hedgerow.compression.allocation import Cut

_FIRST_AT_ONE_POINT, _MOST_FIRST = 1.6, 2.5
# The next step, after a pass that used up the whole budget and after one that used none.
_LEAST_PUSH, _MOST_PUSH = 1.25, 1.7
_CLOSE_ENOUGH = 1.12
_MOST_REDUCTION = 200.0
# Where int8 gains less, as it does without VNNI, the minutes are better spent on another model.
_WORTH_REPAIRING = 1.5
# What is tried, in order, on a model that is good enough in float and not in int8.
_FORMS = ("int8", "int8 with float layers", "int8 after training", "float32")
INT8, MIXED, TRAINED, FLOAT = _FORMS
OWN, STUDENT = "own", "student"


@dataclasses.dataclass(frozen=True)
class Plan:
    cost_reduction: float
    """How many times cheaper than the original the model is to be, before any int8."""
    form: str
    family: str = OWN
    """The run's own network with parts cut away, or a mobile network for the run's data."""
    cut: Cut = dataclasses.field(default_factory=lambda: Cut((0, 0)))
    """What the model gives up. It is chosen after the policy has proposed the plan."""

    def __str__(self) -> str:
        return f"({self.family}, {self.form})"

    def has_model_of(self, other: "Plan") -> bool:
        return (self.cost_reduction, self.family) == (other.cost_reduction, other.family)


@dataclasses.dataclass(frozen=True)
class Outcome:
    plan: Plan
    cost: float
    """Infinite for a candidate that could not be made."""
    passed: bool
    passed_in_float: bool
    room: float = 1.0
    """The share of the budget that its bound leaves unused."""


def first_reduction(max_drop: float, objective: str) -> float:
    """The first cost reduction to try on the run's own network.

    It is meant to pass, since a miss makes later tests stricter. The drop grows about as the
    square of the reduction's logarithm. Bytes are far easier to save than time, as most of them lie
    in the last layers, which see few pixels.
    """
    if objective == "size":
        return _MOST_FIRST
    return max(_LEAST_PUSH, min(_FIRST_AT_ONE_POINT ** math.sqrt(max_drop), _MOST_FIRST))


def next_plan(done: Sequence[Outcome], families: Mapping[str, float]) -> Plan | None:
    """Proposes float32 and int8, and then the next step of the family whose cost would fall most.

    `families` are those that may still be trained, each with the reduction that it starts at. No
    model is trained twice, so a small validation set has few chances to be lucky.
    """
    if len(done) < 2:
        return Plan(1.0, (FLOAT, INT8)[len(done)])
    int8_gain = done[0].cost / done[1].cost
    if form := _repair(done, int8_gain, may_train=bool(families)):
        return dataclasses.replace(done[-1].plan, form=form)
    steps = {family: _next_reduction(done, family, first) for family, first in families.items()}
    family = max(steps, key=steps.__getitem__, default=None)
    if family is None or steps[family] <= max(o.plan.cost_reduction for o in done if o.passed):
        return None
    return Plan(round(steps[family], 3), INT8 if int8_gain > 1 else FLOAT, family)


def _repair(done: Sequence[Outcome], int8_gain: float, may_train: bool) -> str | None:
    """The next form for the latest model, if only int8 was at fault."""
    last = done[-1]
    alike = [outcome for outcome in done if outcome.plan.has_model_of(last.plan)]
    if last.passed or int8_gain <= 1 or not any(outcome.passed_in_float for outcome in alike):
        return None

    def is_promising(form: str) -> bool:
        tries = [outcome.passed for outcome in done if outcome.plan.form == form]
        return int8_gain >= _WORTH_REPAIRING and (any(tries) or not tries)

    worth_trying = {
        MIXED: is_promising(MIXED),
        TRAINED: is_promising(TRAINED) and may_train,
        FLOAT: min(outcome.cost for outcome in alike) * int8_gain
        < min(o.cost for o in done if o.passed),
    }
    tried = {outcome.plan.form for outcome in alike}
    later = _FORMS[_FORMS.index(last.plan.form) + 1 :]
    return next((form for form in later if worth_trying[form] and form not in tried), None)


def _next_reduction(done: Sequence[Outcome], family: str, first: float) -> float:
    """A family's next cost reduction: more after a pass, halfway back after a miss, or 0 to end.

    After a miss, nothing of the family that is as cheap or cheaper is tried again.
    """
    own = [outcome for outcome in done if outcome.plan.family == family]
    passes = [(outcome.plan.cost_reduction, outcome.room) for outcome in own if outcome.passed]
    if not passes:
        return 0 if own else first
    low, room = max(passes)
    high = min((o.plan.cost_reduction for o in own if o.plan.cost_reduction > low), default=None)
    if (high or _MOST_REDUCTION) / low < _CLOSE_ENOUGH:
        return 0
    if high:
        return math.sqrt(low * high)
    return first if low == 1 else low * (_LEAST_PUSH + room * (_MOST_PUSH - _LEAST_PUSH))
