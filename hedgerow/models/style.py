"""The choices that all the layers of a model share."""

import dataclasses
from typing import Any

import tf_keras
from official.modeling import tf_utils

from hedgerow.configs.models import NormActivation


@dataclasses.dataclass(frozen=True)
class Style:
    """Makes a model's norms, activations and weight regularizer, as its config says."""

    norm_activation: NormActivation
    l2_weight_decay: float = 0.0

    @property
    def regularizer(self) -> tf_keras.regularizers.Regularizer | None:
        # Keras adds the whole sum of squares, and the key means half of it.
        return tf_keras.regularizers.L2(self.l2_weight_decay / 2) if self.l2_weight_decay else None

    def norm(self, name: str | None = None, **keys: Any) -> tf_keras.layers.Layer:
        config = self.norm_activation
        return tf_keras.layers.BatchNormalization(
            momentum=config.norm_momentum,
            epsilon=config.norm_epsilon,
            synchronized=config.use_sync_bn,
            name=name,
            **keys,
        )

    def activation(self, name: str | None = None) -> tf_keras.layers.Layer:
        function = tf_utils.get_activation(self.norm_activation.activation)
        return tf_keras.layers.Activation(function, name=name)

    def garden_arguments(self) -> dict[str, Any]:
        """Returns the same choices as keyword arguments for Model Garden's layers."""
        keys = self.norm_activation.as_dict()
        del keys["norm"]
        return keys | {"kernel_regularizer": self.regularizer}
