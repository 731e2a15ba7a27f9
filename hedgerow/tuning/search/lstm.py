"""An LSTM controller trained by REINFORCE (Zoph and Le, 2017)."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
import tf_keras
from optuna.distributions import BaseDistribution

from hedgerow.tuning.search.replaying import ReplayingSampler, count, standing

_UNITS, _BINS = 32, 8
_LEARNING_RATE, _ENTROPY_BONUS = 0.02, 0.02
_BASELINE_TRIALS = 20


class LSTMSampler(ReplayingSampler):
    """Picks one value after another, each knowing those before. A long range is cut into bins."""

    def __init__(self, space: Mapping[str, BaseDistribution], seed: int) -> None:
        super().__init__(space, seed)
        self._sizes = np.array(
            [
                count(kind) if hasattr(kind, "choices") else min(count(kind) or _BINS, _BINS)
                for kind in self.space.values()
            ]
        )
        self._firsts = np.cumsum([0, *self._sizes[:-1]])
        tokens, seeded = int(self._sizes.sum()), tf_keras.initializers
        self._network = tf_keras.Sequential(
            [
                tf_keras.Input([len(self._sizes)], dtype=tf.int32),
                tf_keras.layers.Embedding(tokens + 1, _UNITS, seeded.RandomNormal(0, 0.3, seed)),
                tf_keras.layers.LSTM(
                    _UNITS,
                    kernel_initializer=seeded.GlorotUniform(seed + 1),
                    recurrent_initializer=seeded.Orthogonal(seed=seed + 2),
                    return_sequences=True,
                    unroll=True,
                ),
                tf_keras.layers.Dense(tokens, kernel_initializer="zeros"),
            ]
        )
        owners = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self._others = np.where(owners == np.arange(len(self._sizes))[:, None], 0, -1e9).astype("f")
        self._optimizer = tf_keras.optimizers.legacy.Adam(_LEARNING_RATE)
        self._rewards: list[float] = []

    def learn(self, places: np.ndarray, reward: float) -> None:
        tokens = self._firsts + np.minimum((places * self._sizes).astype(int), self._sizes - 1)
        # The baseline is the recent rewards, against which this one is ranked.
        advantage = standing(reward, self._rewards[-_BASELINE_TRIALS:])
        self._rewards.append(reward)
        self._reinforce(tf.constant(tokens), tf.constant(advantage))

    def propose(self, random: np.random.Generator) -> np.ndarray:
        tokens = self._firsts.copy()
        for position in range(len(tokens)):
            logs = self._log_chances(tf.constant(tokens))[position].numpy()
            tokens[position] = np.argmax(logs + random.gumbel(size=len(logs)))
        return (tokens - self._firsts + random.random(len(tokens))) / self._sizes

    @tf.function(autograph=False)
    def _log_chances(self, tokens: tf.Tensor) -> tf.Tensor:
        """Each token's log-probability at each position, given the tokens before it."""
        earlier = tf.concat([[0], tf.cast(tokens[:-1], tf.int32) + 1], 0)
        return tf.nn.log_softmax(self._network(earlier[None])[0] + self._others)

    @tf.function(autograph=False)
    def _reinforce(self, tokens: tf.Tensor, advantage: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            logs = self._log_chances(tokens)
            entropy = -tf.reduce_sum(tf.exp(logs) * logs)
            taken = tf.reduce_sum(tf.gather(logs, tokens, batch_dims=1))
            loss = -advantage * taken - _ENTROPY_BONUS * entropy
        self._optimizer.minimize(loss, self._network.trainable_variables, tape=tape)
