"""Measures how long a runtime takes."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

SECONDS = 1.0
"""How long each call is timed for."""

_QUIET_PERCENTILE = 5
_WARM_UP_RUNS = 3
_LEAST_RUNS = 10


class OperatorTime(NamedTuple):
    name: str
    kind: str
    microseconds: float


@dataclasses.dataclass(frozen=True)
class Latency:
    median_ms: float
    p90_ms: float
    p99_ms: float
    runs: int


def latencies(calls: Sequence[Callable[[], object]], seconds: float | None = None) -> list[Latency]:
    """Times each call by the wall clock, for about `seconds`. Other processes' work counts too."""
    times = _times_ms(calls, seconds or SECONDS, time.perf_counter)
    percentiles = np.percentile(times, [50, 90, 99], axis=1).T.tolist()
    return [Latency(median, p90, p99, len(times[0])) for median, p90, p99 in percentiles]


def quiet_latencies_ms(calls: Sequence[Callable[[], object]], on_one_thread: bool) -> list[float]:
    """Estimates each call's latency on an idle machine, however busy this one is.

    Args:
        calls: What to time.
        on_one_thread: Whether they do all their work on the calling thread. Its CPU time is then
            measured, which leaves out the waits for a core.
    """
    clock = time.thread_time if on_one_thread and _has_fine_cpu_clock() else time.perf_counter
    # Other processes also slow a running thread, through the caches and cores that they share.
    return np.percentile(_times_ms(calls, SECONDS, clock), _QUIET_PERCENTILE, axis=1).tolist()


def _times_ms(
    calls: Sequence[Callable[[], object]], seconds: float, clock: Callable[[], float]
) -> list[list[float]]:
    """Times each call many times. They take turns, so that noise falls on all alike."""
    for _ in range(_WARM_UP_RUNS):
        for call in calls:
            call()
    times: list[list[float]] = [[] for _ in calls]
    deadline = time.perf_counter() + seconds * len(calls)
    while len(times[0]) < _LEAST_RUNS or time.perf_counter() < deadline:
        for call, taken in zip(calls, times, strict=True):
            if len(calls) > 1:
                call()  # Brings its weights back into the cache, as a program of its own has them.
            started = clock()
            call()
            taken.append(1000 * (clock() - started))
    return times


def _has_fine_cpu_clock() -> bool:
    """Windows and some sandboxes count a thread's time in ticks of 10 ms or so."""
    readings = {time.thread_time() for _ in range(100)}
    return len(readings) > 10


def chrome_trace(operators: Sequence[OperatorTime]) -> dict[str, Any]:
    """Lays the operators end to end as a trace, for chrome://tracing or Perfetto."""
    starts = np.cumsum([0.0, *(operator.microseconds for operator in operators)]).tolist()
    events = [
        {
            "name": kind,
            "args": {"node": name},
            "ph": "X",
            "pid": 0,
            "tid": 0,
            "ts": start,
            "dur": time,
        }
        for (name, kind, time), start in zip(operators, starts, strict=False)
    ]
    return {"traceEvents": events}
