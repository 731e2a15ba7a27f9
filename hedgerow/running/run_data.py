"""Ties a run to its data: stores its split, and stops it from going on with other data."""

import tensorflow as tf

from hedgerow import loader
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.task import TaskConfig
from hedgerow.configs.values import make_paths_absolute
from hedgerow.core.task import Task
from hedgerow.data import secrecy, split_file
from hedgerow.data.dataset import DataSet
from hedgerow.errors import UserError
from hedgerow.runs import notes
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks.image_task import ImageTask

_PRIVATE_DATA = "private_data"


def with_own_split(config: ExperimentConfig, run: RunDirectory, trains: bool) -> ExperimentConfig:
    """Has `config` follow the run's split if the run has begun. Training refuses changed data."""
    if not run.has_begun():
        return config
    if (stored := split_file.read(run.path)) and not stored.images:
        # A private run lists no images. `note_private_data` tells whether they have changed.
        return config.replace(task={"split_from": run.stored_config().task.split_from})
    own = str(run.path.absolute())
    # A split that is taken from elsewhere need not list all the data.
    counts_new = config.task.split_from in (None, own)
    config = config.replace(task={"split_from": own})
    if trains and config.task.task_name and (changes := _changes(config.task, run, counts_new)):
        raise _changed(run, "; ".join(changes))
    return config


def record(run: RunDirectory, config: ExperimentConfig, task: Task, bindings: str) -> None:
    """Stores what is needed to repeat the run, and its split unless that is stored already."""
    keeps_split = run.has_begun() and run.split.exists()
    split = None
    if isinstance(task, ImageTask) and not keeps_split:
        is_private = secrecy.has_private_data(config.task)
        split = split_file.SplitFile() if is_private else task.data.split_file()
    run.record(config, bindings)
    if split:
        split.write(run.path)


def note_private_data(run: RunDirectory, task: Task, checkpoint: tf.train.Checkpoint) -> None:
    """Has a private run's checkpoints hold one hash of all its data, and refuses other data."""
    if not secrecy.has_private_data(task.config):
        return
    digest = task.digest(task.config.train_data)
    step = run.checkpoints.latest()
    stored = None if step is None else notes.read(run.checkpoints.prefix(step), _PRIVATE_DATA)
    if stored and stored["digest"] != digest:
        raise _changed(run, "its images or labels differ")
    setattr(checkpoint, _PRIVATE_DATA, notes.Notes(digest=digest))


def _changed(run: RunDirectory, how: str) -> UserError:
    return UserError(
        f"the data has changed since {run.path} began: {how}. To train its model further on this "
        f"data, give a new --model_dir and --start_from={run.path}."
    )


def _changes(config: TaskConfig, run: RunDirectory, counts_new: bool) -> list[str]:
    config, begun = config.replace(), run.stored_config().task
    loader.settle_paths(config)
    make_paths_absolute(config)
    if config.task_name != begun.task_name or not config.train_data.input_path:
        return []  # Other settings get their own message.
    data = DataSet(config)
    if not data.has_former_split:
        return data.changes(counts_new and not begun.split_from)
    prefix = RunDirectory.finished(run.path).find_checkpoint()[1]
    stored = (notes.read(prefix, "notes") or {}).get("circumstances", {}).get("the data's digest")
    now = DataSet(begun.replace(split_from=str(run.path))).digest(begun.train_data)
    return [] if stored in (None, now) else ["files have joined or left it"]
