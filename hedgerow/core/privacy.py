"""The seam for differential privacy, which `hedgerow.privacy` fills."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.core.gradients import Observer, Shares
from hedgerow.core.registry import Registry

if TYPE_CHECKING:
    from hedgerow.core.task import Batch, Task

LEDGER = "privacy"
"""The ledger's name in a checkpoint."""


class Privacy(Protocol):
    ledger: tf.train.experimental.PythonState
    """What has been spent, for checkpoints to hold."""

    def __init__(self, config: DifferentialPrivacy, task: "Task") -> None: ...

    def check(self, model: tf_keras.Model) -> None:
        """Refuses a model or a technique that would void the guarantee."""

    def inherit(self, sources: list[Path]) -> None:
        """Counts what the checkpoints that this run learns from have spent."""

    def sample(self, step: int) -> np.ndarray:
        """The indices of the examples in the batch of `step`."""

    def random(self, step: int, index: int) -> np.random.Generator:
        """What augments one example in one step."""

    def gradients(
        self, batch: "Batch", model: tf_keras.Model, optimizer: Any, observe: Observer
    ) -> tuple[list[tf.Tensor], Shares]:
        """Stands in for `gradients.of_batch`."""

    def epsilon(self) -> float:
        """What has been spent so far."""


PRIVACY: Registry[DifferentialPrivacy, Privacy] = Registry("private step")
