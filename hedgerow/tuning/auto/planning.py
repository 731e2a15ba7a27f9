"""Decides which candidate `auto` trains next."""

import logging
import math
import time

from hedgerow.configs import kinds
from hedgerow.distributed import strategies
from hedgerow.errors import UserError
from hedgerow.models import dinov2
from hedgerow.models.zoo import registry
from hedgerow.running import pacing
from hedgerow.tuning.auto import policy
from hedgerow.tuning.auto.journal import Candidate, Journal, Plan
from hedgerow.tuning.auto.policy import Pace
from hedgerow.tuning.auto.starter import LARGER, VALIDATIONS, Design, Starter
from hedgerow.tuning.auto.survey import Survey

logger = logging.getLogger(__name__)

# Of the budget: for the page and the audit, and for steps that are slower than those timed.
_KEPT_BACK = 0.06
# Beside an untrained file, an export calibrates, and converts a float file too.
_EXPORT_OVER_TIMING = 2.5
_TEACHERS_SHARE = 0.4
# DINOv2 takes about as long for an image as this many epochs of the starter do.
_FOUNDATION_EPOCHS = 8


class Planner:
    def __init__(self, starter: Starter, journal: Journal) -> None:
        self.starter, self.journal, self.survey = starter, journal, Survey(starter, journal)
        self._runs = [each.plan for each in journal.attempts if each.plan.run]
        self._teacher_kind = journal.options.unlabelled and starter.kind.teacher

    def next_plan(self) -> Plan | None:
        """First a file that fits the limits, and then whatever may beat it in the time left."""
        best = self.journal.best()
        if self._teacher_kind == "first_run" and not self.journal.trained:
            self.survey.first_choice()  # Refuses hopeless limits before the teacher trains.
            return self._first(self.starter.design, None, _TEACHERS_SHARE)
        if best is None:
            return self._first(self.survey.first_choice(), self._teacher())
        for choice in (self._student, self._larger, self._longer):
            try:
                if plan := choice(best):
                    return plan
            except UserError as error:
                # There is a file to ship already, so weights that cannot be fetched end nothing.
                logger.warning("A further candidate is not tried: %s", error)
        return None

    def minutes_for_longer(self, best: Candidate) -> int | None:
        """The budget with which `best` would be trained again for longer, if it ever would be."""
        plan, usual = best.plan, self.starter.usual_steps(best.plan.design, best.plan.teacher)
        most = self._most_steps_of(plan)
        steps = min(max(2 * most, usual), policy.most_steps(usual))
        if steps < policy.LEAST_GAIN * most:
            return None
        seconds = self.journal.clock.seconds_spent + plan.pace.seconds_for(steps)
        return math.ceil(seconds / (1 - _KEPT_BACK) / 60) + 1

    @property
    def _seconds(self) -> float:
        """The time that is left for candidates."""
        return self.journal.clock.seconds_left - _KEPT_BACK * 60 * self.journal.clock.minutes

    def _teacher(self) -> str | None:
        """What labels the unlabelled images, if there are any."""
        if self._teacher_kind == "first_run":
            # The export, since it has the thresholds that were chosen on validation data.
            return self.journal.export_of(self.journal.trained[0]).name
        return dinov2.SMALL if self._teacher_kind else None

    def _first(self, design: Design, teacher: str | None, share: float = 1.0) -> Plan:
        """A plan that must be trained, in `share` of the time, however short that is."""
        pace, usual = self._pace(design, teacher), self.starter.usual_steps(design, teacher)
        steps = policy.length(pace, usual, share * self._seconds)
        seconds = self.journal.clock.seconds_spent + pace.seconds_for(usual) / share
        minutes = seconds / (1 - _KEPT_BACK) / 60 + 1
        cure = f"The usual {usual:,} steps need about --budget_minutes={minutes:.0f}."
        if steps < 1:
            if self.journal.trained:
                folder = self.journal.export_of(self.journal.trained[-1])
                cure += f" The model that missed the limits is in {folder}."
            raise UserError(f"the budget leaves no time to train {design}. {cure}")
        if steps < usual:
            logger.warning("The budget allows only %s steps. %s", f"{steps:,}", cure)
        return self._plan(design, teacher, steps, pace)

    def _student(self, best: Candidate) -> Plan | None:
        """The student of a first run that itself fits the limits."""
        if self._teacher_kind != "first_run" or len(self._runs) > 1:
            return None
        return self._first(self.survey.first_choice(), self._teacher())

    def _larger(self, best: Candidate) -> Plan | None:
        """A larger backbone, if it fits and there is time to train it well enough."""
        pace, least = best.plan.pace, policy.LEAST_FOR_A_LARGER_BACKBONE
        is_tried = any(plan.design.weights == LARGER for plan in self._runs)
        # It is never quicker to train than the best so far, so that settles most cases at once.
        affordable = pace.steps_within(self._seconds - 2 * pace.probe)
        if is_tried or affordable < 2 * least * best.result.steps:
            return None
        # A larger backbone does not make up for a neck and a head that start from nothing.
        if not self.starter.has_free_backbone or registry.holds(best.plan.design.weights or ""):
            return None
        design = self.survey.largest(LARGER)
        if design is None or design.area < best.plan.design.area / 2:
            return None
        teacher = self._teacher() or self._foundation(pace)
        usual = self.starter.usual_steps(design, teacher)
        slower = self.survey.timed(design).latency_ms / best.result.latency_ms
        if pace.steps_within(self._seconds - pace.probe) / slower < least * usual:
            return None
        pace = self._pace(design, teacher)
        steps = policy.length(pace, usual, self._seconds)
        return self._plan(design, teacher, steps, pace) if steps >= least * usual else None

    def _longer(self, best: Candidate) -> Plan | None:
        """The best design again, if there is time for many more steps."""
        design, teacher, pace = best.plan.design, best.plan.teacher, best.plan.pace
        steps = policy.longest(pace, self.starter.usual_steps(design, teacher), self._seconds)
        is_worth_it = steps >= policy.LEAST_GAIN * self._most_steps_of(best.plan)
        return self._plan(design, teacher, steps, pace) if is_worth_it else None

    def _most_steps_of(self, plan: Plan) -> int:
        alike = (p for p in self._runs if (p.design, p.teacher) == (plan.design, plan.teacher))
        return max(each.steps for each in alike)

    def _foundation(self, pace: Pace) -> str | None:
        """DINOv2 as a classifier's teacher, if that leaves most of the time for training."""
        batch = self.starter.config.task.train_data.global_batch_size or 1
        seconds = _FOUNDATION_EPOCHS * pace.step * sum(self.starter.counts.values()) / batch
        is_cheap = self.starter.kind == kinds.CLASSIFICATION and seconds < self._seconds / 4
        return dinov2.SMALL if is_cheap else None

    def _pace(self, design: Design, teacher: str | None) -> Pace:
        exporting = _EXPORT_OVER_TIMING * self.survey.timed(design).converting_seconds
        config, counts = self.starter.config_of(design, teacher), self.starter.counts
        begun = time.monotonic()
        with strategies.distributed(config.runtime):
            costs, _ = pacing.measure(config, "train_and_post_eval", self.journal.clock.deadline)
        # The export scores the checkpoint and the file. The page goes over both splits twice.
        passes = VALIDATIONS + 4 + 2 * counts.get("test", 0) / counts["validation"]
        scoring = (
            costs.tracing_validation + passes * self.starter.kind.scoring_cost * costs.validation
        )
        image = costs.validation / counts["validation"]
        return Pace(costs.step, costs.start + exporting + scoring, time.monotonic() - begun, image)

    def _plan(self, design: Design, teacher: str | None, steps: int, pace: Pace) -> Plan:
        return Plan(design, str(len(self._runs) + 1), teacher, steps, pace)
