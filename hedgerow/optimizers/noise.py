"""DP-SGD's noise, as a gradient transformer."""

from typing import Any

import numpy as np
import tensorflow as tf

from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.errors import UserError
from hedgerow.optimizers.secret_seeds import SecretSeeds

Pairs = list[tuple[tf.Tensor, tf.Variable]]


class GaussianNoise:
    """Adds noise once to the clipped gradients' sum over all replicas, and divides by the batch."""

    def __init__(self, config: DifferentialPrivacy) -> None:
        config.validate()
        self.config = config
        self._secret = SecretSeeds(config.test_key)
        self._settings: tuple[float, int, tf.Variable] | None = None

    def settle(self, multiplier: float, expected_batch: int, steps: tf.Variable) -> None:
        """Takes from the private step what depends on the data. `steps` counts the draws."""
        self._settings = multiplier, expected_batch, steps

    def __call__(self, pairs: Pairs) -> Pairs:
        if self._settings is None:
            raise UserError(
                "this optimizer adds noise, but no gradient was clipped for it, so nothing would "
                "be private. Train through a task that has differential_privacy_config."
            )
        multiplier, expected_batch, steps = self._settings
        sizes = [variable.shape.num_elements() for _, variable in pairs]

        def draw(seed: np.ndarray) -> np.ndarray:
            # NumPy's, since TensorFlow's normal numbers end at 5.7 deviations.
            return np.random.default_rng(seed).standard_normal(sum(sizes)).astype(np.float32)

        draws = tf.split(tf.numpy_function(draw, [self._seed(steps)], tf.float32), sizes)
        deviation = multiplier * self.config.clipping_norm
        return [
            ((total + deviation * tf.reshape(noise, variable.shape)) / expected_batch, variable)
            for (total, variable), noise in zip(pairs, draws, strict=True)
        ]

    def _seed(self, steps: tf.Variable) -> tf.Tensor:
        """The first replica's, since every replica must make the same update."""
        own = tf.numpy_function(
            lambda step: self._secret.seed("noise", int(step)).astype(np.int64), [steps], tf.int64
        )
        replica = tf.distribute.get_replica_context()
        is_first = tf.cast(replica.replica_id_in_sync_group == 0, tf.int64)
        return replica.all_reduce("sum", tf.ensure_shape(own, [8]) * is_first)


def of(optimizer: Any) -> GaussianNoise | None:
    """The optimizer's noise, if that is the first thing that its summed gradients meet."""
    first = next(iter(getattr(optimizer, "gradient_transformers", None) or ()), None)
    return first if isinstance(first, GaussianNoise) else None
