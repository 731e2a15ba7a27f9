"""Tries candidates until the time is spent, and keeps the best so far in the output folder."""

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
from hedgerow.core import files, locking, notes, opening, runtime, weights
from hedgerow.core.loop import Progress
from hedgerow.core.privacy import LEDGER
from hedgerow.core.run_directory import RunDirectory
from hedgerow.errors import RunError, UserError
from hedgerow.export import directory
from hedgerow.workflows import predictors, resolving
from hedgerow.workflows.compress import measuring, policy
from hedgerow.workflows.compress.journal import Journal, Row
from hedgerow.workflows.compress.policy import Plan
from hedgerow.workflows.compress.recipes import Recipes, Stage
from hedgerow.workflows.compress.surveying import Survey
from hedgerow.workflows.export import export, worst_layers
from hedgerow.workflows.train import run_experiment

logger = logging.getLogger(__name__)

_TRAINED_CANDIDATES = 3
_FLOAT_LAYERS = 2
# Training a candidate is pointless in less than this many times what exporting one takes.
_LEAST_ALLOTMENT = 4


def compress(
    model_dir: Path,
    output: Path,
    options: CompressOptions,
    overrides: Sequence[str] = (),
    on_progress: Callable[[Progress], None] | None = None,
    started: float | None = None,
) -> dict[str, Any]:
    """Returns the winner's `report.json`. The budget counts from `started`, a monotonic time."""
    started = started or time.monotonic()
    run = RunDirectory.finished(model_dir)
    config, prefix = run.config(overrides), run.find_checkpoint()[1]
    directory.check_replaceable(output)
    if config.runtime.distribution_strategy in ("multi_worker_mirrored", "tpu"):
        config.runtime.distribution_strategy = "mirrored"
    runtime.prepare_devices(config.runtime)
    task = resolving.as_image_task(resolving.task_of(config))
    if not task.has_data(config.task.validation_data):
        raise UserError(
            "candidates are chosen on validation data, and this run has none. Pass "
            "--params_override=task.validation_data.input_path=PATH."
        )
    request = dataclasses.asdict(options) | {
        "model": weights.sha256(opening.load_model(task, prefix)),
        "params_override": list(overrides),
    }
    del request["budget_minutes"]
    folder = output.resolve().with_name(f"{output.resolve().name}.candidates")
    with locking.claimed(folder):
        journal = Journal(folder, request)
        deadline = (
            started + 60 * options.budget_minutes - sum(row["seconds"] for row in journal.rows)
        )
        search = _Search(config, run, options, overrides, journal, deadline, on_progress)
        return search.run_to_the_end(output, started)


