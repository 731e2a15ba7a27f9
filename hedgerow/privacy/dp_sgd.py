"""DP-SGD (Abadi et al., 2016), with Poisson sampling."""

import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.configs.times import steps
from hedgerow.core import gradients
from hedgerow.core.gradients import Observer, Shares
from hedgerow.core.privacy import LEDGER, PRIVACY
from hedgerow.core.task import Batch, Task
from hedgerow.errors import UserError, some
from hedgerow.io import storage
from hedgerow.optimizers import noise
from hedgerow.privacy import accounting, clipping
from hedgerow.privacy.ledger import Ledger
from hedgerow.runs import notes
from hedgerow.runs.directory import RunDirectory

logger = logging.getLogger(__name__)


@PRIVACY.register(DifferentialPrivacy)
class DPSGD:
    """Implements `core.privacy.Privacy` by clipping each example's gradient and adding noise."""

    def __init__(self, config: DifferentialPrivacy, task: Task) -> None:
        task.config.validate()
        self._config, self._task = config, task
        self._secret = noise.SecretSeeds(config.test_key)
        self._expected = task.config.train_data.global_batch_size
        self._examples = task.count_training_examples()
        if self._expected > self._examples:
            raise UserError(
                f"a private batch of {self._expected} cannot be drawn from {self._examples} "
                "examples. Lower task.train_data.global_batch_size."
            )
        self.sampling_rate = self._expected / self._examples
        self.ledger = Ledger(config)

    def check(self, model: tf_keras.Model) -> None:
        for technique in self._task.techniques:
            if technique.reads_data:
                raise UserError(
                    f"{technique.config.type} would read private data outside the noisy gradient: "
                    f"{technique.reads_data}"
                )
        norm = (
            tf_keras.layers.BatchNormalization,
            tf_keras.layers.experimental.SyncBatchNormalization,
        )
        if live := [x.name for x in model.submodules if isinstance(x, norm) and x.trainable]:
            raise UserError(
                f"live batch norm lets examples see each other, which voids the privacy guarantee: "
                f"{some(live, 3)}. Set task.model.norm_activation.norm to frozen_batch for "
                "pretrained weights, or to group."
            )
        if self._config.delta >= 1 / self._examples:
            logger.warning(
                "delta is %g, so with %d examples the guarantee allows publishing one whole. "
                "Set it well below %.1g.",
                self._config.delta,
                self._examples,
                1 / self._examples,
            )
        if self._config.test_key is not None:
            logger.warning("differential_privacy_config has a test_key, so this is not private.")

    def inherit(self, sources: list[Path]) -> None:
        for prefix in sources:
            run = RunDirectory.of_checkpoint(prefix)
            if (spent := notes.read(prefix, LEDGER)) is not None:
                self.ledger.include(spent)
                continue
            theirs = run.config().task.train_data.input_path if run.is_ours() else ""
            if storage.overlap(theirs, self._task.config.train_data.input_path):
                raise UserError(
                    f"{run.path} was trained on the same data without privacy, so nothing that "
                    "learns from it is private. Give a run on public data, or a private one."
                )
            logger.warning(
                "ε holds only if %s, and all that it came from, saw none of this data.", prefix
            )

    def sample(self, step: int) -> np.ndarray:
        # The same law as a coin for each example, in time that follows the batch and not the data.
        # Outside tests it is drawn anew each time, so that a second iterator repeats no batch.
        random = noise.SecretSeeds(self._config.test_key).generator("sample", step)
        size = random.binomial(self._examples, self.sampling_rate)
        return np.sort(random.choice(self._examples, size, replace=False))

    def random(self, step: int, index: int) -> np.random.Generator:
        # By index: a place in the batch would let one example's presence change the others.
        return self._secret.generator("augment", step, index)

    def gradients(
        self, batch: Batch, model: tf_keras.Model, optimizer: Any, observe: Observer
    ) -> tuple[list[tf.Tensor], Shares]:
        adder = noise.of(optimizer)
        if adder is None or adder.config != self._config:
            raise UserError(
                "a private step needs an optimizer that adds its noise. Make it with "
                "Task.create_optimizer(optimizer_config, runtime_config, dp_config), from the "
                "task's own differential_privacy_config."
            )
        with tf.init_scope():
            adder.configure(self._noise_multiplier, self._expected, self.ledger.steps)
        # This depends on the weights alone, so it needs no clipping.
        with tf.GradientTape() as tape:
            penalty = gradients.regularization(model)
        of_penalty = tape.gradient(penalty, model.trainable_variables)
        totals, losses = clipping.clipped_sum(
            self._task, batch, model, self._config.clipping_norm, observe
        )
        if self._config.target_epsilon is not None:
            budget = tf.constant(steps(self._config.budget_steps), tf.int64)
            tf.debugging.assert_less(
                self.ledger.steps.read_value(), budget, "The privacy budget is spent."
            )
        self.ledger.steps.assign_add(1)
        shares = {name: total / self._expected for name, total in losses.items()}
        return [
            total if extra is None else total + self._expected * extra
            for total, extra in zip(totals, of_penalty, strict=True)
        ], {**shares, "loss": shares["loss"] + penalty}

    def epsilon(self) -> float:
        return accounting.epsilon(self.ledger.stretches(), self._config.delta)

    @functools.cached_property
    def _noise_multiplier(self) -> float:
        """The stated or solved multiplier. It is first read after any checkpoint is restored."""
        config, latest = self._config, self.ledger.latest
        if config.noise_multiplier is not None:
            multiplier = config.noise_multiplier
        elif latest and latest.sampling_rate == self.sampling_rate:
            multiplier = latest.noise_multiplier
        else:
            assert config.target_epsilon is not None
            planned = (
                self.sampling_rate,
                steps(config.budget_steps) - int(self.ledger.steps.numpy()),
            )
            multiplier = accounting.solve_noise(
                self.ledger.stretches(), [planned], config.target_epsilon, config.delta
            )
            logger.info("A noise multiplier of %.4g meets the target ε.", multiplier)
        self.ledger.open(self.sampling_rate, multiplier)
        return multiplier
