"""Measures how long a runtime takes."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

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


def latencies(calls: Sequence[Callable[[], object]], seconds: float = 1.0) -> list[Latency]:
    """Times each call for about `seconds`. They take turns, so that noise falls on all alike."""
    for _ in range(_WARM_UP_RUNS):
        for call in calls:
            call()
    times: list[list[float]] = [[] for _ in calls]
    deadline = time.perf_counter() + seconds * len(calls)
    while len(times[0]) < _LEAST_RUNS or time.perf_counter() < deadline:
        for call, taken in zip(calls, times, strict=True):
            if len(calls) > 1:
                call()  # Brings its weights back into the cache, as a program of its own has them.
            started = time.perf_counter()
            call()
            taken.append(1000 * (time.perf_counter() - started))
    percentiles = np.percentile(times, [50, 90, 99], axis=1).T.tolist()
    return [Latency(median, p90, p99, len(times[0])) for median, p90, p99 in percentiles]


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
