"""DDPG (Lillicrap et al., 2016) over ranges, one value at a time as in AMC (He et al., 2018)."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
import tf_keras
from optuna.distributions import BaseDistribution
from scipy import stats

from hedgerow.tuning.search.replaying import ReplayingSampler

_UNITS, _BATCH, _UPDATES = 64, 64, 20
_WARM_UP_TRIALS = 10
_NOISE, _NOISE_DECAY, _LEAST_NOISE = 0.3, 0.97, 0.05
_TARGET_PULL = 0.05
# An episode's reward comes at its end. Giving each step a share of it speeds up a short search.
_BOOTSTRAP = 0.5


class DDPGSampler(ReplayingSampler):
    """Picks one value after another. Its state is which comes next, and those already chosen."""

    def __init__(self, space: Mapping[str, BaseDistribution], seed: int) -> None:
        super().__init__(space, seed)
        width = 2 * len(self.space)
        self._actor, self._target_actor = (_network(width, "sigmoid", seed) for _ in range(2))
        self._critic, self._target_critic = (
            _network(width + len(self.space), None, seed + 9) for _ in range(2)
        )
        self._optimizers = (
            tf_keras.optimizers.legacy.Adam(1e-3),
            tf_keras.optimizers.legacy.Adam(3e-3),
        )
        self._episodes: list[np.ndarray] = []
        self._rewards: list[float] = []

    def learn(self, places: np.ndarray, reward: float) -> None:
        self._episodes.append(places)
        self._rewards.append(reward)
        if len(self._episodes) < _WARM_UP_TRIALS:
            return
        random = np.random.default_rng([self.seed, len(self._episodes), 0])
        # Ranks, since rejected candidates lie far below the rest.
        ranks = (2 * stats.rankdata(self._rewards) / len(self._rewards) - 1).astype(np.float32)
        episodes = np.array(self._episodes)
        for _ in range(_UPDATES):
            rows, positions = (random.integers(n, size=_BATCH) for n in episodes.shape)
            self._update(episodes[rows], positions, ranks[rows])

    def propose(self, random: np.random.Generator) -> np.ndarray:
        places = random.random(len(self.space)).astype(np.float32)
        if (seen := len(self._episodes) - _WARM_UP_TRIALS) >= 0:
            deviation = max(_NOISE * _NOISE_DECAY**seen, _LEAST_NOISE)
            for position in range(len(places)):
                mean = float(self._act(places[None], np.array([position]))[0, 0])
                ends = -mean / deviation, (1 - mean) / deviation
                places[position] = stats.truncnorm.rvs(*ends, mean, deviation, random_state=random)
        return places

    def _state(self, episodes: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        chosen = tf.sequence_mask(positions, len(self.space), tf.float32) * (2 * episodes - 1)
        return tf.concat([tf.one_hot(positions, len(self.space)), chosen], 1)

    def _worth(self, critic: tf_keras.Model, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        placed = states[:, : len(self.space)] * (2 * actions - 1)
        return critic(tf.concat([states, placed], 1))[:, 0]

    @tf.function(autograph=False)
    def _act(self, episodes: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        return self._actor(self._state(episodes, positions))

    @tf.function(autograph=False)
    def _update(self, episodes: tf.Tensor, positions: tf.Tensor, rewards: tf.Tensor) -> None:
        states, following = (self._state(episodes, each) for each in (positions, positions + 1))
        ahead = self._worth(self._target_critic, following, self._target_actor(following))
        is_last = positions == len(self.space) - 1
        wanted = tf.where(is_last, rewards, rewards + _BOOTSTRAP * (ahead - rewards))
        actions = tf.gather(episodes, positions, batch_dims=1)[:, None]
        self._optimizers[1].minimize(
            lambda: tf.reduce_mean(tf.square(self._worth(self._critic, states, actions) - wanted)),
            self._critic.trainable_variables,
        )
        self._optimizers[0].minimize(
            lambda: -tf.reduce_mean(self._worth(self._critic, states, self._actor(states))),
            self._actor.trainable_variables,
        )
        for live, target in (
            (self._actor, self._target_actor),
            (self._critic, self._target_critic),
        ):
            for weight, slow in zip(live.weights, target.weights, strict=True):
                slow.assign_add(_TARGET_PULL * (weight - slow))


def _network(inputs: int, activation: str | None, seed: int) -> tf_keras.Model:
    def dense(units: int, function: str | None, number: int, scale: float) -> tf_keras.layers.Layer:
        first = tf_keras.initializers.VarianceScaling(scale, seed=seed + number)
        return tf_keras.layers.Dense(units, function, kernel_initializer=first)

    hidden = [dense(_UNITS, "relu", number, 2.0) for number in (1, 2)]
    return tf_keras.Sequential([tf_keras.Input([inputs]), *hidden, dense(1, activation, 3, 0.01)])
