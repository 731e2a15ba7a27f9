"""Times several programs in turn, so that a busy minute costs all of them alike.

A contender prints, after each piece of work, how many images it has done so far. All but one are
frozen at any time, their input threads included.
"""

import contextlib
import dataclasses
import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

_ROUNDS = 5


@dataclasses.dataclass(frozen=True)
class Contender:
    python: str
    module: str
    arguments: dict[str, Any]
    environment: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Result:
    images_per_second: float
    seconds_to_first: float
    peak_megabytes: int


def race(contenders: dict[str, Contender], turn_seconds: float) -> dict[str, Result]:
    """Each has a turn to warm up, and its speed is the median of the turns after that."""
    with contextlib.ExitStack() as stack:
        runners = {name: _Runner(each, stack) for name, each in contenders.items()}
        turns = [
            {name: runner.take_turn(turn_seconds) for name, runner in runners.items()}
            for _ in range(1 + _ROUNDS)
        ]
        return {
            name: Result(
                statistics.median(turn[name] for turn in turns[1:]),
                runner.seconds_to_first,
                runner.peak_megabytes(),
            )
            for name, runner in runners.items()
        }


class _Runner:
    def __init__(self, contender: Contender, stack: contextlib.ExitStack) -> None:
        self._log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        # Importing hedgerow sets some of these, and a peer must not inherit them.
        plain = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
        module, started = f"{__package__}.{contender.module}", time.perf_counter()
        self._process = subprocess.Popen(
            [contender.python, "-u", "-m", module, json.dumps(contender.arguments)],
            env=plain | contender.environment | {"TMPDIR": scratch},
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )
        stack.enter_context(self._process)
        stack.callback(self._signal, signal.SIGKILL)
        self._next_count()
        self.seconds_to_first = time.perf_counter() - started
        self._signal(signal.SIGSTOP)

    def take_turn(self, seconds: float) -> float:
        """Images a second, from the end of the piece that the last freeze cut short."""
        self._signal(signal.SIGCONT)
        first, started = self._next_count(), time.perf_counter()
        while True:
            count, spent = self._next_count(), time.perf_counter() - started
            if spent >= seconds:
                self._signal(signal.SIGSTOP)
                return (count - first) / spent

    def peak_megabytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _next_count(self) -> int:
        for line in self._process.stdout:
            if line.strip().isdigit():
                return int(line)
        self._log.seek(0)
        raise RuntimeError(f"{self._process.args} ended:\n{self._log.read()[-4000:]}")
