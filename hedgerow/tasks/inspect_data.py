"""Describes an experiment's data, and draws it as the model will see it."""

from pathlib import Path
from typing import Any

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.data import describe_data
from hedgerow.data.describe_data import SAMPLES
from hedgerow.data.writers import registry
from hedgerow.tasks import resolving


def inspect_data(
    config: ExperimentConfig, output: Path, label_format: str | None = None
) -> dict[str, Any]:
    """What `describe_data` finds, with the input's size and the run's length."""
    describe_data.check_output(output, label_format)
    if label_format:
        registry.check(label_format, config.task.task_kind.name)
    config, task = resolving.resolve_with_task(config.replace(task=describe_data.ANY_UNREADABLE))
    task = resolving.as_image_task(task)
    report = describe_data.describe(task.data)
    for name, figures in report["splits"].items():
        figures |= task.statistics(task.dataset(getattr(config.task, f"{name}_data")))
    report |= {
        "input_size": config.task.model.input_size,
        "train_steps": config.trainer.train_steps,
    }
    examples = task.training_feed(config.task.train_data.replace(global_batch_size=SAMPLES))
    pictures = [task.draw_example(example) for example in examples.rows(0, range(SAMPLES))]
    return describe_data.write(report, task.data, pictures, output, label_format)
