"""The base of every task, with the one training step and the one validation step."""

import abc
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.configs.experiment import RuntimeConfig, TrainerConfig
from hedgerow.configs.optimization import OptimizationConfig
from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.configs.task import DataConfig
from hedgerow.core import gradients, randomness
from hedgerow.core.context import RunContext
from hedgerow.core.loss import Batch, Loss
from hedgerow.core.privacy import PRIVACY, Privacy
from hedgerow.core.scorer import Scorer
from hedgerow.core.technique import TECHNIQUES, Copies, Technique, without_average
from hedgerow.distributed import gpus, runtime
from hedgerow.errors import UserError
from hedgerow.optimizers.factory import OptimizerFactory
from hedgerow.optimizers.moving_average import ExponentialMovingAverage

Metrics = Sequence[tf_keras.metrics.Metric]
Scales = list[tuple[tf.Variable, tf.Tensor]]


class Task(abc.ABC):
    """The base of every task. A subclass supplies the model, the inputs and the losses.

    Args:
        config: The task's keys. The task works on a copy, which is its `config`.
        context: The run's seed and length.

    Example:
        task = task_factory.get_task(hedgerow.resolve(config).task)
        logs = task.train_step(batch, task.build_model(), optimizer)
    """

    main_metric: str = "loss"

    def __init__(self, config: Any, context: RunContext | None = None) -> None:
        gpus.decide()
        # A copy, since what the data decides is written into it.
        self.config = config.replace()
        self.context = context or RunContext()
        self.techniques: list[Technique] = []
        self._transformed: tuple[tf_keras.Model, tf_keras.Model] | None = None
        self._started: tf_keras.Model | None = None

    @functools.cached_property
    def privacy(self) -> Privacy | None:
        """The differentially private trainer, or None if the config does not ask for one."""
        config = self.config.differential_privacy_config
        return config and PRIVACY.find(config)(config, self)

    @abc.abstractmethod
    def build_model(self) -> tf_keras.Model:
        """Builds a new model, which takes a batch's `image`."""

    @abc.abstractmethod
    def build_inputs(
        self, params: DataConfig, input_context: tf.distribute.InputContext | None = None
    ) -> tf.data.Dataset:
        """Returns a replica's batches: one pass, or for training endless from `first_step`."""

    @abc.abstractmethod
    def build_losses(self, batch: Batch, outputs: Any) -> dict[str, Loss]:
        """Computes the named losses, which the step adds up."""

    def build_metrics(self, training: bool = True) -> list[tf_keras.metrics.Metric]:
        """Makes the Keras metrics. One that is named after a loss is updated with that loss."""
        return []

    def update_metrics(self, metrics: Metrics, batch: Batch, outputs: Any) -> None:
        """Updates the metrics that are not named after a loss."""
        for metric in metrics:
            metric.update_state(batch["label"], outputs, sample_weight=batch.get("weight"))

    def decode(self, outputs: Any) -> dict[str, tf.Tensor]:
        """Turns the model's outputs into named predictions, as an exported file gives them."""
        return {}

    def build_scorer(self, params: DataConfig) -> Scorer | None:
        """Makes a scorer of a split's decoded predictions, or None if Keras metrics suffice."""
        return None

    def has_data(self, params: DataConfig) -> bool:
        """Whether the split that `params` describes exists."""
        return bool(params.input_path)

    def unreadable(self, params: DataConfig) -> Collection[str]:
        """Lists the split's examples that could not be read so far."""
        return ()

    def digest(self, params: DataConfig) -> str:
        """Returns a short hash of the split's examples."""
        return ""

    def count_training_examples(self) -> int:
        """Counts the examples that `privacy.sample` draws from, for `build_inputs` to follow."""
        raise UserError(
            f"{type(self).__name__} makes its own batches, and privacy needs Poisson samples. "
            "Derive it from one of the built-in tasks."
        )

    def sources(self) -> list[Path]:
        """Lists the checkpoints that training starts or learns from."""
        return [source for technique in self.techniques for source in technique.sources()]

    def resolve(self, trainer: TrainerConfig) -> int | None:
        """Fills in what the data decides, and returns the number of training examples if known."""
        return None

    def initialize(self, model: tf_keras.Model) -> bool:
        """Loads `init_checkpoint`, and returns whether that set every weight."""
        if self.config.init_checkpoint:
            raise UserError(f"{type(self).__name__} cannot load task.init_checkpoint. Unset it.")
        return False

    def probe(self, model: tf_keras.Model) -> dict[str, float]:
        """Fits the head as `config.probe` says, and returns what was measured of it."""
        raise UserError(f"{type(self).__name__} cannot fit task.probe. Set it to null.")

    @classmethod
    def create_optimizer(
        cls,
        optimizer_config: OptimizationConfig,
        runtime_config: RuntimeConfig | None = None,
        dp_config: DifferentialPrivacy | None = None,
    ) -> Any:
        """Builds the optimizer with its schedule, float16 loss scaling and privacy's noise."""
        keys = runtime_config or RuntimeConfig()
        factory = OptimizerFactory(optimizer_config)
        # Under privacy, `auto` never means float16.
        dtype = keys.mixed_precision_dtype if dp_config else runtime.compute_dtype(keys)
        loss_scale = (keys.loss_scale or "dynamic") if dtype == "float16" else None
        rate = factory.build_learning_rate()
        return factory.build_optimizer(rate, loss_scale=loss_scale, dp_config=dp_config)

    def apply_techniques(self, model: tf_keras.Model) -> tf_keras.Model:
        """Returns `model` as the techniques transform it. A repeated call changes nothing."""
        if self._transformed is None or all(model is not known for known in self._transformed):
            configs = self.config.techniques
            with tf.init_scope():
                self.techniques = [TECHNIQUES.find(config)(config, self) for config in configs]
                changed = functools.reduce(lambda m, t: t.transform(m), self.techniques, model)
            self._transformed = model, changed
        return self._transformed[1]

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        """Turns the trained model into the one to evaluate and export."""
        trained = self.apply_techniques(model)
        return functools.reduce(lambda m, t: t.finalize(m), self.techniques, trained)

    def start_training(self, model: tf_keras.Model, fresh: bool = True) -> tf_keras.Model:
        """Applies the techniques and gets them ready, once. `fresh` is false on a resume."""
        model = self.apply_techniques(model)
        if self._started is not model:
            with tf.init_scope():
                if self.privacy is not None:
                    self.privacy.check(model)
                    self.privacy.inherit(self.sources() if fresh else [])
                for technique in self.techniques:
                    technique.before_training()
                    if fresh:
                        technique.prepare(model, functools.partial(self._batches, 0))
                if fresh:
                    self.run_events(0, model, without_average)
            self._started = model
        return model

    def run_events(self, step: int, model: tf_keras.Model, copies: Copies) -> None:
        """Lets each technique that has an event at `step` act."""
        for technique in self.techniques:
            if step in technique.events:
                technique.on_event(step, model, functools.partial(self._batches, step), copies)

    def divergence_from(self, teacher: "Task") -> Callable[[Any, Any, float], Loss]:
        """Returns the distillation loss: a function of both tasks' outputs and a temperature."""
        raise UserError(f"cannot be compared with a {type(self).__name__}.")

    def train_step(
        self, inputs: Batch, model: tf_keras.Model, optimizer: Any, metrics: Metrics | None = None
    ) -> dict[str, tf.Tensor]:
        """Runs one update on one replica. Averaged over replicas, the logs are the batch's."""
        model = self.start_training(model)
        average = optimizer if isinstance(optimizer, ExponentialMovingAverage) else None
        if average is not None:
            optimizer = average.optimizer
            average.shadow_copy(model)
        observe = functools.partial(self._observe, metrics or ())
        found, shares = self.compute_gradients(inputs, model, optimizer, observe)
        _average_batch_norm_statistics(model)
        scales = _one_for_each_weight(self.learning_rate_scales(model, optimizer.iterations))
        before = [(weight.read_value(), factor) for weight, factor in scales]
        optimizer.apply_gradients(zip(found, model.trainable_variables, strict=True))

        def after_update(strategy: tf.distribute.Strategy, before: Any) -> None:
            # The update itself is scaled, since most optimizers would undo a scaled gradient.
            firsts = strategy.experimental_local_results(before)[0]
            for (weight, _), (old, factor) in zip(scales, firsts, strict=True):
                weight.assign(old + factor * (weight - old), read_value=False)
            copies = average.copies if average else without_average
            for technique in self.techniques:
                technique.after_update(optimizer.iterations, copies)
            if average is not None:
                average.update_average()

        replica = tf.distribute.get_replica_context()
        if scales or self.techniques or average is not None:
            replica.merge_call(after_update, args=(before,))
        logs = {name: share * replica.num_replicas_in_sync for name, share in shares.items()}
        _update_loss_metrics(metrics or (), logs)
        return logs

    def learning_rate_scales(self, model: tf_keras.Model, step: tf.Tensor) -> Scales:
        """Lists the weights whose update at `step` is to be scaled, each with its factor."""
        scales = [scale for each in self.techniques for scale in each.learning_rate_scales(step)]
        factor = self.config.backbone_rate_factor if self.config.init_checkpoint else 1
        for layer in model.layers:
            if factor != 1 and layer.name.startswith("backbone/"):
                scales += [(weight, tf.constant(factor)) for weight in layer.trainable_weights]
        return scales

    def compute_gradients(
        self, batch: Batch, model: tf_keras.Model, optimizer: Any, observe: gradients.Observer
    ) -> tuple[list[tf.Tensor], gradients.Shares]:
        """Returns this replica's gradients, and its share of each loss and of their total."""
        if self.privacy is not None:
            return self.privacy.gradients(batch, model, optimizer, observe)
        micro_batch_size = self.config.train_data.micro_batch_size
        return gradients.of_batch(self.forward, batch, model, optimizer, observe, micro_batch_size)

    def forward(
        self, batch: Batch, model: tf_keras.Model, training: bool
    ) -> tuple[Any, dict[str, Loss]]:
        """Runs the model, and returns its outputs and every loss that training minimizes."""
        with randomness.keyed_by(batch.get("key")):
            outputs = _as_float32(self.run_model(model, batch["image"], training))
        losses = self.weighted_losses(batch, outputs)
        for technique in self.techniques:
            losses |= technique.losses(batch, outputs, losses)
        return outputs, losses

    def validation_step(
        self, inputs: Batch, model: tf_keras.Model, metrics: Metrics | None = None
    ) -> dict[str, Any]:
        """Evaluates a replica's batch: `loss`, each named loss, `sums` and `predictions`."""
        outputs = _as_float32(self.run_model(model, inputs["image"], training=False))
        losses = self.weighted_losses(inputs, outputs)
        sums = {
            name: (*gradients.sums(loss, inputs), tf.constant([loss.extra_weight, loss.min_weight]))
            for name, loss in losses.items()
        }
        logs = gradients.means(losses, inputs)
        penalty = tf.add_n([tf.zeros(()), *_as_float32(model.losses)])
        logs["loss"] = tf.add_n([penalty, *logs.values()])
        self._observe(metrics or (), inputs, outputs, losses)
        _update_loss_metrics(metrics or (), logs)
        own = tf.add_n(
            [x.values / gradients.divisor(x.weights, 0.0, x.min_weight) for x in losses.values()]
        )
        parts = {"sums": sums, "penalty": penalty, "by_example": own}
        return {**logs, **parts, "predictions": self.decode(outputs)}

    def run_model(self, model: tf_keras.Model, images: tf.Tensor, training: bool) -> Any:
        return model(images, training=training)

    def weighted_losses(self, batch: Batch, outputs: Any) -> dict[str, Loss]:
        weight = self.config.losses.loss_weight
        return {
            name: loss.times(weight) for name, loss in self.build_losses(batch, outputs).items()
        }

    def _batches(self, step: int, count: int) -> Iterator[Batch]:
        if self.privacy is not None and count:
            raise UserError("a technique asked for private data outside the gradient. Remove it.")
        self.context.first_step = step
        return iter(self.build_inputs(self.config.train_data).take(count))

    def _observe(
        self, metrics: Metrics, batch: Batch, outputs: Any, losses: Collection[str]
    ) -> None:
        others = [metric for metric in metrics if metric.name not in (*losses, "loss")]
        self.update_metrics(others, batch, outputs)


def _as_float32(tensors: Any) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.cast(tensor, tf.float32), tensors)


def _one_for_each_weight(scales: Scales) -> Scales:
    products: dict[int, tuple[tf.Variable, tf.Tensor]] = {}
    for weight, factor in scales:
        known = products.get(id(weight))
        products[id(weight)] = weight, factor if known is None else known[1] * factor
    return list(products.values())


def _update_loss_metrics(metrics: Metrics, losses: dict[str, tf.Tensor]) -> None:
    for metric in metrics:
        if metric.name in losses:
            metric.update_state(losses[metric.name])


def _average_batch_norm_statistics(model: tf_keras.Model) -> None:
    """Gives every replica the mean of batch norm's statistics, as a restored checkpoint would."""
    replica = tf.distribute.get_replica_context()
    own = [
        weight
        for layer in model.layers
        for weight in layer.non_trainable_weights
        if layer.trainable and weight.synchronization == tf.VariableSynchronization.ON_READ
    ]
    if own and replica.num_replicas_in_sync > 1:
        means = replica.all_reduce("mean", [weight.read_value() for weight in own])
        for weight, mean in zip(own, means, strict=True):
            weight.assign(mean)
