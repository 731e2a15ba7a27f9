"""`auto` as a strategy of the tuning loop: the most accurate file within the limits."""

import dataclasses
import math
from collections.abc import Callable

from hedgerow.tuning import loop
from hedgerow.tuning.auto import large
from hedgerow.tuning.auto.exporting import QUICK, Exporting, calibration_images
from hedgerow.tuning.auto.journal import Candidate, Journal, Plan, Result
from hedgerow.tuning.auto.planning import Planner
from hedgerow.tuning.auto.policy import Pace
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.auto.training import Trained, Training

# In multiples of what a quick export takes, most of which is two passes over the validation data.
_INT8_EXPORT, _VALIDATION, _PAGE = 4.0, 0.25, 0.4
# Calibrating on an image takes so many times as long as training on it.
_CALIBRATION = 5.0
_MOST_STARTING_SECONDS = 15.0


@dataclasses.dataclass
class Auto(loop.Strategy[Plan, Result]):
    starter: Starter
    journal: Journal
    training: Training
    on_best: Callable[[Candidate], None]
    """Is given the best candidate after each attempt."""

    def propose(self) -> Plan | None:
        return self.journal.unfinished or Planner(self.starter, self.journal).next_plan()

    def make(self, plan: Plan) -> Result:
        exporting = Exporting(self.starter, self.journal)
        if plan.kind == "export":
            own = next(each.result for each in self.journal.trained if each.plan.run == plan.run)
            return dataclasses.replace(
                exporting.best_file(plan),
                steps=own.steps,
                cross_validated=own.cross_validated,
                pace=own.pace,
            )
        trained = self.training.run(plan)
        result = exporting.best_file(plan)
        return dataclasses.replace(
            result,
            steps=trained.steps,
            cross_validated=trained.cross_validated,
            pace=self._pace(plan, trained, result),
        )

    def best(self) -> Candidate | None:
        return self.journal.best()

    def describe(self, candidate: Candidate) -> str:
        result = candidate.result
        beyond = "" if self.journal.may_ship(result) else ", which is beyond the limits"
        return (
            f"Its {result.precision} file scores {result.score:.4f}, in {result.latency_ms:.3g} ms "
            f"and {result.bytes / 1e6:.2f} MB{beyond}."
        )

    def publish(self, best: Candidate) -> None:
        self.on_best(best)

    def _pace(self, plan: Plan, trained: Trained, result: Result) -> Pace:
        """What a long run of the same design would take, going by this candidate."""
        if plan.kind == "run":
            return dataclasses.replace(plan.pace, step=trained.step_seconds or plan.pace.step)
        starter = self.starter
        quick = result.converting_seconds / (1 if result.precision == QUICK else _INT8_EXPORT)
        pages = _PAGE * (2 + starter.counts.get("test", 0) / starter.counts["validation"])
        step, start, calibrating = trained.step_seconds, trained.other_seconds, 0.0
        if starter.is_large(plan.design):
            step = step or large.seconds_a_step(plan.design.area, starter.config)
            start = min(start, _MOST_STARTING_SECONDS)  # The rest went to the probe.
        else:
            config = starter.config
            window = math.prod(
                starter.task.training_window((plan.design.width, plan.design.height))
            )
            a_pixel = step / window / (config.task.train_data.global_batch_size or 1)
            pixels = plan.design.area * calibration_images(plan.design)
            calibrating = _CALIBRATION * a_pixel * pixels
        return Pace(
            step=step,
            around=start + starter.validations(plan.design) * _VALIDATION * quick,
            ending=calibrating + (1 + pages) * quick,
            image=_VALIDATION * quick / starter.counts["validation"],
        )
