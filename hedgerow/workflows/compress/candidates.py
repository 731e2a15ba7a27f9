"""Makes the candidate that a plan asks for: trains it if need be, exports it and measures it."""

import dataclasses
import functools
import json
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hedgerow.compression.allocation import Cut
from hedgerow.configs import loading
from hedgerow.configs.compress import CompressOptions
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.export import ExportOptions
from hedgerow.core.privacy import LEDGER
from hedgerow.io import files
from hedgerow.runs import notes
from hedgerow.runs.directory import RunDirectory
from hedgerow.training.loop import Progress
from hedgerow.workflows import resolving
from hedgerow.workflows.compress import measuring, policy
from hedgerow.workflows.compress.budget import Budget
from hedgerow.workflows.compress.journal import Journal, Row
from hedgerow.workflows.compress.policy import Plan
from hedgerow.workflows.compress.recipes import Recipes, Stage
from hedgerow.workflows.compress.surveying import Survey
from hedgerow.workflows.export import export, worst_layers
from hedgerow.workflows.train import run_experiment

logger = logging.getLogger(__name__)

_FLOAT_LAYERS = 2


@dataclasses.dataclass
class Candidates:
    config: ExperimentConfig
    run: RunDirectory
    options: CompressOptions
    overrides: Sequence[str]
    journal: Journal
    budget: Budget
    on_progress: Callable[[Progress], None] | None

    @functools.cached_property
    def _prefix(self) -> Path:
        return self.run.find_checkpoint()[1]

    @functools.cached_property
    def are_private(self) -> bool:
        return notes.read(self._prefix, LEDGER) is not None

    @functools.cached_property
    def _recipes(self) -> Recipes:
        return Recipes(self.config, self.run.path, self._prefix)

    @functools.cached_property
    def _survey(self) -> Survey:
        logger.info("Measuring where the model spends its time, and what it can spare.")
        faster = min(self.journal.rows[:2], key=lambda row: row["latency_ms"])["number"]
        timed = self.journal.export_of(faster) if self.options.objective == "latency" else None
        return Survey(self.config, self._prefix, timed)

    def cut_at(self, cost_reduction: float) -> Cut:
        """Stored, since timing the layers again could choose another for a half-trained run."""
        path = self.journal.folder / f"cut-{cost_reduction}.json"
        if not path.exists():
            files.write_json(path, dataclasses.asdict(self._survey.cut(cost_reduction)))
        stored = json.loads(path.read_bytes())
        return Cut(tuple(stored["size"]), stored["ratios"])

    def make(self, plan: Plan) -> Row:
        rows = self.journal.rows
        earlier = next((row for row in rows if row["cost_reduction"] == plan.cost_reduction), None)
        if earlier is None:
            model = self._cut(plan) if plan.cost_reduction > 1 else self._original()
        else:
            model = {key: earlier[key] for key in ("run", "cut", "stages")}
        if plan.form == policy.TRAINED:
            model = self._quantized(model)
        return self._measure(plan, model)

    def _original(self) -> Row:
        size = self.config.task.model.input_size or []
        return {"run": None, "cut": [size[:2], {}], "stages": []}

    def _cut(self, plan: Plan) -> Row:
        cut = self.cut_at(plan.cost_reduction)
        run, stages = self._train(
            self._size(cut.size), functools.partial(self._recipes.cutting, cut), None, 1.0
        )
        return {"run": run, "cut": [list(cut.size), cut.ratios], "stages": stages}

    def _quantized(self, model: Row) -> Row:
        start = self.journal.folder / model["run"] if model["run"] else None
        quantizing = functools.partial(self._recipes.quantizing, self.options.format)
        run, stages = self._train(self._size(model["cut"][0]), quantizing, start, 0.5)
        return {**model, "run": run, "stages": model["stages"] + stages}

    def _train(
        self,
        size: list[int],
        stages: Callable[[int], list[Stage]],
        start: Path | None,
        share: float,
    ) -> tuple[str, list[Stage]]:
        """Trains for `share` of a candidate's time, and gives the run's folder and its stages."""
        rows = self.journal.rows
        run = RunDirectory(self.journal.folder / f"{len(rows)}-run")

        def config(count: int) -> ExperimentConfig:
            return self._recipes.config(size, stages(count), start)

        if run.params.exists():
            # As it began, whatever the recipes of this release are.
            own = run.config()
        else:
            own = config(self._recipes.affordable_steps(config, self.budget.end_of_training(share)))
        count = own.stages[-1].trainer["train_steps"]
        logger.info("Training candidate %d for %d steps.", len(rows), count)
        run_experiment(own, run.path, "train", on_progress=self.on_progress)
        return run.path.name, own.as_dict()["stages"]

    def _tries(self) -> int:
        return len({row["run"] for row in self.journal.rows} - {None})

    def _size(self, sides: Sequence[int]) -> list[int]:
        return [*sides, (self.config.task.model.input_size or [3])[-1]]

    def _measure(self, plan: Plan, model: Row) -> Row:
        started, rows, options = time.monotonic(), self.journal.rows, self.options
        source = self.journal.folder / model["run"] if model["run"] else self.run.path
        overrides = () if model["run"] else self.overrides
        flags: dict[str, Any] = {"format": options.format, "precision": "float32"}
        if plan.form != policy.FLOAT:
            flags |= {"precision": "int8", "calibration_data": options.calibration_data}
        if plan.form == policy.MIXED:
            worst = worst_layers(source, ExportOptions(**flags), overrides)
            flags["float_layers"] = worst[:_FLOAT_LAYERS]
        path = self.journal.export_of(len(rows))
        report = export(source, path, ExportOptions(**flags, max_drop=100), overrides)
        metric, folds = report["main_metric"], measuring.scores_without_each_fold(path)
        row: Row = {"metric": report["validation"][metric], "folds": folds, "latency_ms": None}
        baseline = rows[0] if rows else row
        error, reach = measuring.error_and_reach(baseline["folds"], folds)
        drop, in_float = (
            round(100 * (baseline["metric"] - report[key][metric]), 4)
            for key in ("validation", "checkpoint_validation")
        )
        tries = self._tries() + all(model["run"] != each["run"] for each in rows)
        most = policy.most_drop(options.max_drop, error, tries, report["validation"]["examples"])
        return row | {
            **model,
            **dataclasses.asdict(plan),
            "number": len(rows),
            "input_size": "x".join(map(str, model["cut"][0])),
            "drop": drop,
            "drop_low": round(drop - reach, 4),
            "drop_high": round(drop + reach, 4),
            "passed": drop <= most,
            "passed_in_float": in_float <= most,
            "bytes": report["bytes"],
            "latency_ms": measuring.latency_ms(
                path, self.journal.export_of(0), baseline["latency_ms"], options
            ),
            "config": self._reproduction(model, flags),
            "export_seconds": time.monotonic() - started,
        }

    def _reproduction(self, model: Row, flags: dict[str, Any]) -> str:
        config = self.config
        if model["stages"]:
            config = resolving.resolve(
                self._recipes.config(self._size(model["cut"][0]), model["stages"])
            )
        given = (
            f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in flags.items() if v
        )
        note = ascii(" ".join(given))[1:-1]
        return f"# Train this, then export it with {note}\n{loading.dump(config)}"
