"""The seam for whatever changes training."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tensorflow as tf
import tf_keras

from hedgerow.configs.task import TechniqueConfig
from hedgerow.core.loss import Loss
from hedgerow.core.registry import Registry

if TYPE_CHECKING:
    from hedgerow.core.task import Batch, Task

Copies = Callable[[tf.Variable], list[tf.Variable]]


class Technique:
    """Hooks into training, each of which does nothing until overridden.

    The task calls them in the order of `task.techniques`. A technique's state belongs in `state`,
    which checkpoints hold, or in the layers that it adds to the model.
    """

    loss_names: tuple[str, ...] = ()
    """The keys of `losses`, so that each can be logged."""

    def __init__(self, config: Any, task: "Task") -> None:
        self.config = config
        self.task = task
        self.state: dict[str, tf.Variable] = {}

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        """The model to train. Runs whenever a model is built, so it must read no data."""
        return model

    def prepare(self, model: tf_keras.Model, batches: tf.data.Dataset) -> None:
        """Sets the state from the first weights and a few training batches. Not run on a resume."""

    def losses(self, batch: "Batch", outputs: Any) -> dict[str, Loss]:
        """Named losses to add to the task's."""
        return {}

    def learning_rate_scale(self, step: tf.Tensor) -> tf.Tensor | float:
        """What to multiply the learning rate by."""
        return 1.0

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        """Runs in the graph after each update, before the moving average.

        `step` counts the updates so far. `copies` gives a weight and its average, if it has one.
        """

    def statistics(self) -> dict[str, float]:
        """Figures to log."""
        return {}

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        """The model to evaluate and export, from the trained one."""
        return model


TECHNIQUES: Registry[TechniqueConfig, Technique] = Registry("technique")
