"""The label formats that can be written, and the tasks that each can hold."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path

from hedgerow.data.writers import coco, labelme, table, yolo
from hedgerow.data.writers.schema import Schema, Splits
from hedgerow.errors import UserError, some, suggest
from hedgerow.io.output_folder import OutputFolder

_SHAPES = "detection", "instance_segmentation", "keypoints", "segmentation"


@dataclasses.dataclass(frozen=True)
class Writer:
    """One label format, and how to write it."""

    tasks: tuple[str, ...]
    entries: Callable[[Iterable[str]], list[str]]
    """Names the files and folders that it may write for these splits."""
    write: Callable[[Schema, Splits, Path], list[str]]
    """Writes the records into a folder, and names the entries that a user would open."""

    def add_to(self, folder: OutputFolder, schema: Schema, splits: Splits) -> list[Path]:
        """Adds the labels to a folder that is being filled, and returns where they will lie.

        They are kept only once all are written, since a part would be taken for the whole.
        """
        names = self.write(schema, splits, folder.draft(""))
        for name in self.entries(splits):
            if folder.draft(name).exists():
                folder.keep(name)
        return [folder.path / name for name in names]


WRITERS = {
    "coco": Writer(_SHAPES, coco.entries, coco.write),
    "yolo": Writer(_SHAPES, yolo.entries, yolo.write),
    "labelme": Writer(("classification", *_SHAPES), labelme.entries, labelme.write),
    "csv": Writer(("classification", "detection"), table.entries, table.write),
}


def get(name: str) -> Writer:
    if name not in WRITERS:
        raise UserError(f"--format is {name}, which is no label format. {suggest(name, WRITERS)}")
    return WRITERS[name]


def check(name: str, task: str) -> None:
    """Refuses a format that does not exist, or that cannot hold the labels of `task`."""
    if task not in get(name).tasks:
        others = [other for other, writer in WRITERS.items() if task in writer.tasks]
        cure = f"Give one that can: {some(others)}" if others else "None can, so remove --format"
        raise UserError(f"--format={name} cannot hold labels for {task}. {cure}.")
