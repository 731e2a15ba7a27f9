"""NNCF's two accuracy-aware loops. Each attempt is a run of its own, and so can be resumed."""

import dataclasses
import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gin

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
from hedgerow.running import run_data
from hedgerow.runs import checkpoints, continuing
from hedgerow.runs.directory import RunDirectory
from hedgerow.runs.history import History
from hedgerow.tasks import resolving
from hedgerow.training.evaluator import Evaluator

logger = logging.getLogger(__name__)

_HIGHEST_RATE = 0.95

Results = dict[str, Any]


class Attempt(NamedTuple):
    rate: float
    passed: bool
    epochs: float
    """Those that it used."""


def adapt(
    config: AccuracyAware, first: Attempt, attempt: Callable[[float, float, float], Attempt]
) -> list[Attempt]:
    """Moves the rate up after a pass and down after a miss, by less each time that it turns.

    `attempt` takes a rate, a factor for the learning rate, and the most epochs that it may use.
    """
    done, step, factor = [first], config.initial_compression_rate_step, 1.0
    while (left := config.maximal_total_epochs - sum(each.epochs for each in done)) > 0:
        if len(done) > 1 and done[-1].passed != done[-2].passed:
            step *= config.compression_rate_step_reduction_factor
            factor *= config.lr_reduction_factor
        rate = round(done[-1].rate + (step if done[-1].passed else -step), 6)
        if step < config.minimal_compression_rate_step or not 0 < rate <= _HIGHEST_RATE:
            break
        known = next((each for each in done if each.passed and each.rate >= rate), None)
        done.append(
            Attempt(rate, True, 0)
            if known
            else attempt(rate, factor, min(left, config.patience_epochs))
        )
    return done


def run(
    config: ExperimentConfig,
    directory: RunDirectory,
    mode: str,
    run_one: Callable[[ExperimentConfig, RunDirectory, str], Results],
) -> Results:
    """Ends with a last stage that holds the chosen checkpoint."""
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
    attempts = _Attempts(
        config, directory, run_one, task.main_metric, keys.floor(baseline), per_epoch
    )
    with directory.claimed():
        bindings = gin.config_str().strip()
        cluster.on_chief(lambda: continuing.check_continues(directory, config, bindings))
        cluster.on_chief(lambda: run_data.record(directory, config, task, bindings))
        first = attempts.first()
        if keys.mode == "adaptive_compression_level":
            try:
                adapt(keys, first, attempts.later)
            except OutOfReachError:
                logger.info("The chosen layers cannot be pruned that far, so the search ends.")
        return attempts.conclude(baseline)


def _rate_of(config: ExperimentConfig) -> float:
    for technique in config.task.techniques:
        if isinstance(technique, MagnitudePruning):
            return technique.final_sparsity
        if isinstance(technique, FilterPruning):
            return technique.ratio or 1 - (technique.keep_macs or 0.5)
    return 0.0


@dataclasses.dataclass
class _Attempts:
    config: ExperimentConfig
    directory: RunDirectory
    run_one: Callable[[ExperimentConfig, RunDirectory, str], Results]
    metric: str
    floor: float
    per_epoch: int
    done: list[tuple[Attempt, float, Path]] = dataclasses.field(default_factory=list)
    """Each with its best score and that score's checkpoint."""

    def first(self) -> Attempt:
        return self._run(self.config.replace(accuracy_aware=None), _rate_of(self.config))

    def later(self, rate: float, factor: float, epochs: float) -> Attempt:
        """Prunes at once, from the highest rate that has passed or else from the first weights."""
        config = self.config.replace(accuracy_aware=None)
        passed = [(each.rate, prefix) for each, _, prefix in self.done if each.passed]
        before, start = max(passed, default=(0.0, None))
        if start is not None:
            config.task.override(
                {"init_checkpoint": str(start.absolute()), "model": {"widths": {}}}
            )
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
        middle = factor * float(schedule(length // 2))
        trainer.optimizer_config.override(
            {"learning_rate": {"constant": {"learning_rate": middle}}, "warmup": {"type": None}}
        )
        trainer.train_steps = max(1, round(epochs * self.per_epoch))
        return self._run(config, rate)

    def conclude(self, baseline: float) -> Results:
        attempt, _, prefix = max(
            self.done, key=lambda x: (x[0].passed, x[0].passed * x[0].rate, x[1])
        )
        if not attempt.passed:
            logger.warning("No attempt reached the floor. The one that came nearest is kept.")
        source = RunDirectory.of_checkpoint(prefix)
        last = self.directory.stage(len(self.done) + 1, "result")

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
        account = {
            "baseline": baseline,
            "floor": self.floor,
            "rate": attempt.rate,
            "passed": attempt.passed,
            "attempts": [{**each._asdict(), self.metric: score} for each, score, _ in self.done],
        }
        results = {**self.run_one(last.config(), last, "eval"), "accuracy_aware": account}
        cluster.on_chief(lambda: files.write_json(self.directory.results, results))
        cluster.on_chief(lambda: page.write_run(self.directory))
        return results

    def _run(self, config: ExperimentConfig, rate: float) -> Attempt:
        watching = {
            "best_checkpoint_eval_metric": self.metric,
            "best_checkpoint_metric_comp": "higher",
        }
        config.trainer.override(
            {
                **watching,
                "validation_interval": self.per_epoch,
                "stop_at": self.floor,
                "score_test_data": False,
            }
        )
        home = self.directory.stage(len(self.done) + 1, f"rate-{round(1000 * rate)}")
        logger.info("Attempt %d, at a rate of %g.", len(self.done) + 1, rate)
        results = home.read_results() or self.run_one(config, home, "train_and_eval")
        step, prefix = home.find_checkpoint("best")
        logged = {e["step"]: e for e in History(home.metrics).read() if e["split"] == "validation"}
        score = logged[step][self.metric]
        attempt = Attempt(rate, score >= self.floor, results["step"] / self.per_epoch)
        self.done.append((attempt, score, prefix))
        return attempt
