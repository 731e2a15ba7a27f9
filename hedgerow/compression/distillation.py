"""Knowledge distillation."""

import functools
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras

from hedgerow.compression import choosing, taps, teachers
from hedgerow.configs.compression import Distillation
from hedgerow.core.loss import Loss
from hedgerow.core.task import Batch
from hedgerow.core.technique import Copies, Technique, register_technique
from hedgerow.distributed import runtime
from hedgerow.errors import UserError


@register_technique(Distillation)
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
        self._dtype = tf_keras.mixed_precision.global_policy().compute_dtype
        model, self._taps = taps.added(model, list(self.config.features), "the student")
        return model

    @functools.cached_property
    def _teacher(self) -> teachers.Teacher:
        return teachers.find(self.config.teacher, self.task)

    def sources(self) -> list[Path]:
        return self._teacher.checkpoints()

    def before_training(self) -> None:
        with runtime.precision(self._dtype):
            self._teacher.open()
        if self.config.features:
            self._teacher_taps = self._teacher.watch(list(self.config.features.values()))

    def losses(self, batch: Batch, outputs: Any, so_far: dict[str, Loss]) -> dict[str, Loss]:
        config = self.config
        taught = self._teacher.predict(tf.cast(batch["image"], tf.float32))
        taught = tf.nest.map_structure(lambda t: tf.stop_gradient(tf.cast(t, tf.float32)), taught)
        active = tf.cast(self._applies(self._step), tf.float32)
        hardness = active * config.hardness
        added = {name for technique in self.task.techniques for name in technique.loss_names}
        losses = {
            name: loss.times(1 - hardness) for name, loss in so_far.items() if name not in added
        }
        soft = self._teacher.divergence(outputs, taught, config.temperature)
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
        return taps.removed(model) if self._taps else model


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
