"""Saves and restores a trainer, with every worker at the same step."""

import hashlib
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hedgerow.distributed import cluster, runtime
from hedgerow.errors import RunError, UserError, some
from hedgerow.io import files, storage
from hedgerow.runs import opening
from hedgerow.runs.checkpoints import Checkpoints
from hedgerow.runs.notes import Notes
from hedgerow.training.trainer import Trainer

logger = logging.getLogger(__name__)


def agreed_step(checkpoints: Checkpoints) -> int | None:
    """Returns the latest checkpoint's step, and checks that every worker sees the same."""
    with cluster.failing_together():
        step = checkpoints.latest()
    if len(seen := set(cluster.gather_texts(str(step)))) > 1:
        raise UserError(
            f"the workers see different checkpoints in {checkpoints.folder}: {some(sorted(seen))}. "
            "Give them a --model_dir that they all share."
        )
    return step


class Saver:
    """Writes and reads a trainer's checkpoints, with notes of what a resume must not change."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._circumstances = runtime.circumstances(trainer.config.runtime)
        self._teachers = [
            hashlib.sha256(source.with_name(f"{source.name}.index").read_bytes()).hexdigest()
            for technique in trainer.task.techniques
            for source in technique.sources()
        ]
        self._notes = trainer.checkpoint.notes = Notes()

    def restore(self, checkpoints: Checkpoints, step: int) -> bool:
        """Loads a checkpoint, and returns whether its step had been validated and logged."""
        checkpoint = self._trainer.checkpoint
        opening.fitting_values(checkpoint.weights, checkpoints.prefix(step))
        checkpoint.read(storage.literal(checkpoints.prefix(step))).expect_partial()
        logger.info(
            "Loaded all %d tensors and the optimizer's state from %s.",
            len(checkpoint.weights),
            checkpoints.prefix(step),
        )
        if self._notes.values.get("teachers", self._teachers) != self._teachers:
            raise UserError(
                f"the teacher has changed since {checkpoints.prefix(step)} was saved. Put its "
                "checkpoint back, or train in another --model_dir."
            )
        before: dict[str, Any] = self._notes.values.get("circumstances", {})
        if changes := [
            f"{name} was {before[name]} and is {now}"
            for name, now in self._circumstances.items()
            if before.get(name, now) != now
        ]:
            logger.warning(
                "The run will go on, but may not end as an unbroken one would: %s.",
                some(changes),
            )
        return self._notes.values.get("settled", True)

    def save(self, checkpoints: Checkpoints, step: int, settled: bool = True) -> None:
        for weight in self._trainer.model.weights:
            if not np.isfinite(weight.numpy()).all():
                raise diverged(f"the weight {weight.name.partition(':')[0]}", step)
        self._notes.values = {
            "circumstances": self._circumstances,
            "teachers": self._teachers,
            "settled": settled,
        }
        with cluster.failing_together():
            if cluster.is_chief():
                checkpoints.save(self._trainer.checkpoint, step)
            else:
                # A save sums some variables over all replicas, so every worker must take part.
                with (
                    tempfile.TemporaryDirectory() as scratch,
                    files.writing(Path(scratch), tf.errors.OpError),
                ):
                    self._trainer.checkpoint.write(tf.io.gfile.join(scratch, "ckpt"))


def diverged(what: str, step: int) -> RunError:
    """Makes the error for a loss or a weight that is no longer finite."""
    return RunError(
        f"{what} became NaN or infinite by step {step}, and that state was not saved. "
        "Lower the learning rate, lengthen the warm-up or clip the gradients."
    )
