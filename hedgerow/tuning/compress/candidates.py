"""Makes the candidate that a plan asks for: trains it if need be, exports it and measures it."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from hedgerow import loader
from hedgerow.configs.compress import CompressOptions
from hedgerow.configs.export import ExportOptions
from hedgerow.evaluation import chance, drops
from hedgerow.evaluation.drops import Drop
from hedgerow.evaluation.evidence import Evidence
from hedgerow.shipping.export import Report, export, worst_layers
from hedgerow.tuning.compress import measuring, policy
from hedgerow.tuning.compress.journal import Journal
from hedgerow.tuning.compress.policy import Plan
from hedgerow.tuning.compress.training import Training
from hedgerow.tuning.journal import Row

_FLOAT_LAYERS = 2


@dataclasses.dataclass
class Candidates:
    options: CompressOptions
    overrides: Sequence[str]
    journal: Journal
    training: Training
    evidence: Evidence

    def make(self, plan: Plan) -> Row | None:
        """None if it was tried: the model is as small as it gets, or too coarse for the step."""
        journal = self.journal
        if journal.unfinished is None:
            cut = self.training.cut_for(plan)
            alike = (plan.family, plan.form, cut)
            if any((row["family"], row["form"], row.get("cut")) == alike for row in journal.rows):
                return None
            self.training.discard_leftovers()
            # Stored, since timing the layers again could choose another for a half-trained run.
            journal.begin(dataclasses.asdict(plan) | {"cut": cut})
        assert journal.unfinished is not None
        model = self.training.model_for(plan, journal.unfinished["cut"])
        return self._heading(plan) | model | self._measure(plan, model)

    def failed(self, plan: Plan, reason: str) -> Row:
        return self._heading(plan) | {"error": f"failed: {reason}"}

    def _heading(self, plan: Plan) -> Row:
        return dataclasses.asdict(plan) | {"number": len(self.journal.rows), "error": None}

    def _measure(self, plan: Plan, model: Row) -> Row:
        started, rows, options = time.monotonic(), self.journal.rows, self.options
        source = self.journal.folder / model["run"] if model["run"] else self.training.run.path
        overrides = () if model["run"] else self.overrides
        flags: dict[str, Any] = {"format": options.format, "precision": "float32"}
        if plan.form != policy.FLOAT:
            flags |= {"precision": "int8", "calibration_data": options.calibration_data}
        if plan.form == policy.MIXED:
            worst = worst_layers(source, ExportOptions(**flags), overrides)
            flags["float_layers"] = worst[:_FLOAT_LAYERS]
        path = self.journal.export_of(len(rows))
        report = export(source, path, ExportOptions(**flags, max_drop=100), overrides)
        if not rows:
            chance.warn_if_near(report["validation"])
        drop = self._drop(report) if rows else Drop(0.0, 0.0, 0.0, 0.0)
        return {
            "input_size": "x".join(map(str, model["cut"]["size"])),
            "metric": report["validation"][report["main_metric"]],
            "drop": drop.measured,
            "drop_low": drop.low,
            "drop_high": drop.high,
            "drop_bound": drop.bound,
            # A guess, which only decides what is tried next.
            "bound_in_float": drop.bound - report["drop"],
            "bytes": report["bytes"],
            "latency_ms": measuring.latency_ms(
                path, self.journal.export_of(0), rows[0]["latency_ms"] if rows else None, options
            ),
            "config": self._reproduction(plan, model, flags),
            "export_seconds": time.monotonic() - started,
        }

    def _drop(self, report: Report) -> Drop:
        rows = self.journal.rows
        measured = rows[0]["metric"] - report["validation"][report["main_metric"]]
        risk = drops.risk_of(sum(not (row["error"] or self.journal.passes(row)) for row in rows))
        return self.evidence.drop_of(self.journal.export_of(len(rows)), measured, risk)

    def _reproduction(self, plan: Plan, model: Row, flags: dict[str, Any]) -> str:
        given = (
            f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in flags.items() if v
        )
        note = ascii(" ".join(given))[1:-1]
        config = loader.dump(
            self.training.config_of(plan, model).replace(task={"split_from": None})
        )
        return f"# Train this, then export it with {note}\n{config}"
