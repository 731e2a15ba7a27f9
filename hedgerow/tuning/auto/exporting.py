"""Exports one of `auto`'s runs, in the precision that suits it."""

import dataclasses
import logging
import statistics
import time

from hedgerow.configs.export import ExportOptions
from hedgerow.errors import RunError
from hedgerow.export import formats
from hedgerow.shipping.export import export_unchecked
from hedgerow.tuning import costs
from hedgerow.tuning.auto.design import Design
from hedgerow.tuning.auto.journal import Journal, Plan, Result
from hedgerow.tuning.auto.starter import Starter

logger = logging.getLogger(__name__)

QUICK = "int8_weights"
"""It needs no calibration and loses next to nothing, but is no faster than float32."""

_NEAR, _FURTHER_TIMINGS = 1.1, 4
_FLOAT_OVER_INT8 = 3.0


def calibration_images(design: Design) -> int:
    """A large input shows each layer more values, so half the usual number of images will do."""
    return 128 if design.area <= 256 * 256 else 64


@dataclasses.dataclass
class Exporting:
    starter: Starter
    journal: Journal

    def best_file(self, plan: Plan) -> Result:
        """Exports a short run quickly, and a long one in int8 unless that is slower or worse."""
        journal = self.journal
        if self.starter.is_large(plan.design):
            return self._export(plan, QUICK)
        is_short = plan.kind in ("probe", "trial") and not journal.options.max_latency_ms
        if is_short and journal.accepts(quick := self._export(plan, QUICK)):
            return quick
        int8 = self._export(plan, "int8")
        is_faster = int8.latency_ms < (int8.float32_latency_ms or 0)
        noise = max(1.0, 100 / self.starter.counts["validation"] + 0.01)
        is_accurate = int8.drop <= min(int8.max_drop, noise)
        if is_accurate and is_faster and journal.has_room_for(int8.bytes):
            return int8
        has_room = journal.has_room_for(round(_FLOAT_OVER_INT8 * int8.bytes))
        precision = "float32" if has_room else QUICK
        figures = int8.drop, int8.latency_ms, int8.float32_latency_ms, precision
        logger.info("int8 loses %.1f points, in %.3g ms against %.3g. %s is tried.", *figures)
        other = self._export(plan, precision)
        if journal.accepts(int8) and not (journal.accepts(other) and journal.may_ship(other)):
            return int8
        if precision == "float32" and other.drop > other.max_drop:
            raise RunError(
                f"the {journal.options.format} file loses {other.drop:.1f} points even in "
                "float32. Give another --format, with a new --output."
            )
        return other

    def _export(self, plan: Plan, precision: str) -> Result:
        for made in self.journal.trained:
            if (made.plan.run, made.result.precision) == (plan.run, precision):
                return made.result
        options, run = self.journal.options, self.journal.folder / plan.run
        folder, begun = run.with_name(f"{plan.run}-{precision}"), time.monotonic()
        count = calibration_images(plan.design) if precision == "int8" else None
        flags = ExportOptions(format=options.format, precision=precision, calibration_images=count)
        report = export_unchecked(run, folder, flags)
        seconds, latencies = time.monotonic() - begun, [report["latency_ms"]]
        # Near the limit, neither one busy second nor one lucky one should decide.
        is_near = not options.is_fast_enough(_NEAR * latencies[0])
        if is_near and options.is_fast_enough(latencies[0] / _NEAR**4):
            file = folder / formats.get(options.format).file
            image = self.starter.sample_for(plan.design)
            for _ in range(_FURTHER_TIMINGS):
                latencies += costs.latencies_ms([file], options.format, image)
        return Result(
            latency_ms=statistics.median(latencies),
            bytes=report["bytes"],
            precision=precision,
            converting_seconds=seconds,
            score=report["validation"][report["main_metric"]],
            drop=report["drop"],
            max_drop=report["max_drop"],
            float32_latency_ms=report.get("float32_latency_ms"),
        )
