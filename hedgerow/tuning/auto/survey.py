"""Times untrained int8 files, to learn which designs fit the limits."""

import dataclasses
import functools
import logging
import tempfile
import time
from pathlib import Path

from hedgerow.errors import UserError
from hedgerow.export import formats
from hedgerow.inference import images
from hedgerow.inference.runtimes import timing
from hedgerow.shipping import export
from hedgerow.tasks import resolving
from hedgerow.tuning.auto.journal import Journal, design_of
from hedgerow.tuning.auto.starter import SMALLER, Design, Starter
from hedgerow.tuning.journal import Row

logger = logging.getLogger(__name__)

# A trained detector has more boxes to sort out, and no two timings are the same.
_SLOWER, _LARGER = 1.15, 1.01


@dataclasses.dataclass
class Survey:
    starter: Starter
    journal: Journal

    def first_choice(self) -> Design:
        """The starter, or what comes nearest to it within the limits."""
        found = self.largest(self.starter.design.weights)
        if found is None and self.starter.has_free_backbone:
            # Its smallest form first, so that a hopeless limit is refused soon.
            found = self.largest(SMALLER) if self._fits(self.starter.designs(SMALLER)[-1]) else None
        if found is None:
            raise UserError(self._refusal())
        return found

    def largest(self, weights: str | None) -> Design | None:
        """The backbone at the largest input that fits, if any does."""
        left, options = self.starter.designs(weights), self.journal.options
        while left and not self._fits(left[0]):
            needs = self._needs(left[0])
            if not options.is_small_enough(needs["bytes"]):
                return None
            # Latency falls no faster than the area, so no size that would fit is passed over.
            most = left[0].area * (options.max_latency_ms or 0) / needs["latency_ms"]
            left = [each for each in left[1:] if each.area <= most] or left[1:][-1:]
        return left[0] if left else None

    def timed(self, design: Design) -> Row:
        rows = self.journal.rows
        if not (row := next((r for r in rows if "run" not in r and design_of(r) == design), None)):
            self.journal.add({"design": dataclasses.asdict(design), **self._measure(design)})
            row = rows[-1]
            logger.info("%s takes %.3g ms and %.2f MB.", design, *_figures(row))
        return row

    def _fits(self, design: Design) -> bool:
        return self.journal.fits(self._needs(design))

    def _needs(self, design: Design) -> Row:
        """The limits that a design would meet: its trained file's figures, or a safe guess."""
        trained = [row for row in self.journal.trained() if design_of(row) == design]
        if trained:
            return max(trained, key=lambda row: (self.journal.fits(row), -row["bytes"]))
        row = self.timed(design)
        return {"latency_ms": _SLOWER * row["latency_ms"], "bytes": _LARGER * row["bytes"]}

    def _measure(self, design: Design) -> Row:
        begun = time.monotonic()
        task = resolving.as_image_task(resolving.task_of(self.starter.config_of(design)))
        # Random weights would give ranges so extreme that a runtime may leave its fast kernels.
        task.initialize(model := task.build_model())
        feed = self.starter.task.evaluation_feed(self.starter.task.config.validation_data)
        pixels = images.pixels(task.resizing.apply(images.picture(feed.example(0)["image"])))
        pixels = pixels[..., : task.channels]
        name = self.journal.options.format
        with tempfile.TemporaryDirectory() as scratch:
            path = export.write_int8_for_timing(task, model, pixels, name, Path(scratch))
            runtime = formats.get(name).load(path, 1)
            call = functools.partial(runtime.invoke, runtime.arrange(pixels[None]))
            latency = timing.latencies([call])[0].median_ms
            size, seconds = path.stat().st_size, time.monotonic() - begun
        return {"latency_ms": latency, "bytes": size, "converting_seconds": seconds}

    def _refusal(self) -> str:
        needs = {design: self._needs(design) for design in map(design_of, self.journal.rows)}
        if small := [d for d in needs if self.journal.options.is_small_enough(needs[d]["bytes"])]:
            word, best = "fastest", min(small, key=lambda design: needs[design]["latency_ms"])
            cure = f"--max_latency_ms={1.1 * needs[best]['latency_ms']:.2g}"
        else:
            word, best = "smallest", min(needs, key=lambda design: needs[design]["bytes"])
            cure = f"--max_megabytes={needs[best]['bytes'] / 1e6 + 0.05:.1f}"
        milliseconds, megabytes = _figures(self.timed(best))
        return (
            f"no model meets the limits. The {word} is {best}, with {milliseconds:.3g} ms and "
            f"{megabytes:.2f} MB here. To leave it some room, give {cure}."
        )


def _figures(row: Row) -> tuple[float, float]:
    return row["latency_ms"], row["bytes"] / 1e6
