"""The order of the candidates, in a made-up world whose scores and times are known."""

import dataclasses
import math
import time

import pytest

from hedgerow.configs.auto import AutoOptions
from hedgerow.models import pretrained
from hedgerow.tuning.auto import design, large
from hedgerow.tuning.auto.journal import Journal, Result
from hedgerow.tuning.auto.planning import Planner
from hedgerow.tuning.auto.policy import Pace
from hedgerow.tuning.auto.prospects import Prospects
from hedgerow.tuning.auto.starter import Starter

USUAL = 400
PACE = Pace(step=0.25, around=10, ending=20)
PROBES = {design.B0: 0.8, design.LITE0: 0.75, design.V4: 0.7, design.LARGE: 0.93}
LATENCIES = {design.B0: 3.5, design.LITE0: 2, design.V4: 0.8, design.YOLOX: 1, design.LARGE: 20}
SEGMENTERS = PROBES | {design.YOLOX: 0.8}


@dataclasses.dataclass
class World:
    starter: Starter
    probes: dict
    gain: float = 0.1
    """What endless training adds to a small probe's score."""
    best_rate: float = 1.0
    size_gain: float = 0.0
    """What a larger input than the starter's adds."""
    failing: str = ""
    """The kind of plan that cannot be carried out."""
    folded: dict = dataclasses.field(default_factory=dict)
    """The probes' scores by cross-validation."""

    def run(self, minutes):
        """Goes on from the journal's file, and returns the journal and why it stopped."""
        self.starter.options = dataclasses.replace(self.starter.options, budget_minutes=minutes)
        journal = Journal(self.starter, time.monotonic())
        while plan := Planner(self.starter, journal).next_plan():
            journal.clock.lap_start -= PACE.around + PACE.ending / 2 + plan.steps * PACE.step
            if plan.kind == self.failing:
                journal.add_failure(plan, "failed: the disk is full")
            else:
                journal.add(plan, self._result(plan, journal))
        assert journal.clock.seconds_left >= 0
        return journal, Prospects(self.starter, journal).why_it_stops(journal.best())

    def _result(self, plan, journal):
        parent = next((each for each in journal.trained if each.plan.run == plan.parent), None)
        steps = plan.steps + (journal.steps_of(parent) if parent else 0)
        is_large, is_quick = plan.design.weights == design.LARGE, plan.kind in ("probe", "trial")
        gain = (not is_large) * self.gain * (1 - math.exp(-steps / USUAL))
        cost = plan.design.area / self.starter.design.area
        return Result(
            cross_validated=None if parent else self.folded.get(plan.design.weights),
            score=self.probes[plan.design.weights]
            + gain
            + self.size_gain * (cost > 1 and not is_large)
            + 0.02 * (plan.rate == self.best_rate != 1),
            latency_ms=cost * LATENCIES[plan.design.weights] * (2 if is_quick else 1),
            bytes=23_000_000 if is_large else 4_000_000,
            precision="int8_weights" if is_quick or is_large else "int8",
            steps=plan.steps,
            converting_seconds=PACE.ending / 2,
            pace=dataclasses.replace(PACE, step=PACE.step * (plan.steps > 0 or is_large)),
        )


@pytest.fixture
def world(toy_data, tmp_path, monkeypatch):
    def make(probes=PROBES, max_megabytes=None, task="classification", **facts):
        options = AutoOptions(data=[str(toy_data[task])], max_megabytes=max_megabytes)
        return World(Starter(options, tmp_path), probes, **facts)

    monkeypatch.setattr(pretrained, "settle", lambda config: None)
    monkeypatch.setattr(Starter, "has_weights", lambda *_: True)
    monkeypatch.setattr(large, "_seconds", lambda *_: 0.05)
    monkeypatch.setattr(Starter, "usual_steps", lambda *_: USUAL)
    return make


def test_probes_come_first_and_training_goes_on_from_the_best(world):
    journal, _ = world(PROBES | {design.LITE0: 0.85}).run(10)
    probed = [each.plan.design.weights for each in journal.trained[:5]]
    assert probed == [design.B0, design.LITE0, design.V4, design.LITE0, design.LARGE]
    line = journal.lineage(journal.best())
    assert [each.plan.kind for each in line] == ["probe", "trial", "run", "run"]
    assert {each.plan.design.weights for each in line} == {design.LITE0}


def test_a_larger_input_is_kept_if_its_probe_is_better(world):
    own = world(size_gain=0.05, gain=0)
    journal, _ = own.run(10)
    assert journal.best().plan.design.area > 1.3 * own.starter.design.area


