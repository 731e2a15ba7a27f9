"""The base of the learning samplers, which hold nothing that the study cannot teach again."""

import abc
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

# MnasNet's trade (Tan et al., 2019): twice the cost must buy 5% more of the metric.
_COST_POWER = -0.07


class ReplayingSampler(optuna.samplers.BaseSampler):
    """A sampler that first learns from all trials that have ended, whichever worker ran them."""

    def __init__(self, space: Mapping[str, BaseDistribution], seed: int) -> None:
        self.space, self.seed = dict(space), seed
        self._learned: set[int] = set()

    @abc.abstractmethod
    def learn(self, places: np.ndarray, reward: float) -> None:
        """Learns from one trial. `places` says where each value lay in its range, from 0 to 1."""

    @abc.abstractmethod
    def propose(self, random: np.random.Generator) -> np.ndarray:
        """Proposes a place in its range, from 0 to 1, for each value."""

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self.space

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        for ended in study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED)):
            if ended.number not in self._learned and ended.params.keys() == self.space.keys():
                self._learned.add(ended.number)
                places = [_place(kind, ended.params[name]) for name, kind in self.space.items()]
                self.learn(np.array(places, np.float32), _reward(ended))
        proposed = self.propose(np.random.default_rng([self.seed, trial.number])).tolist()
        return {
            name: _value(kind, p)
            for (name, kind), p in zip(self.space.items(), proposed, strict=True)
        }

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return _value(param_distribution, np.random.default_rng([self.seed, trial.number]).random())


def count(kind: Any) -> int | None:
    """How many values the distribution has, if they can be counted."""
    if isinstance(kind, CategoricalDistribution):
        return len(kind.choices)
    return round((kind.high - kind.low) / kind.step) + 1 if kind.step and not kind.log else None


def standing(reward: float, earlier: list[float]) -> float:
    """Ranks `reward` among the `earlier` ones, from -1 to 1. Rejected ones would skew a mean."""
    return float(np.sign(reward - np.array(earlier)).mean()) if earlier else 0.0


def _reward(trial: FrozenTrial) -> float:
    """A trial's best metric, discounted by the search's second objective, such as latency."""
    known = trial.user_attrs
    metric, *cost = trial.values or [max(known.get("curve", [0.0])), *known.get("cost", [])]
    return metric * cost[0] ** _COST_POWER if cost and metric > 0 else metric


def _place(kind: Any, value: Any) -> float:
    if isinstance(kind, CategoricalDistribution):
        return (kind.choices.index(value) + 0.5) / len(kind.choices)
    if values := count(kind):
        return ((value - kind.low) / kind.step + 0.5) / values
    scale = math.log if kind.log else float
    return (scale(value) - scale(kind.low)) / (scale(kind.high) - scale(kind.low))


def _value(kind: Any, place: float) -> Any:
    if values := count(kind):
        index = min(int(place * values), values - 1)
        if isinstance(kind, CategoricalDistribution):
            return kind.choices[index]
        return min(kind.low + index * kind.step, kind.high)
    value = (
        kind.low * (kind.high / kind.low) ** place
        if kind.log
        else kind.low + place * (kind.high - kind.low)
    )
    return min(max(round(value) if kind.step else value, kind.low), kind.high)
