import hypothesis
from hypothesis import strategies as st

from hedgerow.tuning.auto import policy
from hedgerow.tuning.auto.policy import Pace

PACE = Pace(step=0.5, around=60, probe=30, image=0)


def test_a_short_budget_goes_to_one_candidate():
    assert policy.length(PACE, usual=600, seconds=160) == 200
    assert policy.length(PACE, usual=600, seconds=660) == 1200


def test_with_time_for_two_the_first_is_the_starter_itself():
    assert policy.length(PACE, usual=600, seconds=900) == 600


def test_no_run_is_over_four_times_the_usual():
    assert policy.longest(PACE, usual=600, seconds=1e6) == 2400


def test_a_run_ends_early_only_when_it_is_late_and_nearly_done():
    assert policy.ends_early(PACE, done=0.9, seconds=59)
    assert not policy.ends_early(PACE, done=0.9, seconds=61)
    assert not policy.ends_early(PACE, done=0.5, seconds=-100)
    assert not policy.ends_early(PACE, done=1, seconds=-100)


@hypothesis.given(st.floats(0.01, 5), st.floats(0, 300), st.integers(1, 9999), st.floats(1, 1e5))
def test_the_steps_fit_the_time_and_are_no_fewer_than_the_starters(step, around, usual, seconds):
    steps = policy.length(Pace(step, around, around / 2, 0), usual, seconds)
    assert around + steps * step <= seconds + 1e-6
    assert steps >= usual or around + (steps + 1) * step > seconds - 1e-6
