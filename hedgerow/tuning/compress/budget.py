"""Shares the time that is left among the candidates to come."""

import dataclasses
import time

from hedgerow.tuning.compress.journal import Journal, Result

_TRAINED_CANDIDATES = 3
# Training a candidate is pointless in less than this many times what exporting one takes.
_LEAST_ALLOTMENT = 4


@dataclasses.dataclass(frozen=True)
class Budget:
    """Holds once the first two candidates, float32 and int8, have been attempted."""

    journal: Journal

    def allows_export(self) -> bool:
        return self._spare >= self._int8.export_seconds

    def allows_training(self) -> bool:
        return self._spare >= _LEAST_ALLOTMENT * self._int8.export_seconds

    def end_of_training(self, share: float) -> float:
        """When a run that starts now must end, if it has `share` of a candidate's time."""
        exporting, spare = self._int8.export_seconds, self._spare
        cuts = {each.plan.cost_reduction for each in self.journal.attempts} - {1}
        allotted = share * spare / max(1, _TRAINED_CANDIDATES - len(cuts))
        if share >= 1 and self._int8.drop > self.journal.options.max_drop / 2:
            # Its int8 form will probably need repair.
            allotted = min(allotted, spare - (_LEAST_ALLOTMENT + 1) * exporting)
        allotted = min(spare, max(allotted, _LEAST_ALLOTMENT * exporting))
        return time.monotonic() + allotted - exporting

    @property
    def _int8(self) -> Result:
        """The baseline's int8 form, or the baseline itself if that failed."""
        return [each.result for each in self.journal.candidates if each.number < 2][-1]

    @property
    def _spare(self) -> float:
        """The seconds that are left, less those for scoring the test data at the end."""
        return self.journal.clock.seconds_left - self.journal.baseline.export_seconds / 2
