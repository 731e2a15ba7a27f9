"""Drives a trainer to the end of its run: logging, validating, saving and resuming.

Orbit's `Controller` counts its intervals from where it was started. Here each is a multiple of the
global step, so that a resumed run does the same things at the same steps as an unbroken one.
"""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orbit
import tensorflow as tf

from hedgerow.configs.times import steps
from hedgerow.core import interruption
from hedgerow.core.checkpoints import Checkpoints
from hedgerow.core.history import History
from hedgerow.core.run_directory import RunDirectory
from hedgerow.core.trainer import Trainer
from hedgerow.core.watchers import PlateauWatcher, Record
from hedgerow.errors import RunError, UserError

logger = logging.getLogger(__name__)

# How long the steps may run before the progress and any request to stop are looked at.
_SECONDS_PER_STRETCH = 0.5


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where training stands."""

    step: int
    total: int
    loss: float
    examples_per_second: float
    seconds_left: float


class TrainingLoop:
    """Restores the directory's latest checkpoint, if it has one, and trains on from there."""

    def __init__(
        self,
        trainer: Trainer,
        directory: RunDirectory,
        on_progress: Callable[[Progress], None] | None = None,
        train_actions: Sequence[orbit.Action] = (),
        eval_actions: Sequence[orbit.Action] = (),
    ) -> None:
        self._trainer, self._directory, self._on_progress = trainer, directory, on_progress
        self._train_actions, self._eval_actions = train_actions, eval_actions
        self._config = trainer.config.trainer
        self._total = steps(self._config.train_steps)
        self._checkpoints = Checkpoints(directory.path, self._config.max_to_keep)
        self._history = History(directory.metrics)
        self._watchers = self._build_watchers()
        trainer.checkpoint.watchers = self._watchers
        self._timed_steps, self._seconds = 0, 0.0
        self._saved_step = self._restore()
        self.step = self._saved_step or 0

    def run(self) -> dict[str, Any]:
        """Trains to the end, and returns the last training figures."""
        self._history.rewind(self.step)
        with interruption.deferred_signals() as signals:
            while not self._finished() and not signals:
                self._advance()
            self._save()
        if not self._finished():
            raise interruption.Interrupted(
                f"Stopped at step {self.step} and saved. Run the same command again to go on.",
                signals[0],
            )
        if self.step < self._total:
            logger.info("Stopped early at step %d: validation no longer improves.", self.step)
        logged = [entry for entry in self._history.read() if entry["split"] == "train"]
        last = logged[-1] if logged else {}
        return {name: value for name, value in last.items() if name not in ("step", "split")}

    def _build_watchers(self) -> dict[str, Record]:
        config, main = self._config, self._trainer.task.main_metric
        watched = config.best_checkpoint_eval_metric or main, config.best_checkpoint_metric_comp
        watchers = {"best": Record(*watched)}
        if config.early_stopping:
            watchers["early_stopping"] = Record(*watched, config.early_stopping.min_delta)
        if (schedule := config.optimizer_config.learning_rate).type == "plateau":
            rate = self._trainer.optimizer.learning_rate.plateau_rate
            watchers["plateau"] = PlateauWatcher(schedule.get(), main, rate)
        evaluator = self._trainer.evaluator
        if evaluator is None and len(watchers) > 1:
            raise UserError(
                "early stopping and the plateau schedule need validation during training. "
                "Use --mode=train_and_eval, with validation data."
            )
        if evaluator is not None and any(w.metric not in (main, "loss") for w in watchers.values()):
            figures = evaluator.score(max_batches=1)
            for watcher in watchers.values():
                watcher.check(figures)
        return watchers

    def _restore(self) -> int | None:
        step = self._checkpoints.latest()
        if step is None:
            return None
        if step > self._total:
            raise UserError(
                f"{self._directory.path} has been trained for {step} steps, more than the "
                f"{self._total} asked for. Use another --model_dir."
            )
        prefix = self._checkpoints.prefix(step)
        self._trainer.checkpoint.read(str(prefix)).expect_partial()
        count = len(self._trainer.checkpoint.weights)
        logger.info("Loaded all %d tensors and the optimizer's state from %s.", count, prefix)
        return step

    def _finished(self) -> bool:
        early = self._config.early_stopping
        stale = early is not None and self._watchers["early_stopping"].misses >= early.patience
        return self.step >= self._total or bool(stale)

    def _advance(self) -> None:
        """Trains up to the next event, or for a moment if that is sooner, and does what is due."""
        config = self._config
        summary_interval = config.summary_interval or config.steps_per_loop
        intervals = (
            config.steps_per_loop,
            summary_interval,
            config.validation_interval,
            config.checkpoint_interval,
        )
        ahead = [steps(interval) - self.step % steps(interval) for interval in intervals]
        moment = max(1, int(_SECONDS_PER_STRETCH * self._steps_per_second()))
        figures = self._train(min(*ahead, self._total - self.step, moment))
        if self._due(config.steps_per_loop):
            for action in self._train_actions:
                action(figures)
        if self._due(config.validation_interval) and self._trainer.evaluator is not None:
            validation = self._trainer.evaluate(config.validation_steps)
        else:
            validation = None
        if self._due(summary_interval):
            self._summarize(figures)
        if validation is not None:
            self._react(validation)
        if self._due(config.checkpoint_interval):
            self._save()

    def _due(self, interval: int | str) -> bool:
        return self.step % steps(interval) == 0 or self.step == self._total

    def _steps_per_second(self) -> float:
        return self._timed_steps / self._seconds if self._seconds else 0.0

    def _examples_per_second(self) -> float:
        return self._steps_per_second() * self._trainer.task.config.train_data.global_batch_size

    def _train(self, count: int) -> dict[str, Any]:
        traces = not self._trainer.has_stepped
        started = time.perf_counter()
        figures = self._trainer.train_more(count)
        self.step += count
        # The first step also traces the graph, so it says nothing of the speed.
        if not traces or self.step == self._total:
            self._timed_steps += count
            self._seconds += time.perf_counter() - started
        if not math.isfinite(figures["loss"]):
            raise self._diverged("the loss")
        if self._on_progress is not None and self._seconds:
            left = (self._total - self.step) / self._steps_per_second()
            speed = self._examples_per_second()
            self._on_progress(Progress(self.step, self._total, figures["loss"], speed, left))
        return figures

    def _summarize(self, figures: dict[str, Any]) -> None:
        rate = self._trainer.optimizer.learning_rate(self.step - 1)
        figures = {**figures, "learning_rate": float(rate)}
        if self._seconds:
            figures["examples_per_second"] = self._examples_per_second()
        for technique in self._trainer.task.techniques:
            figures |= technique.statistics()
        self._history.log("train", self.step, figures)
        self._trainer.reset_train_metrics()

    def _react(self, figures: dict[str, Any]) -> None:
        self._history.log("validation", self.step, figures)
        shown = dict.fromkeys(["loss", self._trainer.task.main_metric])
        text = ", ".join(f"{name} {figures[name]:.4f}" for name in shown)
        logger.info("step %d: validation %s", self.step, text)
        settled = all(self.step >= each.settled_at for each in self._trainer.task.techniques)
        improved = {
            name: watcher.update(figures)
            for name, watcher in self._watchers.items()
            if settled or name == "plateau"
        }
        for action in self._eval_actions:
            action(figures)
        if improved.get("best"):
            self._write(self._directory.best)

    def _save(self) -> None:
        if self._saved_step != self.step:
            self._write(self._checkpoints)
            self._saved_step = self.step

    def _write(self, shelf: Checkpoints) -> None:
        for weight in self._trainer.model.weights:
            if not np.isfinite(weight.numpy()).all():
                raise self._diverged(f"the weight {weight.name.partition(':')[0]}")
        try:
            shelf.save(self._trainer.checkpoint, self.step)
        except tf.errors.OpError as error:
            raise RunError(
                f"step {self.step} could not be saved in {shelf.folder}: "
                f"{error.message.rpartition('; ')[2]}. Earlier checkpoints are whole. "
                "Make room, and run the same command again."
            ) from None

    def _diverged(self, what: str) -> RunError:
        return RunError(
            f"{what} became NaN or infinite by step {self.step}, and that state was not saved. "
            "Lower the learning rate, lengthen the warm-up or clip the gradients."
        )
