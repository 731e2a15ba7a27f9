"""Runs a task's steps under a strategy, and gathers everything that a checkpoint must hold."""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol

import orbit
import tensorflow as tf
import tf_keras

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.times import steps
from hedgerow.core.privacy import LEDGER
from hedgerow.core.task import Task
from hedgerow.core.technique import Copies, without_average
from hedgerow.distributed import cluster, runtime
from hedgerow.errors import UserError
from hedgerow.graph import grappler, repeatable
from hedgerow.optimizers.moving_average import ExponentialMovingAverage
from hedgerow.runs import weights
from hedgerow.training.evaluator import Evaluator
from hedgerow.training.input_errors import user_errors_from_inputs
from hedgerow.training.inputs import DistributedBatches


class CheckpointExporter(Protocol):
    def maybe_export_checkpoint(
        self, checkpoint: tf.train.Checkpoint, eval_logs: dict[str, Any], global_step: int
    ) -> Any:
        """Called after each evaluation."""


class Trainer(orbit.StandardTrainer):
    """An Orbit trainer and evaluator. Make it inside the strategy's scope.

    Args:
        config: The experiment, resolved.
        task: Its task.
        train: Whether `train` may be called.
        evaluate: Whether `evaluate` may be called.
        model: By default the task's, with its `init_checkpoint` loaded.
        optimizer: By default the one that the config describes.
        checkpoint_exporter: Has its `maybe_export_checkpoint` called after each evaluation.

    Example:
        trainer = hedgerow.Trainer(config, task_factory.get_task(config.task))
        trainer.train(100)
        scores = trainer.evaluate()
    """

    def __init__(
        self,
        config: ExperimentConfig,
        task: Task,
        *,
        train: bool = True,
        evaluate: bool = True,
        model: tf_keras.Model | None = None,
        optimizer: Any = None,
        checkpoint_exporter: CheckpointExporter | None = None,
    ) -> None:
        self.config, self.task = config, task
        self.strategy = tf.distribute.get_strategy()
        self._exporter = checkpoint_exporter
        self._trains, self.has_stepped = train, False
        with runtime.building(config.runtime) if model is None else contextlib.nullcontext():
            if model is None:
                task.context.seed = config.runtime.seed
                task.initialize(model := task.build_model())
            self.model = task.start_training(model) if train else task.apply_techniques(model)
        self._must_repeat = runtime.needs_repeatable_kernels(config.runtime)
        if self._must_repeat:
            repeatable.choose(self.model)
        self.optimizer = optimizer or task.create_optimizer(
            config.trainer.optimizer_config, config.runtime, task.config.differential_privacy_config
        )
        self._average, inner = None, self.optimizer
        self._copies: Copies = without_average
        if isinstance(self.optimizer, ExponentialMovingAverage):
            self._average, inner = self.optimizer, self.optimizer.optimizer
            self._average.shadow_copy(self.model)
            self._copies = self._average.copies
        if train and isinstance(inner, tf_keras.optimizers.legacy.Optimizer):
            # A step that has to make the optimizer's variables is traced twice.
            inner._create_all_weights(self.model.trainable_variables)
        losses = dict.fromkeys(["loss", *(n for each in task.techniques for n in each.loss_names)])
        self.train_metrics = [*map(tf_keras.metrics.Mean, losses), *task.build_metrics(True)]
        self.checkpoint = tf.train.Checkpoint(
            **self._saved_items(inner), **getattr(model, "checkpoint_items", {})
        )
        params = task.config.validation_data
        evaluate = evaluate and task.has_data(params)
        self.evaluator = Evaluator(task, self.model, params) if evaluate else None
        # AutoGraph would spend seconds on code that has no use for it. A `tf.while_loop` around
        # the step gains nothing off a TPU.
        self._traced_step = tf.function(self._step, autograph=False)
        self._run_step = grappler.briefly_optimized(self._traced_step)
        super().__init__(
            None, orbit.StandardTrainerOptions(use_tf_function=False, use_tf_while_loop=False)
        )

    @property
    def global_step(self) -> tf.Variable:
        return self.optimizer.iterations

    @property
    def last_allowed_step(self) -> int | None:
        """The step at which the privacy budget is spent, or None if there is no budget."""
        privacy = self.task.config.differential_privacy_config
        return steps(privacy.budget_steps) if privacy and privacy.target_epsilon else None

    def train(self, num_steps: tf.Tensor | int) -> dict[str, Any]:
        """Trains for `num_steps`, and returns the training metrics' means over them."""
        self.reset_train_metrics()
        return self.train_more(num_steps)

    def train_more(self, num_steps: tf.Tensor | int) -> dict[str, Any]:
        """Trains for `num_steps`, and returns the metrics' means since their last reset."""
        if not self._trains:
            raise UserError("this Trainer was made with train=False.")
        if not self.has_stepped:
            self.has_stepped = True
            self._follow_chief()
            # Built this late, because a restore decides which batch comes first.
            self._start_batches()
        step = int(self.global_step.numpy())
        end = step + int(num_steps)
        if self.last_allowed_step is not None and end > self.last_allowed_step:
            raise UserError(
                f"the privacy budget lasts for {self.last_allowed_step} steps, and {end} were "
                "asked for. Take fewer."
            )
        events = {event for each in self.task.techniques for event in each.events}
        with self.strategy.scope(), user_errors_from_inputs():
            for stop in sorted({end, *(event for event in events if step < event < end)}):
                figures = super().train(stop - step)
                step = stop
                if step in events:
                    self.task.run_events(step, self.model, self._copies)
                    self._follow_chief()
                    if any(each.events_change_batches for each in self.task.techniques):
                        self._start_batches()
        return figures

    def _start_batches(self) -> None:
        self.task.context.first_step = int(self.global_step.numpy())
        self.train_dataset = DistributedBatches(
            self.strategy, self.task, self.task.config.train_data
        )

    def reset_train_metrics(self) -> None:
        for metric in self.train_metrics:
            metric.reset_state()

    def train_step(self, iterator: Any) -> None:
        if self._must_repeat and not self._traced_step.experimental_get_tracing_count():
            repeatable.check(self._traced_step.get_concrete_function(iterator).graph)
        self._run_step(iterator)

    def _step(self, iterator: Any) -> None:
        def step(batch: dict[str, tf.Tensor]) -> None:
            self.task.train_step(batch, self.model, self.optimizer, metrics=self.train_metrics)

        self.strategy.run(step, args=(next(iterator),))

    def train_loop_end(self) -> dict[str, Any]:
        return {metric.name: metric.result().numpy().tolist() for metric in self.train_metrics}

    def evaluate(
        self, num_steps: tf.Tensor | int = -1, after_batch: Callable[[], None] | None = None
    ) -> dict[str, Any]:
        """Scores the validation data, with the averaged weights if there are any."""
        if self.evaluator is None:
            raise UserError("there is nothing to evaluate on. Set task.validation_data.input_path.")
        with self._average.averaged() if self._average else contextlib.nullcontext():
            logs = self.evaluator.score(int(num_steps), after_batch)
        if self._exporter is not None:
            self._exporter.maybe_export_checkpoint(
                self.checkpoint, logs, int(self.global_step.numpy())
            )
        return logs

    def _follow_chief(self) -> None:
        """Copies the chief's variables to every worker, since each ran the events by itself."""
        if any(technique.events for technique in self.task.techniques):
            variables = weights.saved_variables(self.task, self.model).values()
            cluster.follow_chief(copy for variable in variables for copy in self._copies(variable))

    def _saved_items(self, optimizer: Any) -> dict[str, Any]:
        variables = weights.saved_variables(self.task, self.model)
        items = {
            "weights": variables,
            "optimizer": optimizer,
            "train_metrics": {metric.name: metric for metric in self.train_metrics},
        }
        if self._trains and self.task.privacy is not None:
            items[LEDGER] = self.task.privacy.ledger
        if self._average:
            copies = {name: self._average.copies(value) for name, value in variables.items()}
            items["averages"] = {name: pair[1] for name, pair in copies.items() if len(pair) > 1}
        return items
