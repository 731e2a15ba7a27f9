"""NNCF's two kinds of accuracy-aware training, as a strategy of the tuning loop."""

import dataclasses
import itertools
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hedgerow.compression.filter_pruning import OutOfReachError
from hedgerow.configs.accuracy_aware import AccuracyAware
from hedgerow.configs.compression import FilterPruning, MagnitudePruning
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.times import steps
from hedgerow.distributed import cluster
from hedgerow.errors import UserError
from hedgerow.io import files
from hedgerow.optimizers.schedules import Schedule
from hedgerow.report import page
from hedgerow.running import stages
from hedgerow.runs import checkpoints
from hedgerow.runs.directory import RunDirectory
from hedgerow.runs.history import History
from hedgerow.tasks import resolving
from hedgerow.training.evaluator import Evaluator
from hedgerow.tuning import loop
from hedgerow.tuning.clock import Clock
from hedgerow.tuning.journal import Candidate, Failure, Journal

logger = logging.getLogger(__name__)

_HIGHEST_RATE = 0.95

Results = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Plan:
    rate: float
    """The share of the weights or the arithmetic to prune."""
    learning_rate_factor: float = 1.0
    epochs: float | None = None
    """The most that it may use. None for the first attempt, which is as the config says."""

    def __str__(self) -> str:
        return f"at a rate of {self.rate:g}"


@dataclasses.dataclass(frozen=True)
class Result:
    passed: bool
    epochs: float
    """Those that it used."""
    score: float = 0.0
    checkpoint: Path | None = None
    """The best one. None if it was not trained, since a higher rate has passed."""


Attempt = Candidate[Plan, Result]


def next_plan(keys: AccuracyAware, done: Sequence[Attempt]) -> Plan | None:
    """Moves the rate up after a pass and down after a miss, by less each time that it turns."""
    turns = sum(a.result.passed != b.result.passed for a, b in itertools.pairwise(done))
    step = keys.initial_compression_rate_step * keys.compression_rate_step_reduction_factor**turns
    rate = round(done[-1].plan.rate + (step if done[-1].result.passed else -step), 6)
    left = keys.maximal_total_epochs - sum(each.result.epochs for each in done)
    if left <= 0 or step < keys.minimal_compression_rate_step or not 0 < rate <= _HIGHEST_RATE:
        return None
    return Plan(rate, keys.lr_reduction_factor**turns, min(left, keys.patience_epochs))


def run(
    config: ExperimentConfig,
    directory: RunDirectory,
    mode: str,
    run_one: stages.RunStage,
) -> Results:
    """Prunes as far as the accuracy allows, and returns the results of the model that is kept."""
    config, task = resolving.resolve_with_task(config)
    keys = config.accuracy_aware
    assert keys is not None
    model = task.build_model()
    if not task.has_data(config.task.validation_data) or not task.initialize(model):
        raise UserError(
            "accuracy_aware compares with a trained model on validation data. Give a run of this "
            "model as task.init_checkpoint, and validation data."
        )
    evaluator = Evaluator(task, model, config.task.validation_data)
    baseline = evaluator.score(config.trainer.validation_steps)[task.main_metric]
    logger.info("The baseline is %.4f, so the floor is %.4f.", baseline, keys.floor(baseline))
    per_epoch = max(
        1, task.count_training_examples() // (config.task.train_data.global_batch_size or 1)
    )
    plain = config.replace(accuracy_aware=None)
    floor, metric = keys.floor(baseline), task.main_metric
    strategy = _Adapting(keys, plain, directory, run_one, metric, floor, per_epoch)
    with directory.claimed():
        stages.begin(directory, config, task)
        return strategy.conclude(loop.run(strategy), baseline)


def _rate_of(config: ExperimentConfig) -> float:
    for technique in config.task.techniques:
        if isinstance(technique, MagnitudePruning):
            return technique.final_sparsity
        if isinstance(technique, FilterPruning):
            return technique.ratio or 1 - (technique.keep_macs or 0.5)
    return 0.0


