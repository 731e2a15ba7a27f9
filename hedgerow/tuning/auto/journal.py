"""The plans and results of `auto`, and which of its candidates fit the limits."""

import dataclasses
import json
from pathlib import Path

from hedgerow import versions
from hedgerow.configs import overrides
from hedgerow.tuning import journal
from hedgerow.tuning.auto.policy import Pace
from hedgerow.tuning.auto.starter import Design, Starter
from hedgerow.tuning.clock import Clock
from hedgerow.tuning.costs import Cost


@dataclasses.dataclass(frozen=True)
class Plan:
    design: Design
    run: str = ""
    """The name of the run's folder. With none, the design is timed and not trained."""
    teacher: str | None = None
    steps: int = 0
    pace: Pace = dataclasses.field(default_factory=Pace)
    """The timings that `steps` were chosen by."""

    def __str__(self) -> str:
        return f"{self.design}, taught by {self.teacher}" if self.teacher else str(self.design)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result(Cost):
    precision: str = "int8"
    converting_seconds: float = 0.0
    """What it took to write and time an untrained file."""
    steps: int = 0
    """Fewer than planned if the time ran out."""
    score: float = 0.0
    drop: float = 0.0
    """The points of `score` that the conversion cost."""
    max_drop: float = 0.0
    """The most that `hedgerow export` would accept."""
    float32_latency_ms: float | None = None


Candidate = journal.Candidate[Plan, Result]


class Journal(journal.Journal[Plan, Result]):
    def __init__(self, starter: Starter, started: float) -> None:
        options = self.options = starter.options
        self.folder = starter.folder
        super().__init__(Clock(options.budget_minutes, started))
        request = dataclasses.asdict(options) | {
            # By its name, since it may have been moved.
            "start_from": options.start_from and Path(options.start_from).resolve().name,
            "task": starter.kind.name,
            "unlabelled": starter.counts.get("unlabelled"),
            "params_override": json.dumps(overrides.keys_in(options.params_override)),
        }
        # The stored split knows the data, wherever it lies.
        del request["budget_minutes"], request["data"]
        stored = self.open(self.folder / "auto.json", versions.AUTO, request, Plan, Result)
        former = stored.get("former_digest")
        if self.trained and former is not None and former != starter.former_digest():
            raise starter.changed_data(["it has other files or labels"])

    @property
    def trained(self) -> list[Candidate]:
        return [each for each in self.candidates if each.plan.run]

    def export_of(self, candidate: Candidate) -> Path:
        return self.folder / f"{candidate.plan.run}-{candidate.result.precision}"

    def fits(self, cost: Cost) -> bool:
        options = self.options
        return options.is_fast_enough(cost.latency_ms) and options.is_small_enough(cost.bytes)

    def accepts(self, result: Result) -> bool:
        """Whether a trained file fits the limits, and would pass the check of `export`."""
        return self.fits(result) and result.drop <= result.max_drop

    def best(self) -> Candidate | None:
        """The most accurate trained file that is accepted. Of equals, the faster one."""
        fitting = (each for each in self.trained if self.accepts(each.result))
        return max(fitting, key=lambda c: (c.result.score, -c.result.latency_ms), default=None)
