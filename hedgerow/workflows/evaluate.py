"""Scores a run or an export, and writes nothing."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs.task import TaskConfig
from hedgerow.core import opening
from hedgerow.core.run_directory import RunDirectory
from hedgerow.errors import UserError
from hedgerow.workflows import predictors, resolving, trained


def evaluate(
    path: Path, overrides: Sequence[str] = (), checkpoint: str | None = None
) -> dict[str, Any]:
    """The validation figures, and the test figures if there is test data."""
    if report := predictors.exported_file(path):
        config, predictor = predictors.open_model(path, overrides, checkpoint)
        results = {name: report[name] for name in ("experiment", "step", "format", "precision")}
        for split in _splits(config.task):
            params = getattr(config.task, f"{split}_data")
            if predictor.task.has_data(params):
                results[split] = predictor.score(params)
    else:
        run = RunDirectory.finished(path)
        config = run.config(overrides)
        step, prefix = run.find_checkpoint(checkpoint)
        task = resolving.task_of(config)
        splits = [
            s for s in _splits(config.task) if task.has_data(getattr(config.task, f"{s}_data"))
        ]
        results = trained.results(config, task, opening.load_model(task, prefix), step, splits)
    if "validation" not in results and "test" not in results:
        raise UserError("there is nothing to score. Set task.validation_data.input_path.")
    return results


def _splits(config: TaskConfig) -> list[str]:
    """On a machine without the training data, only the splits that have a path of their own."""
    splits = ["validation", "test"]
    own = [split for split in splits if getattr(config, f"{split}_data").input_path]
    return own if own and not os.path.exists(str(config.train_data.input_path)) else splits
