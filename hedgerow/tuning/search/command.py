"""One worker of a search: it runs trials until the study has enough."""

import contextlib
import dataclasses
import functools
import logging
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna

from hedgerow import loader
from hedgerow.configs import space as spaces
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.space import Space
from hedgerow.configs.values import make_paths_absolute
from hedgerow.errors import RunError, UserError
from hedgerow.io import files
from hedgerow.models import matching
from hedgerow.tuning.search import records, trial
from hedgerow.tuning.search import study as studies
from hedgerow.tuning.search.records import FAILED, FINISHED, REJECTED, RUNNING, STOPPED

logger = logging.getLogger(__name__)

_REJECTIONS_IN_A_ROW = 100
_FAILURES_AT_THE_START = 5
_SECONDS_TO_PROPOSE = 120
_TRIALS_BEFORE_STOPPING = 4


def search(
    config: ExperimentConfig,
    space: Space,
    folder: Path,
    trials: int,
    storage: str | None,
    set_up: Callable[[], None],
) -> dict[str, Any]:
    """Runs trials until the study has `trials`, and returns them with the best one's number."""
    if config.task.differential_privacy_config:
        logger.warning("Each trial spends its own ε, and the search's choice is not private.")
    if (folder / "params.yaml").exists() or folder.is_file():
        raise UserError(f"{folder} is a file or a training run. Give a new folder as --model_dir.")
    trial.check(_absolute(config), set_up)
    folder.mkdir(parents=True, exist_ok=True)
    with studies.opened(folder, storage, space, config) as study:
        worker = _Worker(study, _absolute(config), space, folder, set_up)
        worker.run_until(trials)
        return worker.conclude()


def _absolute(config: ExperimentConfig) -> ExperimentConfig:
    make_paths_absolute(config := config.replace())
    return config


