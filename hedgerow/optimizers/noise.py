"""DP-SGD's Gaussian noise as a gradient transformer, and the secret seeds that it is drawn from."""

import hashlib
import secrets
from typing import Any

import numpy as np
import tensorflow as tf

from hedgerow.configs.privacy import DifferentialPrivacy
from hedgerow.errors import UserError

GradientsAndVariables = list[tuple[tf.Tensor, tf.Variable]]


class SecretSeeds:
    """Derives seeds that nobody can repeat from 256 random bits, which are never stored.

    With a `test_key` the draws repeat, and protect nothing.
    """

    def __init__(self, test_key: int | None = None) -> None:
        self._key = secrets.token_bytes(32) if test_key is None else b"%d" % test_key

    def seed(self, *purpose: str | int) -> np.ndarray:
        """Returns eight 32-bit words, which reveal nothing of those for another `purpose`."""
        digest = hashlib.blake2b(repr(purpose).encode(), key=self._key, digest_size=32).digest()
        return np.frombuffer(digest, np.uint32)

    def generator(self, *purpose: str | int) -> np.random.Generator:
        return np.random.default_rng(self.seed(*purpose))


class GaussianNoise:
    """Adds noise once to the clipped gradients' sum over all replicas, and divides by the batch."""

    def __init__(self, config: DifferentialPrivacy) -> None:
        config.validate()
        self.config = config
        self._secret = SecretSeeds(config.test_key)
        self._settings: tuple[float, int, tf.Variable] | None = None

    def configure(self, multiplier: float, expected_batch: int, steps: tf.Variable) -> None:
        """Sets what depends on the data. `steps` is the variable that counts private steps."""
        self._settings = multiplier, expected_batch, steps

    def __call__(self, pairs: GradientsAndVariables) -> GradientsAndVariables:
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
        """Returns the first replica's seed, since every replica must make the same update."""
        own = tf.numpy_function(
            lambda step: self._secret.seed("noise", int(step)).astype(np.int64), [steps], tf.int64
        )
        replica = tf.distribute.get_replica_context()
        is_first = tf.cast(replica.replica_id_in_sync_group == 0, tf.int64)
        return replica.all_reduce("sum", tf.ensure_shape(own, [8]) * is_first)


def of(optimizer: Any) -> GaussianNoise | None:
    """Returns the optimizer's noise, if that is its first gradient transformer."""
    first = next(iter(getattr(optimizer, "gradient_transformers", None) or ()), None)
    return first if isinstance(first, GaussianNoise) else None
