"""Gives the trained model that a plan asks for: the run's own, cut down, or a student."""

import dataclasses
import functools
import logging
import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from hedgerow.compression.allocation import Cut
from hedgerow.configs.compress import CompressOptions
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.running.train import run as run_experiment
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks import resolving
from hedgerow.training.loop import Progress
from hedgerow.tuning.compress import measuring, policy, student
from hedgerow.tuning.compress.budget import Budget
from hedgerow.tuning.compress.journal import Journal, plan_of
from hedgerow.tuning.compress.policy import Plan
from hedgerow.tuning.compress.recipes import Recipes, Stage
from hedgerow.tuning.compress.surveying import Survey
from hedgerow.tuning.journal import Row

logger = logging.getLogger(__name__)

# Of a candidate's time. A half-taught student misses, which ends its family, so a new one may take
# all that its starter's length needs. For int8 there is next to nothing to learn.
_CUT_SHARE, _STUDENT_SHARE, _INT8_SHARE = 1.0, math.inf, 0.5
# Below this the run is as good as mobile already, and cutting it is the shorter way.
_LEAST_GAIN = 1.5


@dataclasses.dataclass
class Training:
    """A model is a row of its `run` (None for the original), its `cut` and its `stages`."""

    config: ExperimentConfig
    run: RunDirectory
    macs: float
    options: CompressOptions
    journal: Journal
    budget: Budget
    on_progress: Callable[[Progress], None] | None

    @functools.cached_property
    def families(self) -> dict[str, float]:
        """The cost reduction that each starts at."""
        first = {policy.OWN: policy.first_reduction(self.options.max_drop, self.options.objective)}
        try:
            gain = self._students_gain() or 0
        except Exception as error:  # Whatever is wrong with a student, the run can still be cut.
            logger.warning("No mobile student is tried: %s", error)
            return first
        return first | {policy.STUDENT: gain} if gain >= _LEAST_GAIN else first

    def cut_for(self, plan: Plan) -> Row:
        """The input's `size`, the `ratios` of channels and the `blocks` that the model gives up."""
        if earlier := self._made(plan):
            return earlier["cut"]
        size = self.config.task.model.input_size or []
        if plan.family == policy.STUDENT:
            least = min(self._students_tried(), default=plan.cost_reduction)
            shrinking = plan.cost_reduction / least if self.options.objective == "latency" else 1
            cut = Cut(student.size_at(size, shrinking))
        elif plan.cost_reduction > 1:
            cut = self._survey.cut(plan.cost_reduction)
        else:
            cut = Cut((size[0], size[1]))
        return dataclasses.asdict(cut) | {"size": list(cut.size)}

    def model_for(self, plan: Plan, cut: Row) -> Row:
        model: Row = {"run": None, "cut": cut, "stages": []}
        if earlier := self._made(plan):
            model = {key: earlier[key] for key in model}
        elif plan.family == policy.STUDENT:
            model = self._student(plan, model)
        elif plan.cost_reduction > 1:
            cutting = functools.partial(self._recipes(plan).cutting, cut["ratios"])
            model = self._trained(plan, model, cutting, _CUT_SHARE)
        if plan.form != policy.TRAINED:
            return model
        quantizing = functools.partial(self._recipes(plan).quantizing, self.options.format)
        return self._trained(plan, model, quantizing, _INT8_SHARE)

    def config_of(self, plan: Plan, model: Row) -> ExperimentConfig:
        """One that trains the model again."""
        if not model["stages"]:
            return self.config
        return resolving.resolve(self._recipes(plan).config(Cut(**model["cut"]), model["stages"]))

    def discard_leftovers(self) -> None:
        """Clears the next candidate's folder, which may hold the start of another plan's run."""
        shutil.rmtree(self._next_run, ignore_errors=True)

    @property
    def _next_run(self) -> Path:
        return self.journal.folder / f"{len(self.journal.rows)}-run"

    def _made(self, plan: Plan) -> Row | None:
        rows = (row for row in self.journal.rows if not row["error"])
        return next((row for row in rows if plan_of(row).has_model_of(plan)), None)

    def _student(self, plan: Plan, model: Row) -> Row:
        """Only the first starts afresh: the minutes that are left would not teach another."""
        recipes = self._students_recipes
        if (first := self._first_student()) is None:
            return self._trained(plan, model, recipes.teaching, _STUDENT_SHARE)
        begun = model | {"run": first["run"], "stages": recipes.at_full_size(first["stages"])}
        return self._trained(plan, begun, recipes.shrinking, _CUT_SHARE)

    def _first_student(self) -> Row | None:
        taught = (r for r in self.journal.rows if r["family"] == policy.STUDENT and not r["error"])
        return next(taught, None)

    def _trained(
        self, plan: Plan, model: Row, stages: Callable[[int], list[Stage]], share: float
    ) -> Row:
        """`model` after `stages`, which get `share` of a candidate's time."""
        run, recipes = RunDirectory(self._next_run), self._recipes(plan)
        start = self.journal.folder / model["run"] if model["run"] else None

        def config(count: int) -> ExperimentConfig:
            return recipes.config(Cut(**model["cut"]), stages(count), start)

        if run.params.exists():
            # As it began, whatever the time that is left now.
            own = run.config()
        else:
            own = config(recipes.affordable_steps(config, self.budget.end_of_training(share)))
        count = own.stages[-1].trainer["train_steps"]
        logger.info("Training candidate %d for %d steps.", len(self.journal.rows), count)
        run_experiment(own, run.path, "train", on_progress=self.on_progress)
        return model | {"run": run.path.name, "stages": model["stages"] + own.as_dict()["stages"]}

    def _recipes(self, plan: Plan) -> Recipes:
        return self._students_recipes if plan.family == policy.STUDENT else self._own_recipes

    @functools.cached_property
    def _own_recipes(self) -> Recipes:
        return Recipes.of_run(self.config, self.run)

    @functools.cached_property
    def _students_recipes(self) -> Recipes:
        config = student.config_for(self.config)
        assert config is not None
        first = self._first_student()
        begun = RunDirectory(self.journal.folder / first["run"] if first else self._next_run)
        if begun.params.exists():
            # The starter may have other weights by now, and later students go on from the first.
            config.task = begun.config().task
        unlabelled = self.config.task.unlabelled_data.input_path
        return Recipes.of_student(resolving.resolve(config), self.run, unlabelled)

    @functools.cached_property
    def _survey(self) -> Survey:
        logger.info("Measuring where the model spends its time, and what it can spare.")
        faster = min(self.journal.rows[:2], key=self.journal.cost)["number"]
        timed = self.journal.export_of(faster) if self.options.objective == "latency" else None
        return Survey(self.config, self.run.find_checkpoint()[1], timed)

    def _students_tried(self) -> Sequence[float]:
        return [r["cost_reduction"] for r in self.journal.rows if r["family"] == policy.STUDENT]

    def _students_gain(self) -> float | None:
        """Measured on an untrained one, so that no minute goes to a student that is no faster."""
        if tried := self._students_tried():
            return tried[0]
        if (config := student.config_for(self.config)) is None:
            return None
        baseline, is_timed = self.journal.rows[0], self.options.objective == "latency"
        with tempfile.TemporaryDirectory() as scratch:
            file = student.write_untrained(
                resolving.resolve(config), self.macs, self.options.format, Path(scratch)
            )
            if file is None:
                return None
            if not is_timed:
                return baseline["bytes"] / file.stat().st_size
            return baseline["latency_ms"] / measuring.latency_ms(
                file.parent, self.journal.export_of(0), baseline["latency_ms"], self.options
            )
