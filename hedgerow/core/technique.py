"""The base class of whatever changes training, such as pruning, quantization or distillation."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf
import tf_keras

from hedgerow.configs.task import TechniqueConfig
from hedgerow.configs.times import steps
from hedgerow.core.context import RunContext
from hedgerow.core.loss import Batch, Loss
from hedgerow.core.registry import Registry
from hedgerow.errors import UserError

Copies = Callable[[tf.Variable], list[tf.Variable]]
"""Gives a weight, and its moving average if it has one."""
Batches = Callable[[int], Iterator[Batch]]
"""Gives so many training batches, from the current step on."""


def without_average(weight: tf.Variable) -> list[tf.Variable]:
    """The `Copies` of a run that keeps no moving average."""
    return [weight]


class TrainedTask(Protocol):
    """What most techniques need of their `Task`. One that needs more declares `task: Task`."""

    config: Any
    context: RunContext
    techniques: list["Technique"]


class Technique:
    """Hooks into training, each of which does nothing until overridden.

    The task calls them in the order of `task.techniques`. A technique's state belongs in `state`,
    which checkpoints hold, or in the layers that it adds to the model.

    Args:
        config: Its entry of `task.techniques`.
        task: The task that is being trained.

    Example:
        class SmallLogits(hedgerow.Technique):
            loss_names = ("logit_loss",)

            def losses(self, batch, outputs, so_far):
                return {"logit_loss": hedgerow.Loss(0.01 * tf.reduce_mean(outputs**2, 1))}
    """

    loss_names: tuple[str, ...] = ()
    """The keys of `losses`, so that each can be logged."""

    events: Sequence[int] = ()
    """The steps after which `on_event` runs."""

    events_change_batches: bool = False
    """Whether the batches that were read ahead must be made anew after each of those."""

    settled_at: int = 0
    """The step at which the technique takes full effect. No earlier checkpoint counts as best."""

    reads_data: str = ""
    """If it reads training data outside the step: why, and what a private run can do instead."""

    def __init__(self, config: Any, task: TrainedTask) -> None:
        self.config = config
        self.task = task
        self.state: dict[str, tf.Variable] = {}

    def step_of(self, key: str) -> int:
        """Converts the config's time `key` to a step, and refuses one beyond the run's end."""
        step, length = steps(getattr(self.config, key)), self.task.context.train_steps
        if length is not None and step > length:
            raise UserError(
                f"{self.config.type}.{key} is step {step}, beyond the run's {length}. "
                "Lower it, or train for longer."
            )
        return step

    def window(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """Returns a function that tells whether a step lies from `start` up to `end`."""
        start, end = self.step_of("start"), self.step_of("end")
        return lambda step: (step >= start) & (step < end)

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        """Returns the model to train. Runs whenever a model is built, so it must read no data."""
        return model

    def sources(self) -> list[Path]:
        """Lists the checkpoints that it learns from, such as a teacher's."""
        return []

    def before_training(self) -> None:
        """Opens what only training needs. Runs in each process that trains."""

    def prepare(self, model: tf_keras.Model, batches: Batches) -> None:
        """Sets the state from the first weights and the data. Not run on a resume."""

    def on_event(self, step: int, model: tf_keras.Model, batches: Batches, copies: Copies) -> None:
        """Runs outside the graph, after each step that `events` lists."""

    def losses(self, batch: Batch, outputs: Any, so_far: dict[str, Loss]) -> dict[str, Loss]:
        """Returns named losses, which are added to those `so_far` or replace them by name."""
        return {}

    def learning_rate_scales(self, step: tf.Tensor) -> list[tuple[tf.Variable, tf.Tensor]]:
        """Lists the weights whose update at `step` is to be scaled, each with its factor."""
        return []

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        """Runs in the graph after each update, before the moving average. `step` counts them."""

    def after_training(self, validation: dict[str, Any]) -> None:
        """Receives the finished model's validation metrics, and may warn about them."""

    def remaining(self, layer: tf_keras.layers.Layer) -> tf.Tensor | None:
        """Returns a mask of the kernel's weights that `finalize` keeps, or None for all."""
        return None

    def statistics(self) -> dict[str, float]:
        """Returns values to log. One that belongs to a layer is named `statistic/layer`."""
        return {}

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        """Turns the trained model into the one to evaluate and export."""
        return model


TECHNIQUES: Registry[TechniqueConfig, Technique] = Registry("technique")


def register_technique(
    config_class: type[TechniqueConfig],
) -> Callable[[type[Technique]], type[Technique]]:
    """Pairs a technique with the class of its entry in `task.techniques`.

    Args:
        config_class: A subclass of `TechniqueConfig` with a `type` of its own.

    Returns:
        A decorator for a subclass of `Technique`.

    Example:
        @hedgerow.register_technique(ClampConfig)
        class Clamp(hedgerow.Technique): ...
    """
    return TECHNIQUES.register(config_class)
