"""The candidates that a search has made, and which of them keep the budget."""

import math
from pathlib import Path
from typing import Any

from hedgerow import versions
from hedgerow.tuning import journal
from hedgerow.tuning.compress.policy import Outcome, Plan
from hedgerow.tuning.journal import Row


def plan_of(row: Row) -> Plan:
    return Plan(row["cost_reduction"], row["form"], row["family"])


class Journal(journal.Journal):
    """`max_drop` may change, since a candidate is stored with its bound and not with a verdict."""

    def __init__(
        self, folder: Path, request: dict[str, Any], max_drop: float, started: float
    ) -> None:
        self.max_drop = max_drop
        super().__init__(folder / "journal.json", versions.JOURNAL, request, started)

    def passes(self, row: Row) -> bool:
        return not row["error"] and row["drop_bound"] <= self.max_drop

    def cost(self, row: Row) -> float:
        key = "latency_ms" if self.request["objective"] == "latency" else "bytes"
        return math.inf if row["error"] else row[key]

    def outcomes(self) -> list[Outcome]:
        return [
            Outcome(
                plan_of(row),
                self.cost(row),
                self.passes(row),
                not row["error"] and row["bound_in_float"] <= self.max_drop,
                self._room(row),
            )
            for row in self.rows
        ]

    def export_of(self, number: int) -> Path:
        return self.folder / f"{number}-export"

    def _room(self, row: Row) -> float:
        if not self.passes(row):
            return 0.0
        return 1 - row["drop_bound"] / self.max_drop if row["drop_bound"] > 0 else 1.0

    def _check(self, stored: Row) -> None:
        self.outcomes()