@dataclasses.dataclass
class _Worker:
    study: optuna.Study
    config: ExperimentConfig
    space: Space
    folder: Path
    set_up: Callable[[], None]
    _bare_since: dict[int, float] = dataclasses.field(default_factory=dict)

    def run_until(self, wanted: int) -> None:
        """Runs trials until `wanted` have ended, not counting rejected or abandoned ones."""
        first = len(self.study.get_trials(deepcopy=False))
        self.study.sampler = self._sampler_for(first)
        while True:
            self._give_up_on_the_dead()
            states = [records.state_of(each) for each in self.study.get_trials(deepcopy=False)]
            ended = [state for state in states if state in (FINISHED, STOPPED, FAILED)]
            # Only since this worker began, since the user may have mended the cause.
            recent = [state for state in states[first:] if state in (FINISHED, STOPPED, FAILED)]
            is_hopeless = recent == [FAILED] * _FAILURES_AT_THE_START or (
                states[first:][-_REJECTIONS_IN_A_ROW:] == [REJECTED] * _REJECTIONS_IN_A_ROW
            )
            if len(ended) >= wanted:
                return
            if is_hopeless:
                logger.warning(
                    "Giving up after %d of %d trials: the latest candidates were all %s.",
                    *(len(ended), wanted, states[-1]),
                )
                return
            if len(ended) + states.count(RUNNING) >= wanted:
                # The others have the rest in hand, unless one of them dies.
                time.sleep(1)
                continue
            try:
                self.study.optimize(self._try, 1, catch=[RunError], callbacks=[self._note])
            except ValueError as error:
                if "Cannot tell a FAIL trial" not in str(error):
                    raise
                logger.warning("This worker stalled for so long that its trial was given up.")

    def conclude(self) -> dict[str, Any]:
        rows, best = self._write()
        if best is not None:
            return {"metric": self.study.user_attrs["metric"], "best": best, "trials": rows}
        if errors := [row["error"] for row in rows if row["error"]]:
            raise RunError(f"no trial finished. The last error was: {errors[-1]}")
        nearest = min(self.study.trials, key=lambda each: each.user_attrs.get("excess", 1e30))
        costs = ", ".join(
            f"{name} {nearest.user_attrs['costs'][name]:,.6g} against {limit:,.6g}"
            for name, limit in self._limits.items()
        )
        raise RunError(
            f"none of {len(rows)} candidates met the limits. The closest had {costs}. Raise the "
            "limits, or put smaller choices in the space."
        )

    def _give_up_on_the_dead(self) -> None:
        optuna.storages.fail_stale_trials(self.study)
        # One that died before its first heartbeat never goes stale.
        for each in self.study.get_trials(False, [optuna.trial.TrialState.RUNNING]):
            seen = self._bare_since.setdefault(each.number, time.monotonic())
            if not each.params and time.monotonic() - seen > _SECONDS_TO_PROPOSE:
                self.study.tell(
                    each.number, state=optuna.trial.TrialState.FAIL, skip_if_finished=True
                )

    @functools.cached_property
    def _sampler_for(self) -> Callable[[int], optuna.samplers.BaseSampler]:
        return studies.samplers(self.space, self.config.runtime.seed)

    @property
    def _limits(self) -> dict[str, float]:
        return {name: limit for name, limit in self.space.settings.limits.items() if limit}

    def _try(self, own: optuna.Trial) -> list[float]:
        self.study.sampler = self._sampler_for(own.number)
        kinds = studies.distributions_of(self.space)
        values = studies.values_of({key: _suggest(own, key, kind) for key, kind in kinds.items()})
        make = functools.partial(spaces.applied, self.config, values)
        second = self.space.second_objective
        timed = "latency_ms" in (second, *self._limits)
        folder = self.folder / "trials" / str(own.number)
        curve: list[float] = []
        with contextlib.closing(trial.messages(make, folder, timed, self.set_up)) as messages:
            for kind, value in messages:
                if kind == "costs":
                    own.set_user_attr("costs", value)
                    own.set_user_attr("cost", cost := [value[second]] if second else [])
                    excess = max((value[k] / limit for k, limit in self._limits.items()), default=0)
                    if excess > 1:
                        own.set_user_attr("excess", excess)
                        # Below any metric, and lower the further over: samplers learn from it.
                        return [-excess, *(1e30 for _ in cost)]
                elif kind == "validation":
                    own.set_user_attr("curve", curve := [*curve, value])
                    if self._is_behind(curve, cost):
                        raise optuna.TrialPruned
                elif kind == "result":
                    self.study.set_user_attr("metric", value[0])
                    return [value[1], *cost]
                elif kind == "error":
                    own.set_user_attr("error", value)
                    break
        raise RunError

    def _is_behind(self, curve: list[float], cost: list[float]) -> bool:
        """Whether a trial is below the median of those that cost no more, at the same point."""
        # Optuna's own median rule takes one objective only.
        rivals = [
            max(theirs[: len(curve)])
            for each in self.study.get_trials(deepcopy=False)
            if records.state_of(each) == FINISHED
            and len(theirs := each.user_attrs.get("curve", ())) > len(curve) >= len(theirs) / 4
            and each.values[1:] <= cost
        ]
        enough = self.space.settings.early_stopping and len(rivals) >= _TRIALS_BEFORE_STOPPING
        return enough and max(curve) < statistics.median(rivals)

    def _note(self, _: optuna.Study, ended: optuna.trial.FrozenTrial) -> None:
        row = records.row_of(ended)
        best = self._write()[1] if row["state"] != REJECTED else None
        shown = "-" if row["metric"] is None else f"{row['metric']:.4f}"
        costs = "  ".join(f"{k} {row[k]:,.10g}" for k in records.COST_NAMES if row[k] is not None)
        ending = row["error"] or ("" if best is None else f"best: trial {best}")
        logger.info(
            "trial %3d  %-13s  %6s  %s  %s", row["trial"], row["state"], shown, costs, ending
        )

    def _write(self) -> tuple[list[records.Row], int | None]:
        cost = self.space.second_objective or next(iter(self._limits), "macs")
        rows = records.write(self.study, self.folder, cost)
        finished = [row for row in rows if row["state"] == FINISHED]
        if not finished:
            return rows, None
        best = max(finished, key=lambda row: (row["metric"], -row[cost]))["trial"]
        config = spaces.applied(self.config, studies.values_of(self.study.trials[best].params))
        make_paths_absolute(config)
        # A stored config states every key, so those that the weights choose are chosen now.
        if matching.pending(config.task):
            from hedgerow.models import pretrained  # Loads TensorFlow.

            pretrained.settle(config.task)
        files.write_text(self.folder / "best.yaml", loader.dump(config, relative=True))
        return rows, best


def _suggest(own: optuna.Trial, key: str, kind: Any) -> Any:
    if hasattr(kind, "choices"):
        return own.suggest_categorical(key, kind.choices)
    suggest: Any = own.suggest_int if isinstance(kind.low, int) else own.suggest_float
    return suggest(key, kind.low, kind.high, step=kind.step, log=kind.log)
