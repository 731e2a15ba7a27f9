"""The acceptance rule, on simulated models whose true drop is known."""

import functools

import numpy as np
import pytest
from scipy import special, stats

from hedgerow.evaluation import drops
from hedgerow.tasks.segmentation.scorer import SegmentationScorer

BUDGET = 1.0
POPULATION = 60_000
SHAPE = POPULATION, 5


class World:
    """Images of five classes, on which the parent is right about nine times in ten."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.noise = functools.cache(lambda seed: np.random.default_rng(seed).normal(size=SHAPE))
        self.labels = random.integers(5, size=POPULATION)
        # With this much signal in noise of unit variance, these are the true log-odds.
        self.truth = 2.9 * (2.9 * np.eye(5)[self.labels] + self.noise(100))
        self.parent = self.truth + 0.8 * self.noise(101)

    def candidate(self, kind, amount, seed=1):
        if kind == "noisy":  # As rounding and pruning are.
            return self.parent + amount * self.noise(seed)
        if kind == "retrained":  # It has faults of its own, and not its parent's.
            return self.truth + amount * self.noise(seed)
        if kind == "biased":
            return self.parent + amount * np.eye(5)[seed % 5]
        assert kind == "blind"  # It is sure, and wrong, on a few images.
        is_hit = self.noise(seed)[:, :1] < stats.norm.ppf(amount / 100)
        return np.where(is_hit, np.roll(self.parent, 1, 1), self.parent)

    def true_drop(self, logits):
        right = (np.mean(each.argmax(1) == self.labels) for each in (self.parent, logits))
        return 100 * (next(right) - next(right))

    def dropping(self, kind, points, seed=1):
        low, high = 0.8 * (kind == "retrained"), 8
        for _ in range(12):
            middle = (low + high) / 2
            low, high = (
                (middle, high)
                if self.true_drop(self.candidate(kind, middle, seed)) < points
                else (low, middle)
            )
        return self.candidate(kind, high, seed)

    def passes(self, logits, sample, misses, labelled=500, sharpness=0.6):
        """`sharpness` is how far from calibrated both models' probabilities are."""
        pair = (special.softmax(sharpness * each[sample], 1) for each in (self.parent, logits))
        labels = self.labels[sample[:labelled]]
        return drops.of_accuracy(*pair, labels, drops.risk_of(misses)).bound <= BUDGET

    def samples(self, count, size):
        return np.random.default_rng(size).integers(POPULATION, size=(count, size))


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.mark.parametrize(
    ("searches", "images", "sharpness"),
    [(100, 500, 0.6), (30, 3000, 2.0)],
)
@pytest.mark.slow
def test_the_budget_holds_among_candidates_just_beyond_it(searches, images, sharpness, world):
    """Any pass is a failure. Beyond 500, the images are unlabelled."""
    kinds = ("blind", "biased", "retrained", "noisy") * 2
    candidates = [world.dropping(kind, 1.1, seed) for seed, kind in enumerate(kinds, 1)]
    assert all(BUDGET < world.true_drop(each) < 1.15 for each in candidates)
    fooled = fooled_by_the_measure = 0
    for sample in world.samples(searches, images):
        fooled += any(
            world.passes(each, sample, misses, sharpness=sharpness)
            for misses, each in enumerate(candidates)
        )
        parent, *others = (
            np.mean(each[sample[:500]].argmax(1) == world.labels[sample[:500]])
            for each in (world.parent, *candidates)
        )
        fooled_by_the_measure += 100 * (parent - max(others)) <= BUDGET
    print(f"{fooled} of {searches} broke the budget; by the measured drop, {fooled_by_the_measure}")
    assert fooled <= 0.1 * searches
    assert fooled_by_the_measure >= 0.7 * searches


@pytest.mark.parametrize(("images", "least"), [(500, 0.95), (120, 0.6)])
def test_rounding_that_changes_one_answer_in_a_hundred_passes(images, least, world):
    int8 = world.candidate("noisy", 0.22)
    assert 0.009 < np.mean(int8.argmax(1) != world.parent.argmax(1)) < 0.012
    passed = np.mean([world.passes(int8, sample, 0) for sample in world.samples(40, images)])
    print(f"on {images} images it passed in {passed:.0%}")
    assert passed >= least


def test_unlabelled_images_show_what_too_few_labels_cannot(world):
    pruned, samples = world.dropping("noisy", 0.3), world.samples(10, 3000)
    alone, helped = (
        sum(world.passes(pruned, sample[:count], 2, labelled=200) for sample in samples)
        for count in (200, 3000)
    )
    print(f"{alone} of 10 passed without them, and {helped} with")
    assert helped >= alone + 3