@dataclasses.dataclass
class _Search:
    config: ExperimentConfig
    run: RunDirectory
    options: CompressOptions
    overrides: Sequence[str]
    journal: Journal
    deadline: float
    on_progress: Callable[[Progress], None] | None

    def run_to_the_end(self, output: Path, since: float) -> dict[str, Any]:
        rows = self.journal.rows
        if rows:
            logger.info("Going on after %d finished candidates.", len(rows))
        while plan := self._next_plan():
            try:
                row = self._try(plan)
            except (RunError, UserError) as error:
                if len(rows) < 2 or isinstance(error, measuring.TimingError):
                    raise
                logger.warning(
                    "The search ends here, since candidate %d failed: %s", len(rows), error
                )
                break
            row["seconds"], since = round(time.monotonic() - since, 1), time.monotonic()
            self.journal.add(row)
            self.journal.publish(winner := policy.best(self.journal.outcomes()), output, {})
            logger.info(
                "Candidate %d (%s) %s: %.3g ms, %s bytes, a drop of %.2f. The best so far is %d, "
                "at %.3g ms. %.1f minutes are left.",
                *(row["number"], plan.form, "passed" if row["passed"] else "missed"),
                *(row["latency_ms"], f"{row['bytes']:,}", row["drop"]),
                *(winner, rows[winner]["latency_ms"], max(self.deadline - since, 0) / 60),
            )
        winner = policy.best(self.journal.outcomes())
        return self.journal.publish(winner, output, self._test(winner))

    @functools.cached_property
    def _prefix(self) -> Path:
        return self.run.find_checkpoint()[1]

    @functools.cached_property
    def _is_private(self) -> bool:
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

    def _next_plan(self) -> Plan | None:
        rows = self.journal.rows
        if self._is_private and not self.options.calibration_data and rows:
            logger.warning("This run is private, so int8 needs public --calibration_data.")
            return None
        if len(rows) >= 2 and self._spare_seconds() < rows[1]["export_seconds"]:
            return None
        has_time = (
            len(rows) < 2 or self._spare_seconds() >= _LEAST_ALLOTMENT * rows[1]["export_seconds"]
        )
        plan = policy.next_plan(self.journal.outcomes(), has_time and not self._is_private)
        if plan is None or plan.pressure == 1 or any(r["pressure"] == plan.pressure for r in rows):
            return plan
        cut = self._cut_at(plan.pressure)
        # The model may be as small as it gets, or too coarse for so small a move.
        is_new = all([list(cut.size), cut.ratios] != row["cut"] for row in rows)
        return plan if is_new else None

    def _cut_at(self, pressure: float) -> Cut:
        """Stored, since timing the layers again could choose another for a half-trained run."""
        path = self.journal.folder / f"cut-{pressure}.json"
        if not path.exists():
            files.write_json(path, dataclasses.asdict(self._survey.cut(pressure)))
        stored = json.loads(path.read_bytes())
        return Cut(tuple(stored["size"]), stored["ratios"])

    def _spare_seconds(self) -> float:
        """What is left, once the end's scoring of the test data has been set aside."""
        return self.deadline - time.monotonic() - self.journal.rows[0]["export_seconds"] / 2

    def _try(self, plan: Plan) -> Row:
        rows = self.journal.rows
        earlier = next((row for row in rows if row["pressure"] == plan.pressure), None)
        if earlier is None:
            model = self._cut(plan) if plan.pressure > 1 else self._original()
        else:
            model = {key: earlier[key] for key in ("run", "cut", "stages")}
        if plan.form == policy.TRAINED:
            model = self._quantized(model)
        return self._measure(plan, model)

    def _original(self) -> Row:
        size = self.config.task.model.input_size or []
        return {"run": None, "cut": [size[:2], {}], "stages": []}

    def _cut(self, plan: Plan) -> Row:
        cut = self._cut_at(plan.pressure)
        size = [*cut.size, (self.config.task.model.input_size or [3])[-1]]
        run, stages = self._train(size, functools.partial(self._recipes.cutting, cut), None, 1.0)
        return {"run": run, "cut": [list(cut.size), cut.ratios], "stages": stages}

    def _quantized(self, model: Row) -> Row:
        start = self.journal.folder / model["run"] if model["run"] else None
        run, stages = self._train(self._size(model), self._recipes.quantizing, start, 0.5)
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

        def make(count: int) -> ExperimentConfig:
            return self._recipes.config(size, stages(count), start)

        if run.params.exists():
            count = run.config().stages[-1].trainer["train_steps"]
        else:
            exporting, spare = rows[1]["export_seconds"], self._spare_seconds()
            allotted = spare / max(
                1, _TRAINED_CANDIDATES - len({r["pressure"] for r in rows} - {1})
            )
            if share == 1 and rows[1]["drop"] > self.options.max_drop / 2:
                # Its int8 form will probably need mending.
                allotted = min(allotted, spare - (_LEAST_ALLOTMENT + 1) * exporting)
            allotted = min(spare, max(share * allotted, _LEAST_ALLOTMENT * exporting))
            count = self._recipes.affordable_steps(make, time.monotonic() + allotted - exporting)
        logger.info("Training candidate %d for %d steps.", len(rows), count)
        run_experiment(make(count), run.path, "train", on_progress=self.on_progress)
        return run.path.name, stages(count)

    def _tries(self) -> int:
        return len({row["run"] for row in self.journal.rows} - {None})

    def _size(self, model: Row) -> list[int]:
        return [*model["cut"][0], (self.config.task.model.input_size or [3])[-1]]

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
            config = resolving.resolve(self._recipes.config(self._size(model), model["stages"]))
        given = (
            f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in flags.items() if v
        )
        note = ascii(" ".join(given))[1:-1]
        return f"# Train this, then export it with {note}\n{loading.dump(config)}"

    def _test(self, winner: int) -> dict[str, Any]:
        """Scored once the choice is made, so that it cannot sway it."""
        figures: dict[str, Any] = {}
        for name, number in (("baseline_test", 0), ("test", winner)):
            config, predictor = predictors.open_model(self.journal.export_of(number))
            if predictor.task.has_data(config.task.test_data):
                known = figures.get("baseline_test") if not winner else None
                figures[name] = known or predictor.score(config.task.test_data)
        return figures
