"""Knowledge distillation."""

from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.compression import choosing
from hedgerow.configs.compression import Distillation
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch
from hedgerow.core.task_factory import get_task
from hedgerow.core.technique import TECHNIQUES, Copies, Technique
from hedgerow.errors import UserError, suggest
from hedgerow.graph import flat, quantizers, resizing
from hedgerow.graph.flat import Node, Tensor
from hedgerow.graph.layers import Tap
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory


@TECHNIQUES.register(Distillation)
class Distiller(Technique):
    """The teacher is opened only for training, so a student's run does not depend on it later."""

    config: Distillation

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        self.loss_names = ("distillation_loss", *(["feature_loss"] if self.config.features else []))
        if sum(isinstance(other, Distiller) for other in self.task.techniques) > 1:
            raise UserError(
                "a run can have one distillation. Give each teacher a stage of its own."
            )
        self._applies = choosing.window(self)
        self._step = self.state["step"] = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._teacher: tf_keras.Model | None = None
        self._size = model.input_shape[1:3]
        self._dtype = tf_keras.mixed_precision.global_policy().compute_dtype
        model, self._taps = _tapped(model, list(self.config.features), "the student")
        return model

    def sources(self) -> list[Path]:
        return [RunDirectory.finished(self.config.teacher).find_checkpoint()[1]]

    def before_training(self) -> None:
        run = RunDirectory.finished(self.config.teacher)
        task = get_task(run.config().task)
        try:
            self._divergence = self.task.divergence_from(task)
        except UserError as error:
            raise UserError(f"the teacher {run.path} {error}") from None
        teacher = opening.load_model(task, run.find_checkpoint()[1], self._dtype)
        names = list(self.config.features.values())
        self._teacher, self._teacher_taps = _tapped(teacher, names, "the teacher")

    def losses(self, batch: Batch, outputs: Any, so_far: dict[str, Loss]) -> dict[str, Loss]:
        assert self._teacher is not None
        config, pixels = self.config, tf.cast(batch["image"], tf.float32)
        # A batch of crops is smaller than the student's input, and is so for the teacher too.
        sides = zip(self._teacher.input_shape[1:3], pixels.shape[1:3], self._size, strict=True)
        size = tuple(round(theirs * batch / ours) for theirs, batch, ours in sides)
        if size != tuple(pixels.shape[1:3]):
            pixels = tf.image.resize(pixels, size, antialias=True)
        taught = resizing.for_size(self._teacher, size)(pixels, training=False)
        taught = tf.nest.map_structure(lambda t: tf.stop_gradient(tf.cast(t, tf.float32)), taught)
        active = tf.cast(self._applies(self._step), tf.float32)
        hardness = active * config.hardness
        added = {name for technique in self.task.techniques for name in technique.loss_names}
        losses = {
            name: loss.times(1 - hardness) for name, loss in so_far.items() if name not in added
        }
        soft = self._divergence(outputs, taught, config.temperature)
        losses["distillation_loss"] = soft.times(hardness * config.temperature**2)
        if config.features:
            distances = [
                _distance(self._taps[ours].value, self._teacher_taps[theirs].value)
                for ours, theirs in config.features.items()
            ]
            losses["feature_loss"] = Loss(tf.add_n(distances)).times(active * config.feature_weight)
        return losses

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        self._step.assign(step)

    def finalize(self, model: tf_keras.Model) -> tf_keras.Model:
        def rule(node: Node, inputs: list[Tensor]) -> Tensor:
            return inputs[0] if isinstance(node.layer, Tap) else node.apply(inputs)

        return flat.Graph(model).rewrite(rule) if self._taps else model


def _tapped(
    model: tf_keras.Model, names: list[str], whose: str
) -> tuple[tf_keras.Model, dict[str, Tap]]:
    graph = flat.Graph(model)
    single = [layer.name for layer, nodes in graph.calls().items() if len(nodes) == 1]
    for name in names:
        if name not in single:
            raise UserError(
                f"distillation.features: {whose} has no one output {name}. {suggest(name, single)}"
            )
    taps = {name: Tap(name=f"{name}/tap") for name in names}
    # A tap waits for the end of a convolution's chain, so that folding and rounding see it whole.
    ends = {
        quantizers.chain_end(node): taps[node.name] for node in graph.nodes if node.name in taps
    }
    if len(ends) < len(taps):
        raise UserError(f"distillation.features names one block of {whose} twice. Remove one.")

    def rule(node: Node, inputs: list[Tensor]) -> Tensor:
        return ends[node](node.apply(inputs)) if node in ends else node.apply(inputs)

    return (graph.rewrite(rule) if taps else model), taps


def _distance(ours: tf.Tensor, theirs: tf.Tensor) -> tf.Tensor:
    """Each example's squared distance between features of unit length.

    Where the widths differ, maps of where the features are strong stand in for them (Zagoruyko and
    Komodakis, 2017), so that no adapter has to be trained.
    """
    pair = [tf.cast(ours, tf.float32), tf.stop_gradient(tf.cast(theirs, tf.float32))]
    if ours.shape.rank == theirs.shape.rank == 4:
        if ours.shape[-1] != theirs.shape[-1]:
            pair = [tf.reduce_mean(tf.square(each), -1, keepdims=True) for each in pair]
        pair[1] = tf.image.resize(pair[1], ours.shape[1:3])
    elif ours.shape[1:] != theirs.shape[1:]:
        raise UserError(
            f"distillation.features pairs outputs of {ours.shape[1:]} and {theirs.shape[1:]}. "
            "Pair two feature maps, or two vectors of one length."
        )
    units = [tf.math.l2_normalize(tf.reshape(each, [tf.shape(each)[0], -1]), 1) for each in pair]
    return tf.reduce_sum(tf.square(units[0] - units[1]), 1)
