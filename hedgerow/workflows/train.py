"""Runs an experiment in one of the five modes."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gin
import orbit
import tensorflow as tf
import tf_keras

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.modes import MODES
from hedgerow.configs.times import steps
from hedgerow.core import files, opening, processor, runtime
from hedgerow.core.history import History
from hedgerow.core.loop import Progress, TrainingLoop
from hedgerow.core.run_directory import RunDirectory
from hedgerow.core.task import Task
from hedgerow.core.trainer import Trainer
from hedgerow.errors import UserError, suggest
from hedgerow.workflows import resolving, stages, trained

logger = logging.getLogger(__name__)

RESULTS_VERSION = 1
_POLL_SECONDS = 1.0

Results = dict[str, Any]


# Apart from `run_experiment`, because gin adds a line to every error that passes through.
@gin.configurable("run_experiment", module="hedgerow")
def _bound_actions(
    train_actions: Sequence[orbit.Action] = (), eval_actions: Sequence[orbit.Action] = ()
) -> tuple[Sequence[orbit.Action], Sequence[orbit.Action]]:
    return train_actions, eval_actions


def run_experiment(
    config: ExperimentConfig,
    model_dir: str | Path,
    mode: str = "train_and_eval",
    *,
    train_actions: Sequence[orbit.Action] = (),
    eval_actions: Sequence[orbit.Action] = (),
    on_progress: Callable[[Progress], None] | None = None,
) -> Results:
    """Trains or evaluates, resuming from `model_dir`, and returns what `results.json` holds.

    Train actions get the training figures after each loop, and eval actions each validation's.
    """
    if mode not in MODES:
        raise UserError(f"unknown mode {mode!r}. {suggest(mode, MODES)}")
    directory = RunDirectory(model_dir)
    if config.stages:
        run_stage = functools.partial(
            run_experiment,
            train_actions=train_actions,
            eval_actions=eval_actions,
            on_progress=on_progress,
        )
        runtime.build_strategy(config.runtime)
        return stages.run(config, directory, mode, run_stage)
    if mode == "eval" and not config.task.init_checkpoint:
        directory.find_checkpoint()
    strategy = runtime.build_strategy(config.runtime)
    config, task = resolving.resolve_with_task(config)
    bound = _bound_actions()
    actions = [*bound[0], *train_actions], [*bound[1], *eval_actions]
    run = _Run(config, task, directory, *actions, on_progress)
    with strategy.scope():
        if mode in ("eval", "continuous_eval"):
            if not task.has_data(config.task.validation_data):
                raise UserError("there is nothing to score. Set task.validation_data.input_path.")
            return run.evaluate() if mode == "eval" else run.follow()
        with directory.claimed():
            return run.train(mode)


@dataclasses.dataclass
class _Run:
    config: ExperimentConfig
    task: Task
    directory: RunDirectory
    train_actions: Sequence[orbit.Action]
    eval_actions: Sequence[orbit.Action]
    on_progress: Callable[[Progress], None] | None

    def train(self, mode: str) -> Results:
        bindings = gin.config_str().strip()
        self.directory.check_continues(self.config, bindings)
        if mode != "train" and not self.task.has_data(self.config.task.validation_data):
            logger.warning("There is no validation data, so nothing will measure this model.")
        dtype = runtime.compute_dtype(self.config.runtime)
        loop = self._build_loop(dtype, validates=mode == "train_and_eval")
        self.directory.record(self.config, bindings)
        total = steps(self.config.trainer.train_steps)
        if loop.step < total:
            logger.info("Training from step %d to %d in %s.", loop.step, total, dtype)
        figures = loop.run()
        model = opening.load_model(self.task, self.directory.checkpoints.prefix(loop.step))
        splits = [] if mode == "train" else ["validation", "test"]
        environment = {
            "processor": processor.describe(),
            "dtype": dtype,
            "replicas": tf.distribute.get_strategy().num_replicas_in_sync,
            "tensorflow": tf.__version__,
        }
        results = trained.results(self.config, self.task, model, loop.step, splits)
        return self._store({**results, "train": figures, "environment": environment})

    def evaluate(self) -> Results:
        if self.directory.checkpoints.steps():
            step, prefix = self.directory.find_checkpoint()
            self.directory.check_same_model(self.config)
            return self._score(opening.load_model(self.task, prefix), step)
        model = self.task.build_model()
        if not self.task.initialize(model):
            raise UserError(
                f"{self.directory.path} has no checkpoint, and task.init_checkpoint leaves part of "
                "the model untrained. Train there first."
            )
        return self._score(self.task.finalize(model), step=0)

    def follow(self) -> Results:
        """Scores each new checkpoint, until the last one or until none comes in time."""
        patience = self.config.trainer.continuous_eval_timeout
        history = History(self.directory.path / "continuous_eval.jsonl")
        results: Results = {"step": -1}
        deadline = time.monotonic() + patience
        while results["step"] < steps(self.config.trainer.train_steps):
            if max(self.directory.checkpoints.steps(), default=-1) > results["step"]:
                results = self.evaluate()
                history.log("continuous_eval", results["step"], results["validation"])
                main = self.task.main_metric
                logger.info("step %d: %s %.4f", results["step"], main, results["validation"][main])
                deadline = time.monotonic() + patience
            elif time.monotonic() >= deadline:
                self.directory.find_checkpoint()
                break
            else:
                time.sleep(_POLL_SECONDS)
        return results

    def _build_loop(self, dtype: str, validates: bool) -> TrainingLoop:
        config, task = self.config, self.task
        fresh = not self.directory.checkpoints.steps()
        tf_keras.utils.set_random_seed(config.runtime.seed)
        with runtime.precision(dtype):
            model = task.build_model()
            if fresh:
                task.initialize(model)
            model = task.start_training(model, fresh)
        trainer = Trainer(config, task, evaluate=validates, model=model)
        return TrainingLoop(
            trainer, self.directory, self.on_progress, self.train_actions, self.eval_actions
        )

    def _score(self, model: tf_keras.Model, step: int) -> Results:
        results = trained.results(self.config, self.task, model, step, ["validation", "test"])
        for action in self.eval_actions:
            action(results["validation"])
        return self._store(results)

    def _store(self, results: Results) -> Results:
        """Writes `results`, keeping what is already known of the same weights."""
        known = self.directory.read_results()
        same = known.get("weights_sha256") == results["weights_sha256"]
        results = {"format_version": RESULTS_VERSION, **(known if same else {}), **results}
        files.write_json(self.directory.results, results)
        return results
