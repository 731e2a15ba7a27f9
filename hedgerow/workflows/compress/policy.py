"""Which candidate to try next, and which has passed. Nothing here trains or reads a file."""

import dataclasses
import math
from collections.abc import Sequence

FIRST_REDUCTION = 2.5
_PUSH = 1.7
_CLOSE_ENOUGH = 1.12
_MOST_REDUCTION = 200.0
# What is tried, in order, on a model that is good enough in float and not in int8.
_FORMS = ("int8", "int8 with float layers", "int8 after training", "float32")
INT8, MIXED, TRAINED, FLOAT = _FORMS


@dataclasses.dataclass(frozen=True)
class Plan:
    cost_reduction: float
    """How many times cheaper than the original the model is to be, before any int8."""
    form: str


@dataclasses.dataclass(frozen=True)
class Outcome:
    plan: Plan
    cost: float
    passed: bool
    passed_in_float: bool


def next_plan(done: Sequence[Outcome], may_train: bool = True) -> Plan | None:
    """The cheap ones first; then further after a pass, and halfway back after a miss.

    After a miss, nothing cut that hard or harder is tried again. No model is trained twice, so a
    small validation set has few chances to be lucky.
    """
    if len(done) < 2:
        return Plan(1.0, (FLOAT, INT8)[len(done)])
    baseline, plain, last = done[0], done[1], done[-1]
    int8_pays = plain.cost < baseline.cost
    alike = [outcome for outcome in done if outcome.plan.cost_reduction == last.plan.cost_reduction]
    if int8_pays and any(outcome.passed_in_float for outcome in alike) and not last.passed:
        in_float = min(outcome.cost for outcome in alike) * baseline.cost / plain.cost
        worth_trying = {TRAINED: may_train, FLOAT: in_float < done[best(done)].cost}
        tried = {outcome.plan.form for outcome in alike}
        for form in _FORMS[_FORMS.index(last.plan.form) + 1 :]:
            if form not in tried and worth_trying.get(form, True):
                return Plan(last.plan.cost_reduction, form)
    if not may_train:
        return None
    low = max(outcome.plan.cost_reduction for outcome in done if outcome.passed)
    high = min((o.plan.cost_reduction for o in done if o.plan.cost_reduction > low), default=None)
    if (high or _MOST_REDUCTION) / low < _CLOSE_ENOUGH:
        return None
    cost_reduction = math.sqrt(low * high) if high else max(FIRST_REDUCTION, low * _PUSH)
    int8_serves = any(outcome.passed and outcome.plan.form != FLOAT for outcome in done)
    return Plan(round(cost_reduction, 3), INT8 if int8_pays and int8_serves else FLOAT)


def most_drop(max_drop: float, error: float, tries: int, examples: int) -> float:
    """What the `tries`-th trained model may drop, if that has the standard error `error`.

    The best of several noisy scores flatters its model by about `error * sqrt(2 ln tries)`. That
    is kept as a margin, up to a quarter of the budget and never its last whole example, or a small
    set would pass nothing.
    """
    margin = min(error * math.sqrt(2 * math.log(max(tries, 1))), max_drop / 4)
    return max(max_drop - margin, min(max_drop, round(100 / examples, 4)))


def best(done: Sequence[Outcome]) -> int:
    """The place of the cheapest that passed. The baseline always has."""
    return min((outcome.cost, place) for place, outcome in enumerate(done) if outcome.passed)[1]
