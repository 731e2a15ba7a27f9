"""Keeps all of `auto`'s runs on one split of the same data, also when it is run again."""

import zlib
from pathlib import Path

from hedgerow import loader
from hedgerow.configs import kinds
from hedgerow.configs.task import TaskConfig
from hedgerow.data.dataset import DataSet
from hedgerow.errors import UserError
from hedgerow.io import files, outputs
from hedgerow.tasks.image_task import ImageTask


def follow_earlier_split(config: TaskConfig, folder: Path) -> None:
    """Has `config` use the split of the runs in `folder`, if some have begun."""
    runs = sorted(filter(outputs.has_params, folder.glob("[0-9]")))
    if runs and (folder / outputs.SPLIT).exists():
        counts_new, config.split_from = not config.split_from, str(folder)
        if changes := DataSet(config).changes(counts_new):
            raise _changed(folder, changes)
    elif runs:
        config.split_from = str(runs[0])


def store_split(config: TaskConfig, data: DataSet, folder: Path) -> None:
    """Has every candidate use one split, and tells earlier ones where the data lies now."""
    if config.split_from != str(folder):
        data.split_file().write(folder)
    config.split_from, place = str(folder), config.train_data.input_path
    for file in folder.glob(f"*/{outputs.PARAMS}"):
        earlier = loader.load(files=[file])
        if earlier.task.train_data.input_path != place:
            earlier.task.train_data.input_path = place
            files.write_text(file, loader.dump(earlier, folder=file.parent))


def check_digest(task: ImageTask, stored: int, folder: Path) -> None:
    """Compares the data with what a journal of version 1 knows it by: names and labels."""
    value = 0
    for dataset in task.data.every().values():
        figures = task.data.statistics(dataset) | task.statistics(dataset)
        if task.config.task_kind == kinds.CLASSIFICATION:
            del figures["unit"]
        value = zlib.crc32(repr(figures).encode(), value)
        for record in dataset.records:
            labels = [Path(record.name).name, *record.class_ids()]
            if objects := record.objects:
                arrays = objects.boxes, objects.areas, objects.keypoints
                labels += [each.tolist() for each in arrays if each is not None]
            value = zlib.crc32(repr(labels).encode(), value)
    if value != stored:
        raise _changed(folder, ["it has other files or labels"])


def _changed(folder: Path, changes: list[str]) -> UserError:
    output = folder.parent
    return UserError(
        f"the data has changed since {output} was begun: {'; '.join(changes)}. To go on from "
        f"its model with this data, give a new --output and --start_from={output}."
    )
