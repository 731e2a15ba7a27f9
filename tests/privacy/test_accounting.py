import dp_accounting
import pytest
from scipy import stats

from hedgerow import UserError
from hedgerow.privacy.accounting import Stretch, epsilon, solve_noise


def test_the_published_settings():
    found = epsilon([Stretch(2048 / 60_000, 2.15, round(40 * 60_000 / 2048))], 1e-5)
    assert found == pytest.approx(2.39, abs=0.005)


def test_full_batches_follow_the_gaussian_mechanisms_formula():
    # Balle and Wang (2018). Sixteen steps at a deviation of 8 are one at 2.
    found = epsilon([Stretch(1.0, 8.0, 16)], 1e-5)
    low, high = stats.norm.cdf([-1 / 4 - 2 * found, 1 / 4 - 2 * found])
    assert 0.99e-5 < high - low * 2.718281828**found <= 1e-5


def test_unlike_stretches_compose_as_the_accountant_does():
    stretches = [Stretch(0.01, 2.0, 30), Stretch(0.02, 3.0, 50), Stretch(0.01, 2.0, 70)]
    accountant = dp_accounting.pld.PLDAccountant()
    for rate, noise, steps in stretches:
        step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(noise))
        accountant.compose(step, steps)
    assert epsilon(stretches, 1e-6) == pytest.approx(accountant.get_epsilon(1e-6), rel=1e-6)


def test_solved_noise_just_meets_the_target():
    spent = [Stretch(0.01, 3.0, 100)]
    noise = solve_noise(spent, [(0.02, 200)], 0.3, 1e-5)
    assert 0.299 < epsilon([*spent, Stretch(0.02, noise, 200)], 1e-5) <= 0.3
    with pytest.raises(UserError, match="have spent"):
        solve_noise(spent, [(0.02, 200)], 0.01, 1e-5)
