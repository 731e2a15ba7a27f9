"""Decides which candidate `auto` makes next.

A quick first file comes first. Probes and short trials then choose a design. The best trial is
trained on for the time that is left.
"""

import dataclasses

from hedgerow.configs.task import Probe
from hedgerow.errors import UserError
from hedgerow.tuning.auto import large, policy
from hedgerow.tuning.auto.contenders import Contenders
from hedgerow.tuning.auto.design import LARGE, Design
from hedgerow.tuning.auto.exporting import QUICK
from hedgerow.tuning.auto.journal import Candidate, Journal, Plan
from hedgerow.tuning.auto.prospects import Prospects
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.journal import Failure

# Shares of the budget, for a DINOv2 that can be shipped or only be shown. If one share is too
# small for any probe, the next is taken.
_LARGE_SHARES, _PREVIEW_SHARES = (0.4, 0.65), (0.2,)
# Shares of the time that is left: for a teacher, and for a small model beside DINOv2.
_TEACHERS_SHARE, _SMALL_SHARE = 0.4, 0.45
# Weights that have been trained long need no second spell at the highest rate.
_LATER_RATE = 0.5
# With time for only one of them, DINOv2 is trained if a small model's trial is this far behind.
_OUT_OF_REACH = 0.04
# A share of the usual length. A shorter run adds nothing that is worth its export.
_LEAST_AFTER_A_PROBE = 0.25
# What int8 adds to a quick export's time, as a multiple of that.
_INT8_OVER_QUICK = 1.0


