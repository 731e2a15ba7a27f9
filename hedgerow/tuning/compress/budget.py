"""Shares the time that is left among the candidates to come."""

import dataclasses
import time

from hedgerow.tuning.journal import Row

_TRAINED_CANDIDATES = 3
# Training a candidate is pointless in less than this many times what exporting one takes.
_LEAST_ALLOTMENT = 4


@dataclasses.dataclass(frozen=True)
class Budget:
    """`rows` are the finished candidates. The first two, float32 and int8, are made in any case."""

    deadline: float
    rows: list[Row]
    max_drop: float

    def allows_export(self) -> bool:
        return len(self.rows) < 2 or self._spare() >= self._exporting()

    def allows_training(self) -> bool:
        return len(self.rows) < 2 or self._spare() >= _LEAST_ALLOTMENT * self._exporting()

    def end_of_training(self, share: float) -> float:
        """When a run that starts now must end, if it has `share` of a candidate's time."""
        exporting, spare = self._exporting(), self._spare()
        cuts = {row["cost_reduction"] for row in self.rows} - {1}
        allotted = share * spare / max(1, _TRAINED_CANDIDATES - len(cuts))
        if share >= 1 and self.rows[1].get("drop", 0) > self.max_drop / 2:
            # Its int8 form will probably need mending.
            allotted = min(allotted, spare - (_LEAST_ALLOTMENT + 1) * exporting)
        allotted = min(spare, max(allotted, _LEAST_ALLOTMENT * exporting))
        return time.monotonic() + allotted - exporting

    def _exporting(self) -> float:
        """What int8 took, or else float32 if that failed."""
        return self.rows[1].get("export_seconds") or self.rows[0]["export_seconds"]

    def _spare(self) -> float:
        """What is left, once the end's scoring of the test data has been set aside."""
        return self.deadline - time.monotonic() - self.rows[0]["export_seconds"] / 2
