"""Keeps the time of a command with a budget, across restarts."""

import dataclasses
import math
import time


@dataclasses.dataclass
class Clock:
    """Counts seconds against a budget, in laps of one candidate each."""

    minutes: float = math.inf
    lap_start: float = dataclasses.field(default_factory=time.monotonic)
    """The monotonic time at which the current lap began."""
    earlier_laps: float = 0.0
    """Their seconds, also those of earlier processes."""

    @property
    def lap_seconds(self) -> float:
        return time.monotonic() - self.lap_start

    @property
    def seconds_spent(self) -> float:
        return self.earlier_laps + self.lap_seconds

    @property
    def seconds_left(self) -> float:
        return 60 * self.minutes - self.seconds_spent

    @property
    def deadline(self) -> float:
        """The monotonic time at which the budget ends."""
        return time.monotonic() + self.seconds_left

    def end_lap(self) -> float:
        """Starts the next lap, and returns the seconds of the one that ended."""
        seconds = self.lap_seconds
        self.lap_start += seconds
        self.earlier_laps += seconds
        return round(seconds, 1)
