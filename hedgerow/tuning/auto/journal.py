"""The plans and results of `auto`, and which of its candidates fit the limits."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Literal

from hedgerow import versions
from hedgerow.configs import overrides
from hedgerow.tuning import journal
from hedgerow.tuning.auto import policy, same_data
from hedgerow.tuning.auto.design import LARGE, USUAL_MEGABYTES, Design
from hedgerow.tuning.auto.policy import Pace
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.clock import Clock
from hedgerow.tuning.costs import Cost

# Two timings of one file differ by up to this much.
_AS_FAST = 1.15


@dataclasses.dataclass(frozen=True)
class Plan:
    design: Design
    run: str = ""
    """The name of the run's folder. With none, the design is timed and not trained."""
    teacher: str | None = None
    steps: int = 0
    pace: Pace = dataclasses.field(default_factory=Pace)
    """The timings that `steps` were chosen by."""
    kind: Literal["probe", "trial", "run", "export"] = "run"
    """A head on the frozen backbone, a short run, a long one, or another file of an earlier run."""
    parent: str | None = None
    """The run whose weights it starts from, if not from the design's."""
    rate: float = 1.0
    """Scales the starter's learning rate."""
    images: int = 0
    head_steps: int | None = None
    """With `images`, the keys of a probe."""

    def __str__(self) -> str:
        rate = "" if self.rate == 1 else f", at {self.rate:g} times the rate"
        return f"{self.design}{rate}" + (f", taught by {self.teacher}" if self.teacher else "")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result(Cost):
    precision: str = "int8"
    converting_seconds: float = 0.0
    """What it took to write and measure the file."""
    steps: int = 0
    """Fewer than planned if the time ran out."""
    score: float = 0.0
    drop: float = 0.0
    """The points of `score` that the conversion cost."""
    max_drop: float = 0.0
    """The most that `hedgerow export` would accept."""
    float32_latency_ms: float | None = None
    cross_validated: float | None = None
    """A classifier's probe's accuracy on the training images."""
    pace: Pace = dataclasses.field(default_factory=Pace)
    """What training on from here would take."""


Candidate = journal.Candidate[Plan, Result]


class Journal(journal.Journal[Plan, Result]):
    def __init__(self, starter: Starter, started: float) -> None:
        options = self.options = starter.options
        self.folder = starter.folder
        self._metric, self._counts = starter.task.main_metric, starter.counts
        usual = USUAL_MEGABYTES if starter.has_free_backbone else math.inf
        self._most_bytes = 1e6 * (options.max_megabytes or usual)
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
        if self.trained and (digest := stored.get("former_digest")) is not None:
            same_data.check_digest(starter.task, digest, self.folder)

    @property
    def trained(self) -> list[Candidate]:
        return [each for each in self.candidates if each.plan.run]

    def export_of(self, candidate: Candidate) -> Path:
        return self.folder / f"{candidate.plan.run}-{candidate.result.precision}"

    def parent_of(self, candidate: Candidate) -> Candidate | None:
        return next((c for c in self.trained if c.plan.run == candidate.plan.parent), None)

    def lineage(self, candidate: Candidate) -> list[Candidate]:
        """The candidate, after all those that it has gone on from."""
        parent = self.parent_of(candidate)
        return [*self.lineage(parent), candidate] if parent else [candidate]

    def steps_of(self, candidate: Candidate) -> int:
        """All the steps that the candidate's weights have had."""
        return sum(each.result.steps for each in self.lineage(candidate))

    @property
    def noise(self) -> float:
        """The gap up to which two merits count as level."""
        folded = max(map(self._folded_images, self.trained), default=0)
        return policy.noise(self._metric, self._counts["validation"] + folded)

    def merit(self, candidate: Candidate) -> float:
        """The validation score, less the luck that its probe had on those few images.

        The probe's cross-validation on the many training images shows that luck.
        """
        first, held = self.lineage(candidate)[0], self._counts["validation"]
        probe, folded = first.result, self._folded_images(first)
        if probe.cross_validated is None:
            return candidate.result.score
        gap = probe.score + probe.drop / 100 - probe.cross_validated
        return candidate.result.score - folded / (folded + held) * policy.luck(gap, held)

    def _folded_images(self, probe: Candidate) -> int:
        """The training images that a probe was cross-validated on."""
        is_folded = probe.result.cross_validated is not None
        return is_folded * min(probe.plan.images, self._counts["training"])

    def fits(self, cost: Cost) -> bool:
        """Whether a file keeps the limits that the user has stated."""
        options = self.options
        return options.is_fast_enough(cost.latency_ms) and options.is_small_enough(cost.bytes)

    def has_room_for(self, size: int) -> bool:
        """Whether so many bytes keep the stated limit, or with none the usual one."""
        return size <= self._most_bytes

    def may_ship(self, cost: Cost) -> bool:
        return self.fits(cost) and self.has_room_for(cost.bytes)

    def accepts(self, result: Result) -> bool:
        """Whether a trained file fits the limits, and would pass the check of `export`."""
        return self.fits(result) and result.drop <= result.max_drop

    def best(self) -> Candidate | None:
        """The most accurate accepted file, or a clearly faster one that is level with it."""
        accepted = [each for each in self.trained if self.accepts(each.result)]
        # With thousands of classes, even a small backbone's file is beyond the usual size.
        small = [each for each in accepted if each.plan.design.weights != LARGE]
        fitting = [each for each in accepted if self.has_room_for(each.result.bytes)] or small
        if not fitting:
            return None
        top = max(map(self.merit, fitting))
        level = [each for each in fitting if self.merit(each) >= top - self.noise]
        fastest = min(each.result.latency_ms for each in level)
        quick = (each for each in level if each.result.latency_ms <= _AS_FAST * fastest)
        return max(quick, key=lambda each: (self.merit(each), each.number))
