"""Decides which candidate to train next."""

import dataclasses
import logging
import time
from collections.abc import Callable

from hedgerow.distributed import strategies
from hedgerow.errors import UserError
from hedgerow.models import dinov2
from hedgerow.models.zoo import registry
from hedgerow.running import pacing
from hedgerow.tuning.auto import policy
from hedgerow.tuning.auto.journal import Journal, design_of
from hedgerow.tuning.auto.policy import Pace
from hedgerow.tuning.auto.starter import LARGER, Design, Starter
from hedgerow.tuning.auto.survey import Survey
from hedgerow.tuning.journal import Row

logger = logging.getLogger(__name__)

# Of the budget: for the page and the audit, and for steps that are slower than those timed.
_KEPT_BACK = 0.06
# Beside an untrained file, an export calibrates, and converts a float file too.
_EXPORT_OVER_TIMING = 2.5
# A trained model has many more masks to draw and compare than the untrained one that is timed.
_TRAINED_MASKS = 5
_TEACHERS_SHARE = 0.4
# DINOv2 takes about as long for an image as this many epochs of the starter do.
_FOUNDATION_EPOCHS = 8


@dataclasses.dataclass
class Planner:
    """A plan has a `design`, a `teacher`, `steps`, the `pace` that they rest on, and a `run`."""

    starter: Starter
    journal: Journal
    survey: Survey

    def next_plan(self) -> Row | None:
        best = self.journal.best()
        if self._needs_teacher_run and not self.journal.trained():
            self.survey.first_choice()
            return self._first(self.starter.design, None, _TEACHERS_SHARE)
        if best is None:
            return self._first(self.survey.first_choice(), self._teacher())
        choices: list[Callable[[Row], Row | None]] = [self._taught, self._larger, self._longer]
        return next(filter(None, (self._optional(choice, best) for choice in choices)), None)

    @property
    def _seconds(self) -> float:
        return self.journal.seconds_left - _KEPT_BACK * 60 * self.journal.options.budget_minutes

    @property
    def _needs_teacher_run(self) -> bool:
        """No foundation model finds boxes, so a run on the labelled images has to."""
        return bool(self.journal.options.unlabelled) and self.starter.task_name == "detection"

    def _teacher(self) -> str | None:
        if self._needs_teacher_run:
            # The export, since it has the thresholds that were chosen on validation data.
            return self.journal.export_of(self.journal.trained()[0]).name
        return dinov2.SMALL if self.journal.options.unlabelled else None

    def _first(self, design: Design, teacher: str | None, share: float = 1.0) -> Row:
        pace, usual = self._pace(design, teacher), self.starter.usual_steps(design, teacher)
        steps = policy.length(pace, usual, share * self._seconds)
        minutes = (self.journal.seconds + pace.seconds_for(usual) / share) / (1 - _KEPT_BACK) / 60
        cure = f"The usual {usual:,} steps need about --budget_minutes={minutes + 1:.0f}."
        if steps < 1:
            for row in self.journal.trained()[-1:]:
                cure += f" The model that missed the limits is in {self.journal.export_of(row)}."
            raise UserError(f"the budget leaves no time to train {design}. {cure}")
        if steps < usual:
            logger.warning("The budget allows only %s steps. %s", f"{steps:,}", cure)
        return self._plan(design, teacher, steps, pace)

    def _taught(self, best: Row) -> Row | None:
        """The student of a teacher run that itself fits the limits."""
        if not self._needs_teacher_run or len(self._attempts()) > 1:
            return None
        return self._first(self.survey.first_choice(), self._teacher())

    def _larger(self, best: Row) -> Row | None:
        pace, least = Pace(**best["pace"]), policy.LEAST_FOR_A_LARGER_BACKBONE
        is_tried = any(design_of(row).weights == LARGER for row in self._attempts())
        # It is never quicker to train than the best so far, so that settles most cases at once.
        has_time = pace.steps_within(self._seconds - 2 * pace.probe) >= 2 * least * best["steps"]
        if is_tried or not has_time or not self.starter.has_free_backbone:
            return None
        if registry.holds(design_of(best).weights or ""):
            # A larger backbone does not make up for a neck and a head that start from nothing.
            return None
        design = self.survey.largest(LARGER)
        if design is None or design.area < design_of(best).area / 2:
            return None
        teacher = self._teacher() or self._foundation(pace)
        usual = self.starter.usual_steps(design, teacher)
        slower = self.survey.timed(design)["latency_ms"] / best["latency_ms"]
        if pace.steps_within(self._seconds - pace.probe) / slower < least * usual:
            return None
        pace = self._pace(design, teacher)
        steps = policy.length(pace, usual, self._seconds)
        return self._plan(design, teacher, steps, pace) if steps >= least * usual else None

    def _longer(self, best: Row) -> Row | None:
        design, teacher, pace = design_of(best), best["teacher"], Pace(**best["pace"])
        same = (r for r in self._attempts() if (design_of(r), r["teacher"]) == (design, teacher))
        steps = policy.longest(pace, self.starter.usual_steps(design, teacher), self._seconds)
        is_worth_it = steps >= policy.LEAST_GAIN * max(row["steps"] for row in same)
        return self._plan(design, teacher, steps, pace) if is_worth_it else None

    def _foundation(self, pace: Pace) -> str | None:
        """DINOv2, for a classifier, if that leaves most of the time for training."""
        batch = self.starter.config.task.train_data.global_batch_size or 1
        seconds = _FOUNDATION_EPOCHS * pace.step * sum(self.starter.counts.values()) / batch
        is_cheap = self.starter.task_name == "classification" and seconds < self._seconds / 4
        return dinov2.SMALL if is_cheap else None

    def _optional(self, choice: Callable[[Row], Row | None], best: Row) -> Row | None:
        """There is a file to ship already, so weights that cannot be fetched end nothing."""
        try:
            return choice(best)
        except UserError as error:
            logger.warning("A further candidate is not tried: %s", error)
            return None

    def _attempts(self) -> list[Row]:
        return [row for row in self.journal.rows if "run" in row]

    def _pace(self, design: Design, teacher: str | None) -> Pace:
        converting, config = self.survey.timed(design), self.starter.config_of(design, teacher)
        begun = time.monotonic()
        with strategies.distributed(config.runtime):
            costs, _ = pacing.measure(config, "train_and_post_eval", self.journal.deadline)
        # The export scores the checkpoint and the file. The page goes over both splits twice.
        counts = self.starter.counts
        passes = 4 + 2 * counts.get("test", 0) / counts["validation"]
        if self.starter.task_name == "instance_segmentation":
            passes *= _TRAINED_MASKS
        exporting = _EXPORT_OVER_TIMING * converting["converting_seconds"]
        around = costs.start + exporting + passes * costs.validation
        image = costs.validation / counts["validation"]
        return Pace(costs.step, around, time.monotonic() - begun, image)

    def _plan(self, design: Design, teacher: str | None, steps: int, pace: Pace) -> Row:
        return {
            "design": dataclasses.asdict(design),
            "teacher": teacher,
            "steps": steps,
            "pace": dataclasses.asdict(pace),
            "run": str(len(self._attempts()) + 1),
        }
