"""The candidates that `auto` has timed or trained."""

import dataclasses
import json
import time
from pathlib import Path

from hedgerow import versions
from hedgerow.configs import overrides
from hedgerow.tuning import journal
from hedgerow.tuning.auto.starter import Design, Starter
from hedgerow.tuning.journal import Row


def design_of(row: Row) -> Design:
    return Design(**row["design"])


class Journal(journal.Journal):
    """Every row has a `design`, and a `latency_ms` and `bytes` unless it has an `error`.

    One that was trained also has its `run`, `teacher`, `steps`, `precision` and `score`.
    """

    def __init__(self, folder: Path, starter: Starter, started: float) -> None:
        self.starter, self.options = starter, starter.options
        request = dataclasses.asdict(self.options) | {
            # By its name, since it may have been moved.
            "start_from": self.options.start_from and Path(self.options.start_from).resolve().name,
            "task": starter.task_name,
            "unlabelled": starter.counts.get("unlabelled"),
            "params_override": json.dumps(overrides.keys_in(self.options.params_override)),
        }
        # The stored split knows the data, wherever it lies.
        del request["budget_minutes"], request["data"]
        super().__init__(folder / "auto.json", versions.AUTO, request, started)

    @property
    def seconds_left(self) -> float:
        return 60 * self.options.budget_minutes - self.seconds

    @property
    def deadline(self) -> float:
        """As a monotonic time."""
        return time.monotonic() + self.seconds_left

    def export_of(self, row: Row) -> Path:
        return self.folder / f"{row['run']}-{row['precision']}"

    def fits(self, row: Row) -> bool:
        return (
            "error" not in row
            and self.options.is_fast_enough(row["latency_ms"])
            and self.options.is_small_enough(row["bytes"])
        )

    def trained(self) -> list[Row]:
        return [row for row in self.rows if "score" in row]

    def best(self) -> Row | None:
        """The most accurate file that fits. Of equals, the faster one."""
        fitting = filter(self.fits, self.trained())
        return max(fitting, key=lambda row: (row["score"], -row["latency_ms"]), default=None)

    def _check(self, stored: Row) -> None:
        former = stored.get("former_digest")
        if self.trained() and former is not None and former != self.starter.former_digest():
            raise self.starter.changed_data(["it has other files or labels"])
        for row in self.rows:
            design_of(row), self.fits(row)
