"""Measures what each layer alone loses under each kind of compression, and suggests a config."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hedgerow import loader
from hedgerow.compression import ablation
from hedgerow.configs import yaml_text
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import UserError
from hedgerow.evaluation import predictors
from hedgerow.graph import rounding
from hedgerow.io import files
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks import resolving
from hedgerow.tuning import tables

logger = logging.getLogger(__name__)

_SPARSITIES = (0.5, 0.8, 0.9)
_FILTER_SHARES = (0.25, 0.5)
_DEFAULT_MAX_DROP = 2.0
_MOST_EXAMPLES = 512

Row = dict[str, Any]


def sensitivity(
    model_dir: Path,
    output: Path,
    max_drop: float | None = None,
    overrides: Sequence[str] = (),
    checkpoint: str | None = None,
) -> dict[str, Any]:
    """Writes `sensitivity.csv`, `sensitivity.png` and `suggested.yaml`. Losses are in points."""
    run = RunDirectory.of_model(model_dir)
    config = run.config(overrides)
    if output.is_file():
        raise UserError(f"{output} is a file. Give a folder as --output.")
    if config.task.differential_privacy_config:
        raise UserError(
            f"{run.path} is private, and these scores would read its data. Measure on public data: "
            "--params_override=task.differential_privacy_config=null,task.train_data.input_path=PATH."
        )
    task = resolving.as_image_task(resolving.task_of(config))
    params = config.task.validation_data
    feed = task.evaluation_feed(params)
    prefix = run.find_checkpoint(checkpoint)[1]
    model = rounding.strip(opening.load_model(task, prefix))[0]
    trials = ablation.Ablations(
        model, task.evaluation_feed(config.task.train_data).batch(0)["image"]
    )
    predictor = predictors.of_model(task, trials.model)
    batches = np.unique(
        np.linspace(0, feed.steps - 1, max(1, _MOST_EXAMPLES // feed.batch_size)).astype(int)
    )

    def score(changes: ablation.Changes) -> float:
        with ablation.applied(changes):
            return predictor.score(params, batches.tolist())[task.main_metric]

    baseline, rows = score([]), []
    for number, layer in enumerate(trials.layers, 1):
        logger.info("Layer %d of %d: %s.", number, len(trials.layers), layer.name)
        tried = {f"sparsity_{share}": trials.sparse(layer, share) for share in _SPARSITIES}
        tried |= {f"filters_{share}": trials.narrow(layer, share) for share in _FILTER_SHARES}
        tried["int8"] = trials.int8(layer)
        lost = {k: round(100 * (baseline - score(c)), 2) if c else None for k, c in tried.items()}
        rows.append({"layer": layer.name, **lost})
    tables.write_csv(output / "sensitivity.csv", rows)
    with files.replacing(output / "sensitivity.png") as draft:
        _plot(rows, task.main_metric).savefig(draft)
    limit = _DEFAULT_MAX_DROP if max_drop is None else max_drop
    files.write_text(output / "suggested.yaml", _suggestion(config, prefix, rows, limit))
    return {"metric": task.main_metric, "baseline": baseline, "layers": rows, "output": str(output)}


def _suggestion(config: ExperimentConfig, prefix: Path, rows: list[Row], limit: float) -> str:
    """A config that fine-tunes `prefix` in int8, with each layer as sparse as `limit` allows."""
    by_level: dict[float, list[str]] = {}
    for row in rows:
        too_much = min((s for s in _SPARSITIES if row[f"sparsity_{s}"] > limit), default=1)
        if borne := [share for share in _SPARSITIES if share < too_much]:
            by_level.setdefault(borne[-1], []).append(row["layer"])
    techniques: list[dict[str, Any]] = [
        {"type": "magnitude_pruning", "final_sparsity": level, "layers": names}
        for level, names in sorted(by_level.items())
    ]
    techniques.append(
        {"type": "quantization", "exclude": [r["layer"] for r in rows if r["int8"] > limit]}
    )
    keys = yaml_text.parse(loader.dump(config), "").value
    if config.task.unlabelled_data.input_path:
        # The unlabelled images keep their teacher.
        techniques += [t for t in keys["task"]["techniques"] if t["type"] == "distillation"]
    keys["task"] |= {
        "init_checkpoint": str(prefix.absolute()),
        "init_checkpoint_modules": "all",
        "split_from": None,
        "techniques": techniques,
    }
    keys["task"]["model"]["widths"] = {}
    fragile = [row["layer"] for row in rows if (row[f"filters_{_FILTER_SHARES[0]}"] or 0) > limit]
    alternative = yaml_text.dump({"exclude": fragile}).replace("\n", " ").strip()
    return (
        "# Sparsity shrinks the zipped file. For a faster one, put this in its place:\n"
        f"#   - {{type: filter_pruning, {alternative}}}\n{yaml_text.dump(keys)}"
    )


def _plot(rows: list[Row], metric: str) -> Figure:
    figure = Figure(figsize=(11, 1.5 + 0.25 * len(rows)), layout="constrained")
    kinds = {"sparsity": "weights zeroed", "filters": "filters removed", "int8": "int8"}
    for axes, (kind, title) in zip(figure.subplots(1, 3, sharey=True), kinds.items(), strict=True):
        columns = [key for key in rows[0] if key.startswith(kind)]
        height = 0.8 / len(columns)
        for place, key in enumerate(columns):
            centres = np.arange(len(rows)) - 0.4 + (place + 0.5) * height
            share = key.partition("_")[2]
            label = f"{float(share):.0%}" if share else None
            axes.barh(centres, [row[key] or 0 for row in rows], height, label=label)
        axes.set(title=title, xlabel=f"points of {metric} lost", ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), [row["layer"] for row in rows], fontsize=8)
        if len(columns) > 1:
            axes.legend()
    return figure