@pytest.mark.parametrize(
    ("needed", "minutes", "least", "most"),
    [(1, 5, 1, 1), (1.5, 5, 1.3, 2), (99, 5, 2, 4), (99, 2, 1, 1)],
)
def test_a_segmenter_with_time_gets_the_input_that_it_needs(needed, minutes, least, most, world):
    own = world(SEGMENTERS, task="segmentation")
    own.starter.is_too_coarse = lambda growth: growth < needed
    first = own.run(minutes)[0].trained[0].plan.design
    assert first.weights == design.YOLOX
    assert least <= first.area / own.starter.design.area <= most


@pytest.mark.parametrize("limit", [None, 30])
@pytest.mark.parametrize("minutes", [2, 3, 5, 8, 20])
def test_a_segmenter_on_dinov2_is_fitted_well_or_not_at_all(minutes, limit, world):
    journal, _ = world(SEGMENTERS, limit, "segmentation").run(minutes)
    steps = [each.plan.head_steps for each in journal.trained if each.plan.kind == "probe"]
    assert all(count >= 700 for count in steps)
    assert steps or minutes < 5


def test_cross_validation_overrules_a_lucky_validation_score(world):
    folded = {design.B0: 0.82, design.LITE0: 0.75, design.V4: 0.7}
    journal, _ = world(PROBES | {design.V4: 0.85}, gain=0, folded=folded).run(10)
    assert journal.best().plan.design.weights == design.B0


def test_validation_images_unlike_the_training_images_still_decide(world):
    scores, folded = {design.B0: 0.85, design.V4: 0.4}, dict.fromkeys(PROBES, 0.99)
    journal, _ = world(PROBES | scores, gain=0, folded=folded).run(2)
    worse = next(each for each in journal.trained if each.plan.design.weights == design.B0)
    tuned = dataclasses.replace(worse.result, score=0.4)
    probe = journal.add(dataclasses.replace(worse.plan, run="8"), tuned)
    plan = dataclasses.replace(worse.plan, run="9", kind="run", parent=probe.plan.run)
    run = journal.add(plan, dataclasses.replace(tuned, score=0.75, cross_validated=None))
    assert journal.merit(run) < journal.merit(worse)


def test_a_failed_run_is_not_repeated_and_is_given_as_the_reason(world):
    journal, why = world(failing="run").run(30)
    assert "the disk is full" in why
    assert sum(each.plan.kind == "run" for each in journal.attempts) <= 2


def test_a_faster_model_that_cannot_catch_up_makes_way_for_the_best_probe(world):
    journal, _ = world(PROBES | {design.V4: 0.772}, gain=0.005).run(10)
    first, second, *_ = (each for each in journal.trained if each.plan.kind == "run")
    assert (first.plan.design.weights, journal.steps_of(first)) == (design.V4, USUAL)
    assert second.plan.design.weights == journal.best().plan.design.weights == design.B0


@pytest.mark.parametrize(("limit", "weights"), [(None, design.B0), (30, design.LARGE)])
def test_dinov2_is_shipped_only_where_the_size_is_allowed(limit, weights, world):
    journal, _ = world(max_megabytes=limit).run(10)
    assert journal.best().plan.design.weights == weights


def test_a_small_model_that_catches_up_is_preferred(world):
    journal, _ = world(max_megabytes=30, gain=0.2).run(15)
    assert journal.best().plan.design.weights == design.B0


def test_a_rate_that_clearly_wins_its_trial_is_kept(world):
    journal, _ = world(best_rate=2.0).run(30)
    assert next(each.plan.rate for each in journal.trained if each.plan.kind == "run") == 2


def test_a_raised_budget_trains_on_and_starts_nothing_anew(world):
    own = world()
    first, why = own.run(4)
    assert "With --budget_minutes=" in why
    second, why = own.run(30)
    assert second.lineage(second.best())[-2] == first.best()
    assert second.steps_of(second.best()) == 4 * USUAL
    assert "by heart" in why


def test_a_probe_that_time_leaves_untrained_is_not_said_to_have_had_steps(world):
    _, why = world().run(1)
    assert "has a fitted head on a frozen backbone. The time that is left is too short" in why


def test_training_that_gains_nothing_is_not_prolonged_and_the_probe_gets_its_int8_file(world):
    journal, why = world(gain=-0.1).run(30)
    assert "gained too little" in why
    assert journal.trained[-1].plan.kind == "export"
    assert journal.steps_of(journal.best()) == 0


@pytest.mark.parametrize("minutes", [1, 2, 3, 5, 8, 13, 60])
def test_every_budget_is_kept_and_leaves_a_file(minutes, world):
    journal, _ = world().run(minutes)
    assert journal.best().result.score >= PROBES[design.B0]
