"""What Model Garden's experiments share: training by epochs, with times that follow the length."""

from typing import Any

from hedgerow.configs.experiment import ExperimentConfig, RuntimeConfig, TrainerConfig
from hedgerow.configs.task import TaskConfig

SGD = {"sgd": {"momentum": 0.9}}


def share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.8f}%"


def stepwise(epochs: list[int], total: int, first: float) -> dict[str, Any]:
    """A rate that falls tenfold after each of `epochs`."""
    values = [float(f"{first / 10**falls:.6g}") for falls in range(len(epochs) + 1)]
    return {"stepwise": {"boundaries": [share(epoch, total) for epoch in epochs], "values": values}}


def polynomial(first: float, power: float = 0.9) -> dict[str, Any]:
    return {"polynomial": {"initial_learning_rate": first, "end_learning_rate": 0, "power": power}}


def cosine(first: float) -> dict[str, Any]:
    return {"cosine": {"initial_learning_rate": first}}


def warmup(part: float, whole: float, first: float = 0) -> dict[str, Any]:
    return {"linear": {"warmup_steps": share(part, whole), "warmup_learning_rate": first}}


def experiment(
    task: TaskConfig, length: int | str | None = None, **optimization: Any
) -> ExperimentConfig:
    """`length` is steps, or a time in epochs. With none, the experiment has no recipe."""
    task.model.pixel_range = None
    trainer = TrainerConfig(max_to_keep=5)
    if length is not None:
        intervals = (
            "steps_per_loop",
            "summary_interval",
            "checkpoint_interval",
            "validation_interval",
        )
        trainer.override(dict.fromkeys(intervals, "1 epoch"))
        trainer.override({"train_steps": length, "optimizer_config": optimization})
    runtime = RuntimeConfig(distribution_strategy="mirrored", mixed_precision_dtype="auto")
    return ExperimentConfig(task=task, trainer=trainer, runtime=runtime)
