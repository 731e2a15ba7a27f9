"""Writes the table and the plot of a search's trials."""

import json
from pathlib import Path
from typing import Any

import optuna
from matplotlib.figure import Figure
from optuna.trial import FrozenTrial, TrialState

from hedgerow.io import files
from hedgerow.tuning import tables

Row = dict[str, Any]
COST_NAMES = ("macs", "parameters", "latency_ms")
FINISHED, STOPPED, REJECTED, FAILED, LOST, RUNNING = (
    "finished", "stopped early", "rejected", "failed", "lost", "running"
)  # fmt: skip


def state_of(trial: FrozenTrial) -> str:
    if trial.state == TrialState.COMPLETE:
        return REJECTED if "excess" in trial.user_attrs else FINISHED
    if trial.state == TrialState.FAIL:
        # With no error, its worker was stopped or killed.
        return FAILED if "error" in trial.user_attrs else LOST
    return STOPPED if trial.state == TrialState.PRUNED else RUNNING


def row_of(trial: FrozenTrial) -> Row:
    known = trial.user_attrs
    latest = known.get("curve", [None])[-1]
    return {
        "trial": trial.number,
        "state": state_of(trial),
        "metric": trial.values[0] if state_of(trial) == FINISHED else latest,
        **{name: known.get("costs", {}).get(name) for name in COST_NAMES},
        "error": known.get("error"),
    }


def write(study: optuna.Study, folder: Path, cost: str) -> list[Row]:
    """Writes `trials.csv` and `pareto.png`, and returns the rows."""
    trials = study.get_trials(deepcopy=False)
    rows = [row_of(trial) for trial in trials]
    finished = [row for row in rows if row["state"] == FINISHED]
    for row in rows:
        row["pareto"] = row["state"] == FINISHED and not any(
            other["metric"] >= row["metric"]
            and other[cost] <= row[cost]
            and (other["metric"], other[cost]) != (row["metric"], row[cost])
            for other in finished
        )
    keys = list(study.user_attrs["request"]["space"])
    values = ({key: _shown(trial.params.get(key)) for key in keys} for trial in trials)
    tables.write_csv(folder / "trials.csv", [a | b for a, b in zip(rows, values, strict=True)])
    with files.replacing(folder / "pareto.png") as draft:
        _plot(rows, cost, study.user_attrs.get("metric", "metric")).savefig(draft)
    return rows


def _shown(param: Any) -> Any:
    value = json.loads(param) if isinstance(param, str) else param
    return value if isinstance(value, str | int | float) else param


def _plot(rows: list[Row], cost: str, metric: str) -> Figure:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for state, marker, color in ((STOPPED, "x", "silver"), (FINISHED, "o", "tab:blue")):
        own = [row for row in rows if row["state"] == state]
        axes.plot(
            [r[cost] for r in own], [r["metric"] for r in own], marker, color=color, label=state
        )
    front = sorted((row[cost], row["metric"], row["trial"]) for row in rows if row["pareto"])
    axes.step(
        [x for x, _, _ in front],
        [y for _, y, _ in front],
        where="post",
        color="tab:green",
        label="best for its cost",
    )
    for x, y, number in front:
        axes.annotate(str(number), (x, y), xytext=(-4, 6), textcoords="offset points")
    axes.set(xlabel=cost, ylabel=f"validation {metric}")
    axes.legend()
    return figure
