"""Builds the schedules and trainers that Model Garden's experiments share."""

import functools
from collections.abc import Callable
from typing import Any

from hedgerow.configs.exp_factory import register_config_factory
from hedgerow.configs.experiment import ExperimentConfig, RuntimeConfig, TrainerConfig
from hedgerow.configs.task import TaskConfig

SGD = {"sgd": {"momentum": 0.9}}
_INTERVALS = "steps_per_loop", "summary_interval", "checkpoint_interval", "validation_interval"


def share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.8f}%"


def stepwise(epochs: list[int], total: int, first: float) -> dict[str, Any]:
    """Builds a learning rate that falls tenfold after each of `epochs`."""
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
    """Builds an experiment that trains for `length`, in steps or epochs, or has no recipe."""
    task.model.pixel_range = None
    trainer = TrainerConfig(max_to_keep=5)
    if length is not None:
        trainer.override(dict.fromkeys(_INTERVALS, "1 epoch"))
        trainer.override({"train_steps": length, "optimizer_config": optimization})
    runtime = RuntimeConfig(distribution_strategy="mirrored", mixed_precision_dtype="auto")
    return ExperimentConfig(task=task, trainer=trainer, runtime=runtime)


def register(
    name: str, text: str, examples: int | None, build: Callable[..., ExperimentConfig], *args: Any
) -> None:
    """Registers `build(*args)` as an experiment that `text` describes."""
    factory = functools.partial(build, *args)
    factory.__doc__ = text
    register_config_factory(name, train_examples=examples)(factory)
