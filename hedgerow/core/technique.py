"""The seam for whatever changes training."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorflow as tf
import tf_keras

from hedgerow.configs.task import TechniqueConfig
from hedgerow.configs.times import steps
from hedgerow.core.loss import Loss
from hedgerow.core.registry import Registry
from hedgerow.errors import UserError

if TYPE_CHECKING:
    from hedgerow.core.task import Batch, Task

Copies = Callable[[tf.Variable], list[tf.Variable]]
"""Gives a weight, and its moving average if it has one."""
Batches = Callable[[int], Iterator["Batch"]]
"""Gives so many training batches, from the current step on."""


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

    settled_at: int = 0
    """Before this step the model is not yet what was asked for, so it cannot be the best."""

    reads_data: str = ""
    """What it takes from `batches`, if anything, and what a private run can do instead."""

    def __init__(self, config: Any, task: "Task") -> None:
        self.config = config
        self.task = task
        self.state: dict[str, tf.Variable] = {}

    def step_of(self, key: str) -> int:
        """The step that the config's time `key` stands for, which must lie within the run."""
        step, length = steps(getattr(self.config, key)), self.task.context.train_steps
        if length is not None and step > length:
            raise UserError(
                f"{self.config.type}.{key} is step {step}, beyond the run's {length}. "
                "Lower it, or train for longer."
            )
        return step

    def window(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """A function that tells whether a step lies from the config's `start` up to its `end`."""
        start, end = self.step_of("start"), self.step_of("end")
        return lambda step: (step >= start) & (step < end)

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        """The model to train. Runs whenever a model is built, so it must read no data."""
        return model

    def sources(self) -> list[Path]:
        """The checkpoints that it learns from."""
        return []

    def before_training(self) -> None:
        """Opens what only training needs. Runs in each process that trains."""

    def prepare(self, model: tf_keras.Model, batches: Batches) -> None:
        """Sets the state from the first weights and the data. Not run on a resume."""

    def on_event(self, step: int, model: tf_keras.Model, batches: Batches, copies: Copies) -> None:
        """Work between two steps, outside the graph."""

    def losses(self, batch: "Batch", outputs: Any, so_far: dict[str, Loss]) -> dict[str, Loss]:
        """Named losses to add to those `so_far`, or to put in their place."""
        return {}

    def learning_rate_scales(self, step: tf.Tensor) -> list[tuple[tf.Variable, tf.Tensor]]:
        """Weights whose update at `step` is to be scaled, each with its factor."""
        return []

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        """Runs in the graph after each update, before the moving average. `step` counts them."""

    def after_training(self, validation: dict[str, Any]) -> None:
        """Is shown the finished model's validation figures, to warn of what they reveal."""

    def remaining(self, layer: tf_keras.layers.Layer) -> tf.Tensor | None:
        """Where the layer's kernel will outlast `finalize`, if this technique cuts any out."""
        return None

    def statistics(self) -> dict[str, float]:
        """Figures to log. One that belongs to a layer is named `figure/layer`."""
        return {}

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        """The model to evaluate and export, from the trained one."""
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
