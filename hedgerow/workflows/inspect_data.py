"""Describes an experiment's data, and draws it as the model will see it."""

from pathlib import Path
from typing import Any

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.data import records
from hedgerow.data.records import Dataset, Record
from hedgerow.errors import some
from hedgerow.inference import drawing, images
from hedgerow.io import files
from hedgerow.tasks import sizing
from hedgerow.workflows import resolving

_SAMPLES = 16


def inspect_data(config: ExperimentConfig, output: Path) -> dict[str, Any]:
    """Counts by split and class, and the problems found. Decodes every image once."""
    config = config.replace(task={"max_unreadable_fraction": 0.999})
    config, task = resolving.resolve_with_task(config)
    task = resolving.as_image_task(task)
    splits = {}
    for name in ("train", "validation", "test"):
        if dataset := task.splits.get(getattr(config.task, f"{name}_data")):
            _find_damage(dataset)
            splits[name] = {
                "examples": len(dataset.records),
                "typical_size": [round(side) for side in sizing.typical_size(dataset)],
                **task.statistics(dataset),
                "unreadable": dict(dataset.unreadable),
            }
    examples = task.training_feed(config.task.train_data.replace(global_batch_size=_SAMPLES))
    pictures = [task.draw_example(example) for example in examples.rows(0, range(_SAMPLES))]
    sheet = output / "samples.png"
    with files.replacing(sheet) as draft:
        drawing.sheet(pictures).save(draft)
    return {
        "input_size": config.task.model.input_size,
        "train_steps": config.trainer.train_steps,
        "splits": splits,
        "problems": _problems(splits),
        "sheet": str(sheet),
    }


def _find_damage(dataset: Dataset) -> None:
    def decode(record: Record) -> None:
        try:
            images.load(record.image, least_side=8)
        except images.UNREADABLE as error:
            dataset.unreadable[record.name] = images.reason(error)

    records.in_parallel(decode, dataset.records)


def _problems(splits: dict[str, Any]) -> list[str]:
    problems = []
    for split, figures in splits.items():
        problems += [
            f"{name} cannot be read: {why}." for name, why in figures["unreadable"].items()
        ]
        if absent := [name for name, count in figures["classes"].items() if not count]:
            problems.append(f"The {split} data has no example of {some(absent)}.")
    return problems
