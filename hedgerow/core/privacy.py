"""The interface of differentially private training, which `hedgerow.privacy` implements."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.core.gradients import Observer, Shares
from hedgerow.core.loss import Batch
from hedgerow.core.registry import Registry

LEDGER = "privacy"
"""The ledger's name in a checkpoint."""


class Privacy(Protocol):
    """Samples a task's batches, computes their private gradients and counts the ε spent."""

    ledger: tf.train.experimental.PythonState
    """What has been spent, for checkpoints to hold."""

    def __init__(self, config: DifferentialPrivacy, task: Any) -> None: ...

    def check(self, model: tf_keras.Model) -> None:
        """Refuses a model or a technique that would void the guarantee."""

    def inherit(self, sources: list[Path]) -> None:
        """Adds the privacy spent by the checkpoints that this run starts or learns from."""

    def sample(self, step: int) -> np.ndarray:
        """Draws the indices of the examples in the batch of `step`."""

    def random(self, step: int, index: int) -> np.random.Generator:
        """Returns the random generator that augments one example in one step."""

    def gradients(
        self, batch: Batch, model: tf_keras.Model, optimizer: Any, observe: Observer
    ) -> tuple[list[tf.Tensor], Shares]:
        """Returns the sum of the clipped per-example gradients, and the losses."""

    def epsilon(self) -> float:
        """Returns the ε spent so far."""


PRIVACY: Registry[DifferentialPrivacy, Privacy] = Registry("private step")
