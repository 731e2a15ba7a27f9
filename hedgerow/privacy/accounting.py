"""How much privacy some steps of DP-SGD spend, by dp-accounting's privacy loss distributions."""

import collections
import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from hedgerow.configs.privacy import LEAST_NOISE
from hedgerow.errors import UserError

_MOST_NOISE = 10_000.0
_NOISE_PRECISION = 1e-3


class Stretch(NamedTuple):
    """Consecutive steps of DP-SGD with the same sampling rate and noise."""

    sampling_rate: float
    noise_multiplier: float
    steps: int


def epsilon(stretches: Iterable[Stretch], delta: float) -> float:
    """Returns an upper bound on ε after all `stretches`, for adding or removing one example."""
    steps: collections.Counter[tuple[float, float]] = collections.Counter()
    for stretch in stretches:
        steps[stretch.sampling_rate, stretch.noise_multiplier] += stretch.steps
    losses = [_one_step(*kind).self_compose(count) for kind, count in sorted((+steps).items())]
    if not losses:
        return 0.0
    return float(functools.reduce(lambda a, b: a.compose(b), losses).get_epsilon_for_delta(delta))


def solve_noise(
    spent: list[Stretch], planned: list[tuple[float, int]], target: float, delta: float
) -> float:
    """Finds the least noise multiplier that keeps ε within `target` after the `planned` steps.

    Each entry of `planned` is a sampling rate and a number of steps.
    """

    def suffices(noise: float) -> bool:
        more = [Stretch(rate, noise, steps) for rate, steps in planned]
        return epsilon([*spent, *more], delta) <= target

    enough = 2.0
    while not suffices(enough):
        if (enough := 2 * enough) > _MOST_NOISE:
            raise UserError(
                f"no noise keeps this run within target_epsilon {target:g}: the runs that it "
                f"learns from have spent {epsilon(spent, delta):.3g}. Raise target_epsilon."
            )
    # From above, since the accountant is slowest where the noise is least.
    while suffices(short := max(enough / 1.5, LEAST_NOISE)):
        if (enough := short) == LEAST_NOISE:
            return enough
    while enough / short > 1 + _NOISE_PRECISION:
        middle = math.sqrt(short * enough)
        short, enough = (short, middle) if suffices(middle) else (middle, enough)
    return enough


@functools.lru_cache(maxsize=8)
def _one_step(sampling_rate: float, noise_multiplier: float) -> Any:
    """Builds one step's privacy loss distribution, which takes most of the accounting's time."""
    from dp_accounting.pld import privacy_loss_distribution

    return privacy_loss_distribution.from_gaussian_mechanism(
        noise_multiplier, sampling_prob=sampling_rate
    )
