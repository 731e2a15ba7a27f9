"""Ties a run to its data: stores its split, and stops it from going on with other data."""

from hedgerow import loader
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.task import TaskConfig
from hedgerow.configs.values import make_paths_absolute
from hedgerow.core.task import Task
from hedgerow.data.dataset import DataSet
from hedgerow.errors import UserError
from hedgerow.runs import notes
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks.image_task import ImageTask


def with_own_split(config: ExperimentConfig, run: RunDirectory, trains: bool) -> ExperimentConfig:
    """`config`, which follows the run's stored split if the run has begun."""
    if not run.has_begun():
        return config
    config = config.replace(task={"split_from": str(run.path.absolute())})
    if trains and config.task.task_name and (changes := _changes(config.task, run)):
        raise UserError(
            f"the data has changed since {run.path} began: {'; '.join(changes)}. To train its "
            f"model further on this data, give a new --model_dir and --start_from={run.path}."
        )
    return config


def record(run: RunDirectory, config: ExperimentConfig, task: Task, bindings: str) -> None:
    """Stores what is needed to repeat the run, and its split unless that is stored already."""
    keeps_split = run.has_begun() and run.split.exists()
    run.record(config, bindings)
    if isinstance(task, ImageTask) and not keeps_split:
        task.data.split_file().write(run.path)


def _changes(config: TaskConfig, run: RunDirectory) -> list[str]:
    config, begun = config.replace(), run.stored_config().task
    loader.settle_paths(config)
    make_paths_absolute(config)
    if config.task_name != begun.task_name or not config.train_data.input_path:
        return []  # Other settings get their own message.
    data = DataSet(config)
    if not data.has_former_split:
        return data.changes(counts_new=not begun.split_from)
    prefix = RunDirectory.finished(run.path).find_checkpoint()[1]
    stored = (notes.read(prefix, "notes") or {}).get("circumstances", {}).get("the data's digest")
    is_same = stored in (
        None,
        DataSet(begun.replace(split_from=str(run.path))).digest(begun.train_data),
    )
    return [] if is_same else ["files have joined or left it"]
