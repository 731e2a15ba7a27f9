"""The files of a run, and the rules that keep one run from spoiling another's."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hedgerow import versions
from hedgerow.configs import loading, overrides, stored
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.values import make_paths_absolute
from hedgerow.distributed import cluster
from hedgerow.errors import UserError, some
from hedgerow.io import files, locking, storage
from hedgerow.runs.checkpoints import Checkpoints

_GARDEN_HINT = "Model Garden's checkpoints load as task.init_checkpoint."

# These change what is logged or kept or where the work is done, and the weights only by rounding.
_HARMLESS = (
    "runtime.distribution_strategy",
    "runtime.num_gpus",
    "runtime.num_cpu_devices",
    "runtime.tpu",
    "runtime.worker_timeout",
    "runtime.deterministic",
    "trainer.steps_per_loop",
    "trainer.summary_interval",
    "trainer.checkpoint_interval",
    "trainer.max_to_keep",
    "trainer.score_test_data",
    "trainer.continuous_eval_timeout",
    "trainer.train_steps",
    "task.max_unreadable_fraction",
    "task.validation_data.global_batch_size",
    "task.test_data.",
)


class RunDirectory:
    """One run's folder."""

    def __init__(self, path: str | Path) -> None:
        self.path = storage.locate(path)
        if self.path.is_file():
            raise UserError(f"{path} is not a folder. Give the run's directory.")
        storage.check_literal(self.path)
        self.params = self.path / "params.yaml"
        self.bindings = self.path / "bindings.gin"
        self.results = self.path / "results.json"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoints = Checkpoints(self.path)
        self.best = Checkpoints(self.path / "best")

    @classmethod
    def finished(cls, path: str | Path) -> "RunDirectory":
        """Where the model of the run at `path` is: there, or in its latest stage."""
        run = cls(path)
        return next((stage for stage in run._stages()[::-1] if stage.checkpoints.steps()), run)

    @classmethod
    def of_checkpoint(cls, prefix: Path) -> "RunDirectory":
        return cls(prefix.parents[1] if prefix.parent.name == "best" else prefix.parent)

    def stage(self, number: int, name: str) -> "RunDirectory":
        """The run directory of a stage, counted from 1."""
        return RunDirectory(self.path / "stages" / f"{number:02}-{name}")

    def config(self, params_overrides: Sequence[str] = ()) -> ExperimentConfig:
        """The config that the run was trained with."""
        if not self.params.exists():
            raise UserError(
                f"{self.path} is not a run: it has no params.yaml and no checkpoint to use. "
                "Give the --model_dir of a training run."
            )
        if not self.is_ours():
            raise UserError(f"{self.params} is not a hedgerow run's. {_GARDEN_HINT}")
        config = loading.load(files=[self.params], params_overrides=params_overrides)
        make_paths_absolute(config)
        if params_overrides:
            old, new = (each.task.class_names or [] for each in (self.config(), config))
            known = set(old)
            if any(name in known and name != own for own, name in zip(old, new, strict=False)):
                raise UserError(
                    f"{self.path} gives its classes in the order {some(old)}. Keep that order."
                )
        return config

    def as_begun(self, config: ExperimentConfig) -> ExperimentConfig:
        """`config`, with the defaults of the release that began the run, if it has begun."""
        has_begun = self.is_ours() and RunDirectory.finished(self.path).checkpoints.steps()
        return stored.as_begun(config, self.config()) if has_begun else config

    def is_ours(self) -> bool:
        """Model Garden's runs have a params.yaml too."""
        text = self.params.read_bytes() if self.params.exists() else b""
        return re.search(rb"(?m)^\W{0,3}format_version:", text) is not None

    def read_results(self) -> dict[str, Any]:
        """The last results written, if any."""
        try:
            results = json.loads(self.results.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        if not isinstance(results, dict) or "weights_sha256" not in results:
            return {}
        return versions.RESULTS.upgrade(results, self.results)

    def find_checkpoint(self, which: str | None = None) -> tuple[int, Path]:
        """The step and prefix of the latest checkpoint, the `best`, or that of a given step."""
        shelves = [self.best] if which == "best" else [self.checkpoints, self.best]
        if which in (None, "best"):
            if (step := shelves[0].latest()) is None:
                kind = "best checkpoint, which needs validation data" if which else "checkpoint"
                raise UserError(f"{self.path} has no {kind}. Train there first.")
            return step, shelves[0].prefix(step)
        known = {str(step): shelf.prefix(step) for shelf in shelves for step in shelf.steps()}
        if which not in known:
            raise UserError(
                f"{self.path} has no checkpoint {which}. Give `best` or one of the steps that it "
                f"has: {some(sorted(known, key=int), 20) or 'none'}."
            )
        return int(which), known[which]

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other trainers out. The chief holds the lock for all of a run's workers."""
        with contextlib.ExitStack() as held:
            cluster.on_chief(lambda: held.enter_context(locking.claimed(self.path)))
            yield

    def check_continues(self, config: ExperimentConfig, bindings: str) -> None:
        """Refuses to go on from checkpoints that other settings made."""
        if self.params.exists() and not self.is_ours():
            raise UserError(
                f"{self.params} is not a hedgerow run's, and would be replaced. Use another "
                f"--model_dir. {_GARDEN_HINT}"
            )
        self.check_holds_no_others_files()
        if not RunDirectory.finished(self.path).checkpoints.steps():
            if self.results.exists() and self.best.steps():
                raise UserError(
                    f"{self.path} has only its best checkpoint left, which training would replace. "
                    f"Use a new --model_dir, with task.init_checkpoint={self.best.folder}."
                )
            return
        before = self.config()
        old, new = _settings(before), _settings(config)
        old["gin bindings"] = self.bindings.read_text() if self.bindings.exists() else ""
        new["gin bindings"] = bindings
        steers = (
            before.trainer.early_stopping
            or before.trainer.stop_at is not None
            or (before.trainer.optimizer_config.learning_rate.type == "plateau")
        )
        harmless = _HARMLESS if steers else (*_HARMLESS, "trainer.validation_interval")
        reached = max((n for n, s in enumerate(self._stages()) if s.checkpoints.steps()), default=0)
        passed = [f"stages.{number}.trainer.train_steps" for number in range(reached)]
        changed: dict[str, str] = {}
        for key in old | new:
            shared = re.sub(r"^stages\.\d+\.", "", key)
            differs = self._movable(old.get(key)) != self._movable(new.get(key))
            if differs and (key in passed or not shared.startswith(harmless)):
                changed.setdefault(shared, key)
        if changes := [
            f"{key} was {old.get(key)!r:.60} and is now {new.get(key)!r:.60}"
            for key in changed.values()
        ]:
            raise UserError(
                f"{self.path} holds a run with other settings: {some(changes, 8)}. To go on with "
                f"it, pass --config_file={self.params}. To train its weights further under new "
                f"settings, use a new --model_dir and task.init_checkpoint={self.path}."
            )

    def check_holds_no_others_files(self) -> None:
        """Refuses a folder that is no run, and has files of the names that a run writes."""
        names = self.results, self.metrics, self.bindings, self.path / "report.html"
        taken = [path for path in names if path.exists()]
        if taken and not self.is_ours() and not self.read_results():
            raise UserError(
                f"{taken[0]} is not a hedgerow run's, and would be replaced. Use another "
                "--model_dir."
            )

    def check_same_model(self, config: ExperimentConfig) -> None:
        """Refuses to score the run's weights as a model other than the one that they belong to."""
        old, new = (overrides.unnest(each.task.as_dict()) for each in (self.config(), config))
        deciding = re.compile(r"model\.(?!detection_generator)|class_names|techniques\.\d+\.type")
        if changed := [
            key for key in old | new if deciding.match(key) and old.get(key) != new.get(key)
        ]:
            raise UserError(
                f"{self.path} was trained with another {some(f'task.{key}' for key in changed)}. "
                "Give --model_dir with no --experiment, and its own config is used."
            )

    def record(self, config: ExperimentConfig, bindings: str) -> None:
        """Stores what is needed to repeat the run."""
        files.write_text(self.params, loading.dump(config))
        if bindings:
            files.write_text(self.bindings, bindings)
        else:
            self.bindings.unlink(missing_ok=True)

    def _movable(self, value: Any) -> Any:
        """A stage names the earlier ones by paths, which change when the whole run is moved."""
        is_link = self.path.parent.name == "stages" and isinstance(value, str)
        return value.rpartition("/stages/")[2] if is_link else value

    def _stages(self) -> list["RunDirectory"]:
        return [
            RunDirectory(path.parent) for path in sorted(self.path.glob("stages/*/params.yaml"))
        ]


def _settings(config: ExperimentConfig) -> dict[str, Any]:
    """Each stage is given in full, since its stored overrides lack the keys added since."""
    stages = [
        {"name": stage.name, "task": own.task.as_dict(), "trainer": own.trainer.as_dict()}
        for stage, own in zip(config.stages, config.stage_configs(), strict=True)
    ]
    return overrides.unnest(config.as_dict() | {"stages": stages})
