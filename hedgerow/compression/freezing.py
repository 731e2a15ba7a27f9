"""Techniques that freeze layers, scale their learning rate, or decay their weights."""

import tensorflow as tf
import tf_keras

from hedgerow.compression import choosing
from hedgerow.configs.compression import Freeze, LearningRateMultiplier, WeightDecay
from hedgerow.core.loss import Batch, Loss, penalty
from hedgerow.core.technique import Copies, Technique, register_technique
from hedgerow.errors import UserError
from hedgerow.graph import flat


@register_technique(Freeze)
class Freezer(Technique):
    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        for layer in choosing.chosen_layers(model, self.config, None):
            layer.trainable = False
        if not model.trainable_weights:
            raise UserError("freeze leaves nothing to train. Choose fewer layers.")
        return model


@register_technique(LearningRateMultiplier)
class RateMultiplier(Technique):
    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        self._applies = self.window()
        self._layers = choosing.chosen_layers(model, self.config, None)
        return model

    def learning_rate_scales(self, step: tf.Tensor) -> list[tuple[tf.Variable, tf.Tensor]]:
        factor = tf.where(self._applies(step), self.config.multiplier, 1.0)
        return [(weight, factor) for layer in self._layers for weight in layer.trainable_weights]


@register_technique(WeightDecay)
class TimedDecay(Technique):
    loss_names = ("decay_loss",)

    def transform(self, model: tf_keras.Model) -> tf_keras.Model:
        self._applies = self.window()
        self._layers = choosing.chosen_layers(model, self.config)
        self._step = self.state["step"] = tf.Variable(0, dtype=tf.int64, trainable=False)
        return model

    def losses(self, batch: Batch, outputs: object, so_far: dict[str, Loss]) -> dict[str, Loss]:
        rate = tf.where(self._applies(self._step), self.config.rate, 0.0)
        halves = tf.add_n([tf.nn.l2_loss(flat.kernel(layer)) for layer in self._layers])
        return penalty(so_far, "decay_loss", rate * halves, batch)

    def after_update(self, step: tf.Tensor, copies: Copies) -> None:
        self._step.assign(step)