class Planner:
    def __init__(self, starter: Starter, journal: Journal) -> None:
        self.starter, self.journal = starter, journal
        self._small = Contenders(starter, journal)
        self._prospects = Prospects(starter, journal)
        self._plans = [each.plan for each in journal.attempts if each.plan.run]

    def next_plan(self) -> Plan | None:
        if (best := self.journal.best()) is None:
            return self._numbered(self._first_file())
        choices = (
            self._other_probe,
            self._large_probe,
            self._trial,
            self._small_run,
            self._large_run,
            lambda: self._int8_export(best),
            lambda: self._further_run(best),
        )
        return next((self._numbered(plan) for choice in choices if (plan := choice())), None)

    @property
    def seconds(self) -> float:
        """The time that is left for candidates."""
        clock = self.journal.clock
        return clock.seconds_left - policy.KEPT_BACK * 60 * clock.minutes

    def _first_file(self) -> Plan:
        """The quickest way to a file. One that has missed the limits leads to a smaller design."""
        design = next(self._small.designs())
        if self.journal.trained and self.seconds < self.journal.trained[-1].seconds:
            folder = self.journal.export_of(self.journal.trained[-1])
            raise UserError(
                f"the budget leaves no time to train {design}. Raise --budget_minutes. The model "
                f"that missed the limits is in {folder}."
            )
        if self.starter.can_probe and not self._was_tried(probe := self._probe_of(design)):
            return probe
        trial = self._trial_of(design)
        if not self._was_tried(trial):
            return trial
        return self._after_failed_check(design)

    def _after_failed_check(self, design: Design) -> Plan:
        """A whole run. A barely trained model has many close calls, which rounding may change."""
        trial = [each for each in self.journal.trained if each.plan.design == design][-1]
        if trial.plan.kind == "trial" and (plan := self._run_from(trial, 1.0)):
            return plan
        raise UserError(
            f"{design} loses {trial.result.drop:.1f} points in the only form that fits the limits. "
            "Raise --max_megabytes or --max_latency_ms, and give a new --output."
        )

    def _other_probe(self) -> Plan | None:
        made = self._small.made("probe")
        if not made or self._has_run() or self.seconds < 5 * made[-1].seconds:
            return None
        plans = map(self._probe_of, self._small.further_probes())
        return next((plan for plan in plans if not self._was_tried(plan)), None)

    def _large_probe(self) -> Plan | None:
        """A head on DINOv2: to ship if the limits allow, and else to show what they cost."""
        starter = self.starter
        design = large.design_for(starter.kind, self._like_the_large(), not starter.has_free_size)
        is_new = not any(plan.design.weights == LARGE for plan in self._plans)
        if not (design and is_new and starter.has_free_backbone and starter.has_plain_training):
            return None
        allowed = starter.allows_large
        # The export goes over the validation images twice, and so does the page.
        scored = (4 if allowed else 2) * starter.counts["validation"]
        for share in _LARGE_SHARES if allowed else _PREVIEW_SHARES:
            seconds = min(share * 60 * self.journal.clock.minutes, self.seconds)
            probe = large.probe_within(
                seconds, design, starter.config, scored, starter.counts["training"]
            )
            if probe and starter.has_weights(LARGE):
                return Plan(design, kind="probe", images=probe.images, head_steps=probe.steps)
        return None

    def _like_the_large(self) -> Design:
        """The small design whose input DINOv2's follows. A classifier gains from a larger one."""
        starter = self.starter
        is_free = starter.allows_large and not self.journal.options.max_latency_ms
        larger = self._small.larger(starter.design) if is_free and starter.can_probe else None
        return larger or starter.design

    def _trial(self) -> Plan | None:
        if self._has_run():
            return None
        if (leader := self._small.leader()) is None:
            probe = next(iter(self._small.probes()), None)
            if probe is None or self.seconds < 2 * probe.seconds:
                return None
            first = self._trial_of(probe.plan.design, probe.plan.run)
            return None if self._was_tried(first) else first
        seconds = self.seconds * self._small_share(leader)
        pace, usual = leader.result.pace, self._usual(leader.plan.design)
        if not policy.affords_a_trial(pace, usual, seconds):
            return None
        for plan, cost in self._small.further_trials(leader):
            if not self._was_tried(plan) and policy.affords_a_trial(pace, usual, seconds, cost):
                return plan
        return None

    def _small_run(self) -> Plan | None:
        """The leading trial, trained on. A detector's first run teaches its second."""
        leader, unlabelled = self._small.leader(), self.journal.options.unlabelled
        if leader is None:
            return None
        needs_a_teacher = unlabelled and self.starter.kind.teacher == "first_run"
        if not self._has_run():
            if needs_a_teacher:
                return self._run_from(leader, _TEACHERS_SHARE)
            teacher = LARGE if unlabelled and self.starter.has_weights(LARGE) else None
            return self._run_from(leader, self._small_share(leader), teacher)
        runs = self._small.made("run")
        if needs_a_teacher and runs and not any(plan.teacher for plan in self._plans):
            # The export, since it has the thresholds that were chosen on validation data.
            return self._run_from(runs[0], 1.0, self.journal.export_of(runs[0]).name)
        return None

    def _large_run(self) -> Plan | None:
        """DINOv2's last blocks, tuned from its probe for the time that is left."""
        probe = self._large_contender()
        is_tried = any(plan.design.weights == LARGE and plan.kind == "run" for plan in self._plans)
        if probe is None or is_tried or self.seconds < _least_to_tune(probe):
            return None
        return self._run_from(probe, 1.0)

    def _small_share(self, leader: Candidate) -> float:
        """The small model's share of the time that is left. The rest tunes DINOv2."""
        probe = self._large_contender()
        if probe is None or self.seconds < _least_to_tune(probe):
            return 1.0
        if (1 - _SMALL_SHARE) * self.seconds >= _least_to_tune(probe):
            return _SMALL_SHARE
        return 0.0 if probe.result.score > leader.result.score + _OUT_OF_REACH else 1.0

    def _further_run(self, best: Candidate) -> Plan | None:
        """Trains on after the first run: if that has gained, or failed, or a probe still wins."""
        latest = self._prospects.latest(best)
        own = latest.plan
        if self._prospects.has_levelled_off(latest):
            return None
        if own.kind != "run" and (own.design.weights == LARGE or not self._has_run()):
            return None
        if own.kind == "probe":
            trial = self._trial_of(own.design, own.run)
            return None if self._was_tried(trial) or self.seconds < 5 * latest.seconds else trial
        if (plan := self._run_from(latest, 1.0, own.teacher)) is None:
            return None
        failed = (each.plan for each in self.journal.attempts if isinstance(each, Failure))
        if any((each.parent, each.teacher) == (plan.parent, plan.teacher) for each in failed):
            return None
        is_later = plan.parent and own.kind == "run"
        return dataclasses.replace(plan, rate=min(plan.rate, _LATER_RATE)) if is_later else plan

    def _int8_export(self, best: Candidate) -> Plan | None:
        """The int8 file of a winner that so far has only its quick one."""
        plan = dataclasses.replace(best.plan, kind="export", pace=best.result.pace)
        seconds = self._seconds_for_int8(best)
        return plan if 0 < seconds <= self.seconds and plan not in self._plans else None

    def _seconds_for_int8(self, own: Candidate | None) -> float:
        """What a candidate's int8 file would take to make, or 0 if it needs none."""
        if own is None or own.plan.kind in ("run", "export") or own.result.precision != QUICK:
            return 0
        is_large = self.starter.is_large(own.plan.design)
        seconds = _INT8_OVER_QUICK * own.result.converting_seconds + own.result.pace.ending
        return 0 if is_large else seconds

    def _run_from(self, parent: Candidate, share: float, teacher: str | None = None) -> Plan | None:
        """Trains on from `parent`, for `share` of the time that is left, if that adds enough."""
        starter, design, pace = self.starter, parent.plan.design, parent.result.pace
        if not pace.step:
            return None
        if teacher == LARGE and not parent.plan.teacher:
            # It labels each image once, on about as many patches as a larger input has.
            labelling = large.seconds_an_image(3 * design.area, starter.config)
            around = pace.around + labelling * sum(starter.counts.values())
            pace = dataclasses.replace(pace, around=around)
        most, had = policy.most_steps(self._usual(design, teacher)), self.journal.steps_of(parent)
        if teacher != parent.plan.teacher:
            had = 0  # It has not seen the unlabelled images yet.
        seconds = share * self.seconds
        start: str | None = parent.plan.run
        least = policy.LEAST_GAIN * had
        if not starter.has_plain_training:
            # Pruning and the like must not act twice, so such a run starts anew.
            start, least, had = None, least + had, 0
        elif parent.plan.kind == "trial" and starter.can_probe and not teacher:
            # A probe is often as good as it gets. The usual length shows whether more would pay.
            most = self._usual(design)
            least = max(least, _LEAST_AFTER_A_PROBE * most)
            if (best := self.journal.best()) and best.plan.design != design:
                seconds -= self._seconds_for_int8(best)
        steps = min(pace.steps_within(seconds), most - had)
        if steps < max(1, least):
            return None
        return Plan(design, "", teacher, steps, pace, parent=start, rate=parent.plan.rate)

    def _large_contender(self) -> Candidate | None:
        """DINOv2's probe, if its file may be shipped."""
        probes = (c for c in self.journal.trained if c.plan.design.weights == LARGE)
        return next((each for each in probes if self.journal.may_ship(each.result)), None)

    def _has_run(self) -> bool:
        return any(plan.kind == "run" and plan.design.weights != LARGE for plan in self._plans)

    def _usual(self, design: Design, teacher: str | None = None) -> int:
        return self.starter.usual_steps(design, teacher)

    def _probe_of(self, design: Design) -> Plan:
        return Plan(design, kind="probe", images=Probe().images)

    def _trial_of(self, design: Design, parent: str | None = None) -> Plan:
        steps = policy.trial_steps(self._usual(design))
        return Plan(design, kind="trial", steps=steps, parent=parent)

    def _was_tried(self, plan: Plan) -> bool:
        tried = {(each.kind, each.design, each.rate) for each in self._plans}
        return (plan.kind, plan.design, plan.rate) in tried

    def _numbered(self, plan: Plan) -> Plan:
        if plan.kind == "export":
            return plan
        return dataclasses.replace(plan, run=str(len({each.run for each in self._plans}) + 1))


def _least_to_tune(probe: Candidate) -> float:
    return probe.result.pace.seconds_for(large.LEAST_TUNING_STEPS)
