import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from hedgerow.tuning.search.ddpg import DDPGSampler
from hedgerow.tuning.search.lstm import LSTMSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)
RANGES = {
    **{name: FloatDistribution(0, 1) for name in "abc"},
    "rate": FloatDistribution(1e-4, 1, log=True),
    "depth": IntDistribution(1, 7),
}
MIXED = {**RANGES, "kind": CategoricalDistribution(["x", "y", "z"])}


def _score(values):
    places = [*(values[name] for name in "abc"), -np.log10(values["rate"]) / 4, values["depth"] / 7]
    misses = np.subtract(places, [0.8, 0.2, 0.7, 0.25, 2 / 7])
    return 2 - np.square(misses).sum() - 0.2 * (values.get("kind", "y") != "y")


def _searched(sampler, space, trials, study=None):
    study = study or optuna.create_study(direction="maximize")
    study.sampler = sampler
    for _ in range(trials):
        trial = study.ask(space)
        study.tell(trial, _score(trial.params))
    return study


@pytest.mark.parametrize(("kind", "space"), [(LSTMSampler, MIXED), (DDPGSampler, RANGES)])
def test_it_beats_random_search_with_equal_trials(kind, space):
    ours, random = (
        np.array([_searched(make(seed), space, 80).best_value for seed in range(4)])
        for make in (lambda seed: kind(space, seed), optuna.samplers.RandomSampler)
    )
    assert (2 - ours).mean() < 0.6 * (2 - random).mean(), (ours, random)


@pytest.mark.parametrize("kind", [LSTMSampler, DDPGSampler])
def test_a_new_process_goes_on_as_the_old_one_would(kind):
    unbroken = _searched(kind(RANGES, 0), RANGES, 14)
    resumed = _searched(kind(RANGES, 0), RANGES, 2, _searched(kind(RANGES, 0), RANGES, 12))
    assert resumed.trials[-1].params == pytest.approx(unbroken.trials[-1].params)


def test_a_trial_that_was_stopped_early_pays_for_its_cost_too():
    study, rewards = optuna.create_study(directions=["maximize", "minimize"]), []
    study.tell(study.ask(RANGES), [0.9, 2e6])
    stopped = study.ask(RANGES)
    stopped.set_user_attr("curve", [0.6])
    stopped.set_user_attr("cost", [2e6])
    study.tell(stopped, state=optuna.trial.TrialState.PRUNED)
    study.sampler = LSTMSampler(RANGES, 0)
    study.sampler.learn = lambda _, reward: rewards.append(reward)
    study.ask(RANGES)
    assert rewards[1] / rewards[0] == pytest.approx(0.6 / 0.9)
