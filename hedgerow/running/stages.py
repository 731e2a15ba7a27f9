"""Runs a config's stages one after another, each as a run of its own below the run's directory."""

import json
import logging
from collections.abc import Callable
from typing import Any

import gin

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.core.task import Task
from hedgerow.distributed import cluster
from hedgerow.errors import UserError, suggest
from hedgerow.io import files
from hedgerow.privacy import ledger, staging
from hedgerow.report import page
from hedgerow.running import run_data
from hedgerow.runs import checkpoints, continuing
from hedgerow.runs.directory import RunDirectory
from hedgerow.runs.history import History
from hedgerow.tasks import resolving
from hedgerow.teaching import planning

logger = logging.getLogger(__name__)

SCHEME = "stage://"

Results = dict[str, Any]
RunStage = Callable[[ExperimentConfig, RunDirectory, str], Results]
"""Runs one stage's config in its folder, in the given mode."""
Driver = Callable[[ExperimentConfig, RunDirectory, str, RunStage], Results]


def run(
    config: ExperimentConfig,
    directory: RunDirectory,
    mode: str,
    run_stage: RunStage,
) -> Results:
    """Runs the stages that are not yet done, and returns the last one's results."""
    if mode in ("eval", "continuous_eval"):
        latest = RunDirectory.finished(directory.path)
        latest.find_checkpoint()
        if mode == "continuous_eval":
            raise UserError(
                "continuous_eval follows one stage. Give that stage's folder as --model_dir."
            )
        own = latest.config()
        for params in ("validation_data", "test_data"):
            if getattr(config.task, params).input_path:
                setattr(own.task, params, getattr(config.task, params))
        return run_stage(own, latest, mode)
    config, task = resolving.resolve_with_task(config)
    names = [stage.name for stage in config.stages]
    homes = {name: directory.stage(number, name) for number, name in enumerate(names, 1)}
    own_configs = _linked(config, homes)
    for own in config.stage_configs():
        _try_techniques(own)
    if task.privacy is not None:
        spent = ledger.spent_by(task.sources())
        staging.spread_budget(own_configs, task.count_training_examples(), spent)
    with directory.claimed():
        begin(directory, config, task)
        done = {}
        for number, (name, own) in enumerate(zip(names, own_configs, strict=True)):
            logger.info("Stage %d of %d: %s.", number + 1, len(names), name)
            passed = any(homes[later].checkpoints.steps() for later in names[number + 1 :])
            known = homes[name].read_results() if passed else None
            done[name] = known or run_stage(own, homes[name], mode)
        return _gather(directory, homes, done)


def begin(directory: RunDirectory, config: ExperimentConfig, task: Task) -> None:
    """Records the config of a run that is made of others, unless the folder holds another's."""
    bindings = gin.config_str().strip()
    cluster.on_chief(lambda: continuing.check_continues(directory, config, bindings))
    cluster.on_chief(lambda: run_data.record(directory, config, task, bindings))


def _try_techniques(config: ExperimentConfig) -> None:
    """Shows a stage's faults, such as a pattern that matches nothing, before the first trains."""
    planning.settle(task := resolving.task_of(config))
    model = task.apply_techniques(task.build_model())
    if task.privacy is not None:
        task.privacy.check(model)
    for technique in task.techniques:
        if not any(str(value).startswith(SCHEME) for _, value in technique.config.items()):
            technique.before_training()


def _linked(config: ExperimentConfig, homes: dict[str, RunDirectory]) -> list[ExperimentConfig]:
    """Each stage's config, with the weights of the stage before, and `stage://NAME` made a path."""
    earlier: dict[str, str] = {}
    configs = config.stage_configs()
    for stage, own in zip(config.stages, configs, strict=True):
        if earlier and "init_checkpoint" not in stage.task:
            own.task.init_checkpoint = list(earlier.values())[-1]
            own.task.init_checkpoint_modules = stage.task.get("init_checkpoint_modules", "all")
            own.task.model.widths = {}
            if not config.task.init_checkpoint:
                # These protect pretrained weights, and the stage before began with none.
                own.task.freeze_to_level = stage.task.get("freeze_to_level")
                own.task.backbone_rate_factor = stage.task.get("backbone_rate_factor", 1.0)
        for _, block in own.task.walk():
            for key, value in list(block.items()):
                if isinstance(value, str) and value.startswith(SCHEME):
                    name = value.removeprefix(SCHEME)
                    if name not in earlier:
                        raise UserError(
                            f"{value} is no stage before {stage.name}. {suggest(name, earlier)}"
                        )
                    setattr(block, key, earlier[name])
        earlier[stage.name] = str(homes[stage.name].path.absolute())
    return configs


def _gather(
    directory: RunDirectory, homes: dict[str, RunDirectory], done: dict[str, Results]
) -> Results:
    """Gives the run's own directory the files that any other run has."""
    shown = ("step", "validation", "model")
    summaries = [{"name": name, **{k: r[k] for k in shown if k in r}} for name, r in done.items()]
    first, *_ = ends = list(done.values())
    # A later stage starts from the stage before it, and the run from where the first one did.
    results = {key: value for key, value in ends[-1].items() if key != "start"}
    results |= {key: first[key] for key in ("start",) if key in first} | {"stages": summaries}
    lines = [
        json.dumps({"stage": name, **entry}) + "\n"
        for name, home in homes.items()
        for entry in History(home.metrics).read()
    ]

    def write() -> None:
        files.write_text(directory.metrics, "".join(lines))
        checkpoints.point_at(directory.path, [list(homes.values())[-1].find_checkpoint()[1]])
        files.write_json(directory.results, results)
        page.write_run(directory)

    cluster.on_chief(write)
    return results
