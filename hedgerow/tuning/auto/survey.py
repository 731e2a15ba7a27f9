"""Times untrained int8 files, to learn which designs fit the limits."""

import dataclasses
import logging
import math
import time

from hedgerow.errors import UserError
from hedgerow.tasks import resolving
from hedgerow.tuning import costs
from hedgerow.tuning.auto.design import LEAST_MEGABYTES, MOST_MEGABYTES, SMALLEST, Design
from hedgerow.tuning.auto.journal import Journal, Plan, Result
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.costs import Cost

logger = logging.getLogger(__name__)

# A trained detector has more boxes to sort out, and no two timings are the same.
_SLOWER, _LARGER = 1.15, 1.01


@dataclasses.dataclass
class Survey:
    starter: Starter
    journal: Journal

    def first_choice(self) -> Design:
        """The starter's own design, or the one that comes nearest to it within the limits."""
        found = self.largest(self.starter.design.weights)
        if found is None and self.starter.has_free_backbone:
            # Its smallest form first, so that a hopeless limit is refused soon.
            found = (
                self.largest(SMALLEST) if self.fits(self.starter.designs(SMALLEST)[-1]) else None
            )
        if found is None:
            raise UserError(self._refusal())
        return found

    def may_fit(self, weights: str) -> bool:
        """False for a backbone that is known to be too large, which spares its timing."""
        return self.journal.options.is_small_enough(round(1e6 * LEAST_MEGABYTES.get(weights, 0)))

    def largest(self, weights: str | None, least_area: float = 0) -> Design | None:
        """The backbone `weights` at the largest input that fits the limits, if any does."""
        left = [each for each in self.starter.designs(weights) if each.area >= least_area]
        options = self.journal.options
        while left and not self.fits(left[0]):
            cost = self._cost(left[0])
            if not options.is_small_enough(cost.bytes):
                return None
            # Latency falls no faster than the area, so no size that would fit is passed over.
            most = left[0].area * (options.max_latency_ms or 0) / cost.latency_ms
            left = [each for each in left[1:] if each.area <= most] or left[1:][-1:]
        return left[0] if left else None

    def timed(self, design: Design) -> Result:
        """The cost of the design's untrained file, which is measured once."""
        for each in self.journal.candidates:
            if each.plan == Plan(design):
                return each.result
        result = self.journal.add(Plan(design), self._measure(design)).result
        logger.info("%s takes %.3g ms and %.2f MB.", design, result.latency_ms, result.bytes / 1e6)
        return result

    def fits(self, design: Design) -> bool:
        """Whether the design's file keeps the stated limits. It is timed if that is in doubt."""
        options = self.journal.options
        is_new = not any(each.plan.design == design for each in self.journal.trained)
        most = MOST_MEGABYTES.get(design.weights or "", math.inf)
        if is_new and not options.max_latency_ms and most <= (options.max_megabytes or math.inf):
            return True  # No timing could say otherwise.
        return self.journal.fits(self._cost(design))

    def _cost(self, design: Design) -> Cost:
        """The cost of the design's trained file, or a safe guess at it."""
        if trained := [each.result for each in self.journal.trained if each.plan.design == design]:
            return max(trained, key=lambda cost: (self.journal.fits(cost), -cost.bytes))
        timed = self.timed(design)
        return Cost(latency_ms=_SLOWER * timed.latency_ms, bytes=round(_LARGER * timed.bytes))

    def _measure(self, design: Design) -> Result:
        begun, format_name = time.monotonic(), self.journal.options.format
        task = resolving.task_of(self.starter.config_of(design))
        # Random weights would give ranges so extreme that a runtime may leave its fast kernels.
        task.initialize(model := task.build_model())
        image = self.starter.sample_for(design)
        with costs.unchecked_file(task, model, format_name, image) as file:
            (latency,) = costs.latencies_ms([file], format_name, image)
            size = file.stat().st_size
        return Result(latency_ms=latency, bytes=size, converting_seconds=time.monotonic() - begun)

    def _refusal(self) -> str:
        # A trained file's cost is known, and an untrained one's only guessed.
        tried = self.journal.trained or self.journal.candidates
        cost = {each.plan.design: self._cost(each.plan.design) for each in tried}
        if small := [d for d in cost if self.journal.options.is_small_enough(cost[d].bytes)]:
            word, best = "fastest", min(small, key=lambda design: cost[design].latency_ms)
            cure = f"--max_latency_ms={1.1 * cost[best].latency_ms:.2g}"
        else:
            word, best = "smallest", min(cost, key=lambda design: cost[design].bytes)
            cure = f"--max_megabytes={cost[best].bytes / 1e6 + 0.05:.1f}"
        for each in self.journal.trained:
            if (result := each.result) is cost[best] and result.precision == "float32":
                return (
                    f"{best} is not good enough in int8. In float32 it misses the limits, with "
                    f"{result.latency_ms:.3g} ms and {result.bytes / 1e6:.2f} MB. That file is in "
                    f"{self.journal.export_of(each)}. Use it, or give {cure} and a new --output."
                )
        timed = self.timed(best)
        return (
            f"no model meets the limits. The {word} is {best}, with {timed.latency_ms:.3g} ms and "
            f"{timed.bytes / 1e6:.2f} MB here. To leave it some room, give {cure}."
        )
