"""Judges what more training would gain for one of `auto`'s models, and says why it stops."""

import dataclasses
import math

from hedgerow.tuning.auto import large, policy
from hedgerow.tuning.auto.design import LARGE
from hedgerow.tuning.auto.journal import Candidate, Journal
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.journal import Failure


@dataclasses.dataclass
class Prospects:
    starter: Starter
    journal: Journal

    def why_it_stops(self, best: Candidate) -> str:
        """Says why the model that `best` belongs to is trained no further."""
        latest = self.latest(best)
        steps = self.journal.steps_of(latest)
        state = f"had {steps:,} steps" if steps else "a fitted head on a frozen backbone"
        had = f"The model {latest.plan.design} has {state}"
        runs = [each for each in self.journal.attempts if each.plan.kind in ("trial", "run")]
        if runs and isinstance(last := runs[-1], Failure):
            return f"The training of {last.plan} {last.error.rstrip('.')}."
        if self.has_levelled_off(latest):
            return "Training gained too little on the validation images, so no more is added."
        if not self._steps_to_gain(latest):
            return f"{had}, and more would only learn the training images by heart."
        minutes = self.minutes_for_longer(best)
        cure = f" With --budget_minutes={minutes}, it would go on." if minutes else ""
        return f"{had}. The time that is left is too short to add much to that.{cure}"

    def minutes_for_longer(self, best: Candidate) -> int | None:
        """The budget with which `best` would be trained further, if it ever would be."""
        latest, clock = self.latest(best), self.journal.clock
        steps, pace, design = self._steps_to_gain(latest), latest.result.pace, latest.plan.design
        if not steps or self.has_levelled_off(latest):
            return None
        is_large = self.starter.is_large(design)
        least = 2 * large.LEAST_TUNING_STEPS if is_large else self.starter.usual_steps(design)
        wanted = max(self.journal.steps_of(latest), least)
        seconds = pace.seconds_for(min(steps, wanted)) if pace.step else clock.seconds_spent
        return math.ceil((clock.seconds_spent + seconds) / (1 - policy.KEPT_BACK) / 60) + 1

    def latest(self, best: Candidate) -> Candidate:
        """The model to train on: the last of the best one's family, DINOv2 or the small ones.

        If that has levelled off, and the best design has had no run yet, it has its turn.
        """
        made, design = self.journal.trained, best.plan.design
        models = [each for each in made if each.plan.kind != "export"]
        alike = [c for c in models if (c.plan.design.weights == LARGE) == (design.weights == LARGE)]
        own = [each for each in alike if each.plan.design == design]
        is_due = self.has_levelled_off(alike[-1]) and all(c.plan.kind != "run" for c in own)
        return own[-1] if is_due else alike[-1]

    def has_levelled_off(self, run: Candidate) -> bool:
        """Whether a run has gained nothing, or so little that as much again would not win."""
        journal, usual = self.journal, self.starter.usual_steps(run.plan.design)
        *earlier, _ = journal.lineage(run)
        if not earlier or run.plan.kind != "run" or journal.steps_of(run) < usual / 2:
            return False
        gain = run.result.score - max(each.result.score for each in earlier)
        to_beat = journal.merit(journal.best() or run) - journal.noise
        return gain <= 0 or journal.merit(run) + gain < to_beat

    def _steps_to_gain(self, run: Candidate) -> int:
        """The further steps that a model may have, or 0 if they are too few to matter."""
        had, usual = self.journal.steps_of(run), self.starter.usual_steps
        left = policy.most_steps(usual(run.plan.design, run.plan.teacher)) - had
        return left if left >= policy.LEAST_GAIN * had else 0
