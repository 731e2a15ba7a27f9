"""Checks that a command may go on in a run's folder, so that it spoils no other run."""

import re
from typing import Any

from hedgerow.configs import overrides, roles
from hedgerow.configs.base import Role
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError, some
from hedgerow.inference import exports
from hedgerow.runs.directory import GARDEN_HINT, RunDirectory

# These change what is logged or kept or where the work is done, and the weights only by rounding.
_HARMLESS = (
    "runtime.distribution_strategy",
    "runtime.num_gpus",
    "runtime.num_cpu_devices",
    "runtime.threads_per_operation",
    "runtime.tpu",
    "runtime.worker_timeout",
    "runtime.deterministic",
    "trainer.steps_per_loop",
    "trainer.summary_interval",
    "trainer.checkpoint_interval",
    "trainer.max_to_keep",
    "trainer.score_test_data",
    "trainer.continuous_eval_timeout",
    "trainer.train_steps",
    "task.max_unreadable_fraction",
    "task.confirm",
    "task.validation_data.global_batch_size",
    "task.test_data.",
    "task.split_from",
)


def check_continues(run: RunDirectory, config: ExperimentConfig, bindings: str) -> None:
    """Refuses to go on from checkpoints that other settings made."""
    if run.params.exists() and not run.is_ours():
        raise UserError(
            f"{run.params} is not a hedgerow run's, and would be replaced. Use another "
            f"--model_dir. {GARDEN_HINT}"
        )
    check_holds_no_others_files(run)
    if exports.report_of(run.path) and not run.checkpoints.steps():
        raise UserError(
            f"{run.path} is an export, which training would spoil. Give a new --model_dir, and "
            "the run that it came from, or an output of `auto`, as --start_from."
        )
    if not RunDirectory.finished(run.path).checkpoints.steps():
        if run.results.exists() and run.best.steps():
            raise UserError(
                f"{run.path} has only its best checkpoint left, which training would replace. "
                f"Use a new --model_dir, with task.init_checkpoint={run.best.folder}."
            )
        return
    before = run.config()
    old, new = _settings(before), _settings(config)
    old["gin bindings"] = run.bindings.read_text() if run.bindings.exists() else ""
    new["gin bindings"] = bindings
    steers = (
        before.trainer.early_stopping
        or before.trainer.stop_at is not None
        or (before.trainer.optimizer_config.learning_rate.type == "plateau")
    )
    harmless = _HARMLESS if steers else (*_HARMLESS, "trainer.validation_interval")
    reached = max((n for n, s in enumerate(run.stages()) if s.checkpoints.steps()), default=0)
    passed = [f"stages.{number}.trainer.train_steps" for number in range(reached)]
    changed: dict[str, str] = {}
    for key in old | new:
        shared = re.sub(r"^stages\.\d+\.", "", key)
        differs = _movable(run, old.get(key)) != _movable(run, new.get(key))
        if not differs or (key not in passed and shared.startswith(harmless)):
            continue
        # Data may move, where a stored split has shown that it is the same.
        is_in_the_split = roles.of(shared) & Role.PLACE and "unlabelled_data" not in key
        if not (is_in_the_split and run.split.exists()):
            changed.setdefault(shared, key)
    if changes := [
        f"{key} was {old.get(key)!r:.60} and is now {new.get(key)!r:.60}"
        for key in changed.values()
    ]:
        raise UserError(
            f"{run.path} holds a run with other settings: {some(changes, 8)}. To go on with "
            f"it, pass --config_file={run.params}. To train its weights further under new "
            f"settings, use a new --model_dir and --start_from={run.path}."
        )


def check_holds_no_others_files(run: RunDirectory) -> None:
    """Refuses a folder that is no run, and has files of the names that a run writes."""
    names = run.results, run.metrics, run.bindings, run.length, run.split, run.path / "report.html"
    taken = [path for path in names if path.exists()]
    if taken and not run.is_ours() and not run.read_results():
        raise UserError(
            f"{taken[0]} is not a hedgerow run's, and would be replaced. Use another --model_dir."
        )


def check_same_model(run: RunDirectory, config: ExperimentConfig) -> None:
    """Refuses to score the run's weights as a model other than the one that they belong to."""
    old, new = (overrides.unnest(each.task.as_dict()) for each in (run.config(), config))
    deciding = re.compile(r"model\.(?!detection_generator)|class_names|techniques\.\d+\.type")
    if changed := [
        key for key in old | new if deciding.match(key) and old.get(key) != new.get(key)
    ]:
        raise UserError(
            f"{run.path} was trained with another {some(f'task.{key}' for key in changed)}. "
            "Give --model_dir with no --experiment, and its own config is used."
        )


def _movable(run: RunDirectory, value: Any) -> Any:
    """Cuts a path to an earlier stage down to the part that stays when the run is moved."""
    is_link = run.path.parent.name == "stages" and isinstance(value, str)
    return value.rpartition("/stages/")[2] if is_link else value


def _settings(config: ExperimentConfig) -> dict[str, Any]:
    """Returns every dotted key, with each stage in full: stored overrides lack later keys."""
    stages = [
        {"name": stage.name, "task": own.task.as_dict(), "trainer": own.trainer.as_dict()}
        for stage, own in zip(config.stages, config.stage_configs(), strict=True)
    ]
    return overrides.unnest(config.as_dict() | {"stages": stages})
