"""Finds the runs that a config learns from, whose images must keep their splits."""

import contextlib
from pathlib import Path

from hedgerow import loader
from hedgerow.configs.compression import Distillation
from hedgerow.configs.task import TaskConfig
from hedgerow.errors import UserError
from hedgerow.io import outputs, storage


def folders(config: TaskConfig) -> list[Path]:
    """The folders of the run that it starts from, and of those that teach it."""
    teachers = [each.teacher for each in config.techniques if isinstance(each, Distillation)]
    found = [storage.locate(config.split_from)] if config.split_from else []
    for source in filter(None, (config.init_checkpoint, *teachers)):
        # A scheme that no file system knows is a teacher's own.
        with contextlib.suppress(UserError):
            is_path = not source.startswith(("hf://", "stage://"))
            if is_path and (folder := _folder_of(storage.locate(source))):
                found.append(folder)
    return list(dict.fromkeys(found))


def config_of(folder: Path) -> TaskConfig:
    """The keys that open the data of the run in `folder`, divided as the run had it."""
    config = loader.load(files=[folder / outputs.PARAMS]).task
    config.split_from = str(folder)
    return config


def _folder_of(path: Path) -> Path | None:
    """The run or export that `path` is, or that has it as a checkpoint or a model's file."""
    if not path.is_dir():
        is_file = path.exists() or path.with_name(f"{path.name}.index").exists()
        return _folder_of(path.parent) if is_file else None
    path = path.parent if path.name == "best" else path
    return path if outputs.has_params(path) else None
