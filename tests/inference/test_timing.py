import itertools
import time

import pytest

from hedgerow.inference.runtimes import timing


def work(ms, waiting_ms=0):
    """A call that computes for `ms`, and is kept off its core for `waiting_ms`."""

    def call():
        end = time.thread_time() + ms / 1000
        while time.thread_time() < end:
            pass
        time.sleep(waiting_ms / 1000)

    return call


def test_waiting_for_a_core_changes_the_percentiles_and_not_the_quiet_latency():
    calls = [work(1, waiting_ms=5), work(2)]
    assert timing.quiet_latencies_ms(calls, on_one_thread=True) == pytest.approx([1, 2], abs=0.4)
    assert timing.latencies(calls)[0].median_ms > 6


def test_a_slow_spell_does_not_count():
    spell = itertools.chain([work(5)] * 10, itertools.repeat(work(1)))
    (found,) = timing.quiet_latencies_ms([lambda: next(spell)()], on_one_thread=True)
    assert found == pytest.approx(1, abs=0.4)


def test_work_on_other_threads_counts():
    assert timing.quiet_latencies_ms([work(0, waiting_ms=2)], on_one_thread=False)[0] > 2


def test_a_cpu_clock_that_only_ticks_is_not_used(monkeypatch):
    fine = time.thread_time
    monkeypatch.setattr(time, "thread_time", lambda: round(fine(), 2))
    assert timing.quiet_latencies_ms([lambda: time.sleep(0.002)], on_one_thread=True)[0] > 2
