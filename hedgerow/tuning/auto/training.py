"""Trains the run of one of `auto`'s plans, and times it."""

import dataclasses
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from hedgerow.configs import overrides
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.events import Callback, Progress
from hedgerow.running import train
from hedgerow.runs.directory import RunDirectory
from hedgerow.tuning.auto import large
from hedgerow.tuning.auto.journal import Journal, Plan
from hedgerow.tuning.auto.starter import Starter

logger = logging.getLogger(__name__)

# The first file should not wait longer for its trial, however slow the machine.
_MOST_TRIAL_SECONDS, _MOST_TRIAL_SHARE = 100.0, 0.4
# New batch statistics undo much of a fitted head. So does the full rate, for some time.
_FROM_A_PROBE: dict[str, Any] = {"task.model.norm_activation.norm": "frozen_batch"}
_SHORT_FROM_A_PROBE = _FROM_A_PROBE | {"task.backbone_rate_factor": 0.1, "task.freeze_to_level": 3}


@dataclasses.dataclass(frozen=True)
class Trained:
    steps: int
    """Fewer than planned if the time ran out."""
    step_seconds: float
    other_seconds: float
    cross_validated: float | None


@dataclasses.dataclass
class Training:
    starter: Starter
    journal: Journal
    on_progress: Callable[[Progress], None] | None
    callbacks: Sequence[Callback]

    def run(self, plan: Plan) -> Trained:
        """Trains the plan, going on from whatever a stopped process left."""
        run, begun = RunDirectory(self.journal.folder / plan.run), time.monotonic()
        first = max(run.checkpoints.steps(), default=0)
        config = run.config() if run.checkpoints.steps() else self._config(plan)
        if plan.kind == "probe":
            logger.info("Fitting a head to %s.", plan)
        else:
            logger.info("Training %s for %s steps.", plan, f"{plan.steps:,}")
        results = train.run(
            config,
            run.path,
            "train",
            on_progress=self.on_progress,
            callbacks=self.callbacks,
            logs_validation=plan.kind == "run",
            deadline=self._deadline(plan),
        )
        speed = results["train"].get("examples_per_second")
        step = (config.task.train_data.global_batch_size or 1) / speed if speed else 0.0
        other = max(time.monotonic() - begun - (results["step"] - first) * step, 0)
        folded = results.get("start", {}).get("cross_validated_accuracy")
        return Trained(results["step"], step, other, folded)

    def _deadline(self, plan: Plan) -> float:
        """The monotonic time at which the steps end, even if some are left."""
        clock = self.journal.clock
        if plan.kind == "run":
            last_validation = plan.pace.image * self.starter.counts["validation"]
            return clock.deadline - last_validation - plan.pace.ending
        return time.monotonic() + min(_MOST_TRIAL_SECONDS, _MOST_TRIAL_SHARE * clock.seconds_left)

    def _config(self, plan: Plan) -> ExperimentConfig:
        config = self.starter.config_of(plan.design, plan.teacher)
        config.trainer.train_steps = plan.steps
        keys: dict[str, Any] = {}
        if plan.parent:
            config.task.init_checkpoint = str(parent := self.journal.folder / plan.parent)
            if self.starter.solves_its_head:
                theirs = RunDirectory(parent).stored_config().task.model
                keys["task.model.pool_every_block"] = theirs.as_dict()["pool_every_block"]
        if plan.kind == "probe":
            keys |= {"task.probe.images": plan.images, "task.probe.steps": plan.head_steps}
        if large.is_used_by(config):
            keys |= large.recipe(config)
        elif self.starter.can_probe and (plan.parent or plan.kind == "probe"):
            is_short = 0 < plan.steps < self.starter.usual_steps(plan.design) / 2
            keys |= _SHORT_FROM_A_PROBE if is_short else _FROM_A_PROBE
        config.override(
            overrides.nest({k: v for k, v in keys.items() if not self.starter.user_states(k)})
        )
        if plan.kind == "trial":
            config.trainer.override({"checkpoint_interval": "100%", "steps_per_loop": "10%"})
        schedule = config.trainer.optimizer_config.learning_rate
        if schedule.type == "cosine":
            schedule.cosine.initial_learning_rate *= plan.rate
        config.trainer.max_to_keep = 1
        return config