def test_the_interval_is_clopper_and_pearsons_where_nothing_is_won():
    parent = np.tile([0.9, 0.1], (200, 1))
    candidate = np.concatenate([parent[:4, ::-1], parent[4:]])
    drop = drops.of_accuracy(parent, candidate, np.zeros(200, int), 0.025)
    exact = stats.binomtest(4, 200).proportion_ci().high
    assert (drop.measured, drop.high) == (2, pytest.approx(100 * exact, rel=0.02))


def test_the_jackknifes_error_is_that_of_paired_differences():
    before, after = np.random.default_rng(0).random((2, 20)) < 0.7
    folds = ([np.delete(right, n).mean() for n in range(20)] for right in (before, after))
    expected = 100 * np.std(before.astype(int) - after, ddof=1) / 20**0.5
    assert drops.of_folds(0, *folds, 0.025).high == pytest.approx(2.093 * expected, rel=1e-3)


def _mean_iou(random, count):
    """Each image's counts of pixels, of which a rare class's vary most, and their score."""
    true = random.gamma([4, 2, 0.5], [2000, 1000, 200], (count, 3))
    missed = random.beta(2, 10, (count, 3))

    def counts(harm):
        lost = true * (missed * random.lognormal(harm, 0.3, missed.shape)).clip(0, 1)
        return np.stack([true, true - lost + np.roll(lost, 1, 1) / 10, true - lost], 1)

    scorer = SegmentationScorer(None, "abc", range(3))
    return counts, lambda rows: scorer.result(rows)["mean_iou"]


def _average_precision(random, count):
    """Each image's six guesses, of which half are right, and the AP of them all ranked together."""
    is_right = np.tile([1, 1, 1, 0, 0, 0], (count, 1))
    scores = is_right * random.gamma(3, 0.6, (count, 1)) + random.normal(size=is_right.shape)

    def guesses(harm):
        return np.stack(
            [is_right, scores + (0.1 + 4 * harm) * random.normal(size=scores.shape)], -1
        )

    def score(rows):
        right, ranks = rows.reshape(-1, 2).T
        return np.mean(
            np.arange(1, right.sum() + 1) / (1 + np.flatnonzero(right[np.argsort(-ranks)]))
        )

    return guesses, score


@pytest.mark.parametrize(
    "metric", [_mean_iou, pytest.param(_average_precision, marks=pytest.mark.slow)]
)
def test_the_budget_holds_for_metrics_that_are_no_mean_over_images(metric):
    """The budget is set just below what eight candidates truly drop, and 100 images judge them."""
    random = np.random.default_rng(0)
    rows_at, score = metric(random, 20_000)
    parent, harmless, *candidates = (rows_at(harm) for harm in (0, 0, *[0.08] * 8))
    budget = 100 * min(score(parent) - score(each) for each in candidates) - 1e-6

    def judged(candidate, sample, misses):
        pair = parent[sample], candidate[sample]
        folds = (
            [score(np.delete(rows, range(n, n + 5), 0)) for n in range(0, 100, 5)] for rows in pair
        )
        return drops.of_folds(score(pair[0]) - score(pair[1]), *folds, drops.risk_of(misses))

    samples = random.integers(20_000, size=(60, 100))
    found = [[judged(each, s, n) for n, each in enumerate(candidates)] for s in samples]
    fooled = np.mean([any(drop.bound <= budget for drop in search) for search in found])
    accepted = np.mean([judged(harmless, sample, 0).bound <= budget for sample in samples])
    print(f"{fooled:.0%} broke a budget of {budget:.2f}; a harmless one passed in {accepted:.0%}")
    assert fooled <= 0.1 and accepted > 0.3
    assert np.mean([min(drop.measured for drop in search) <= budget for search in found]) > 0.8


def test_harmless_candidates_in_between_add_nothing_to_the_risk():
    """A candidate at the very edge of the budget passes with just the chance that it is given."""
    random = np.random.default_rng(0)
    is_harmless = random.random((20_000, 60)) < 0.5
    misses = np.cumsum(~is_harmless, 1) - ~is_harmless
    fooled = (~is_harmless & (random.random(misses.shape) < drops.risk_of(misses))).any(1)
    assert 0.8 * drops.RISK < fooled.mean() <= drops.RISK


def test_the_images_needed_follow_from_the_square_of_the_margin():
    assert drops.images_needed(0.5, 2.0, 1.0, 120) == 1100
    assert drops.images_needed(1.2, 2.0, 1.0, 120) is None