@dataclasses.dataclass
class _Adapting(loop.Strategy[Plan, Result]):
    """Its journal has no file: each attempt is a run, whose results are read again on a resume."""

    keys: AccuracyAware
    config: ExperimentConfig
    directory: RunDirectory
    run_one: stages.RunStage
    metric: str
    floor: float
    per_epoch: int
    journal: Journal[Plan, Result] = dataclasses.field(default_factory=lambda: Journal(Clock()))

    survives = OutOfReachError

    @property
    def _trained(self) -> list[Attempt]:
        return [each for each in self.journal.candidates if each.result.checkpoint]

    def propose(self) -> Plan | None:
        if not self.journal.attempts:
            return Plan(_rate_of(self.config))
        has_failed = isinstance(self.journal.attempts[-1], Failure)
        if has_failed or self.keys.mode != "adaptive_compression_level":
            return None
        return next_plan(self.keys, self.journal.candidates)

    def make(self, plan: Plan) -> Result:
        if any(each.result.passed and each.plan.rate >= plan.rate for each in self._trained):
            return Result(passed=True, epochs=0)
        config = self.config.replace() if plan.epochs is None else self._pruning_at_once(plan)
        config.trainer.override(
            {
                "best_checkpoint_eval_metric": self.metric,
                "best_checkpoint_metric_comp": "higher",
                "validation_interval": self.per_epoch,
                "stop_at": self.floor,
                "score_test_data": False,
            }
        )
        number = len(self._trained) + 1
        home = self.directory.stage(number, f"rate-{round(1000 * plan.rate)}")
        logger.info("Attempt %d, %s.", number, plan)
        results = home.read_results() or self.run_one(config, home, "train_and_eval")
        step, prefix = home.find_checkpoint("best")
        logged = {e["step"]: e for e in History(home.metrics).read() if e["split"] == "validation"}
        score = logged[step][self.metric]
        epochs = results.get("last_step", results["step"]) / self.per_epoch
        return Result(score >= self.floor, epochs, score, prefix)

    def best(self) -> Attempt | None:
        """The highest rate that passed, or else the highest score."""
        if passed := [each for each in self._trained if each.result.passed]:
            return max(passed, key=lambda each: each.plan.rate)
        return max(self._trained, key=lambda each: each.result.score, default=None)

    def _pruning_at_once(self, plan: Plan) -> ExperimentConfig:
        """A later attempt's config, which starts from the highest rate that has passed, if any."""
        config, rate, before = self.config.replace(), plan.rate, 0.0
        if (best := self.best()) and best.result.passed and best.result.checkpoint:
            start, before = best.result.checkpoint.absolute(), best.plan.rate
            config.task.override({"init_checkpoint": str(start), "model": {"widths": {}}})
        for technique in config.task.techniques:
            if isinstance(technique, MagnitudePruning):
                once: dict[str, Any] = {
                    "schedule": "one_shot",
                    "levels": [],
                    "boundaries": [],
                    "freeze_at": None,
                }
                technique.override(
                    {**once, "start": 0, "initial_sparsity": 0, "final_sparsity": rate}
                )
            elif isinstance(technique, FilterPruning):
                # The model that it starts from is already narrow.
                kept = (1 - rate) / (1 - before)
                amount = {"ratio": 1 - kept} if technique.ratio else {"keep_macs": kept}
                technique.override({**amount, "start": 0, "rounds": 1})
            else:
                # Its times were for the first phase.
                plain = type(technique)()
                times = [
                    key
                    for key, time in technique.items()
                    if time and (key in ("start", "end") or key.endswith("_at"))
                ]
                technique.override({key: getattr(plain, key) for key in times})
        trainer = config.trainer
        schedule, length = Schedule(trainer.optimizer_config), steps(trainer.train_steps)
        middle = plan.learning_rate_factor * float(schedule(length // 2))
        trainer.optimizer_config.override(
            {"learning_rate": {"constant": {"learning_rate": middle}}, "warmup": {"type": None}}
        )
        trainer.train_steps = max(1, round((plan.epochs or 0) * self.per_epoch))
        return config

    def conclude(self, best: Attempt, baseline: float) -> Results:
        """Copies the chosen checkpoint into a last stage, and scores it there."""
        if not best.result.passed:
            logger.warning("No attempt reached the floor. The one that came nearest is kept.")
        prefix = best.result.checkpoint
        assert prefix is not None
        source = RunDirectory.of_checkpoint(prefix)
        last = self.directory.stage(len(self._trained) + 1, "result")

        def copy() -> None:
            for path in sorted(prefix.parent.glob(f"{prefix.name}.*")):
                with (
                    files.replacing(last.path / path.name) as draft,
                    path.open("rb") as a,
                    draft.open("wb") as b,
                ):
                    shutil.copyfileobj(a, b)
            scoring = {"score_test_data": self.config.trainer.score_test_data}
            last.record(source.stored_config().replace(trainer=scoring), "")
            if source.split.exists():
                files.write_text(last.split, source.split.read_text())
            checkpoints.point_at(self.directory.path, [last.path / prefix.name])

        cluster.on_chief(copy)
        attempts = [
            {"rate": plan.rate, "passed": got.passed, "epochs": got.epochs, self.metric: got.score}
            for plan, got in ((each.plan, each.result) for each in self._trained)
        ]
        summary = {
            "baseline": baseline,
            "floor": self.floor,
            "rate": best.plan.rate,
            "passed": best.result.passed,
            "attempts": attempts,
        }
        results = {**self.run_one(last.config(), last, "eval"), "accuracy_aware": summary}
        cluster.on_chief(lambda: files.write_json(self.directory.results, results))
        cluster.on_chief(lambda: page.write_run(self.directory))
        return results
