"""Scores a run, an export or another program's classifier, and writes nothing."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs import overrides as keys
from hedgerow.configs import roles, yaml_text
from hedgerow.configs.base import Role
from hedgerow.core.task import Task
from hedgerow.data import which_task
from hedgerow.data.members import SPLITS
from hedgerow.errors import UserError
from hedgerow.evaluation import chance, outside_scoring, predictors, trained
from hedgerow.inference import exports
from hedgerow.privacy import ledger
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks import resolving

logger = logging.getLogger(__name__)


def evaluate(
    path: Path,
    overrides: Sequence[str] = (),
    checkpoint: str | None = None,
    data: Sequence[str] = (),
) -> dict[str, Any]:
    """The validation figures, and the test figures if there is test data.

    With `data`, its validation and test splits are scored. Of a source that has no validation
    split, that is every image that the model has not been trained on.
    """
    if data:
        overrides = [json.dumps(_keys_for(data, path)), *overrides]
    if path.is_file():
        results = _of_outside_file(path, overrides, checkpoint)
    elif exports.has_model_file(path) and (report := exports.report_of(path)):
        config, predictor = predictors.open_model(path, overrides, checkpoint)
        results = {name: report[name] for name in ("experiment", "step", "format", "precision")}
        predictor.task.data.scores_all_new = bool(data)
        for split in _splits(predictor.task):
            results[split] = predictor.score(getattr(config.task, f"{split}_data"))
    else:
        run = RunDirectory.finished(path)
        config = run.config(overrides)
        step, prefix = run.find_checkpoint(checkpoint)
        task = resolving.task_of(config)
        if data:
            resolving.as_image_task(task).data.scores_all_new = True
        splits = _splits(task)
        results = trained.results(config, task, opening.load_model(task, prefix), step, splits)
        results |= ledger.report(prefix)
    if "validation" not in results and "test" not in results:
        raise UserError("there is nothing to score. Set task.validation_data.input_path.")
    chance.warn_if_near(results.get("validation") or results["test"])
    return results


def _keys_for(data: Sequence[str], model: Path) -> dict[str, Any]:
    """The keys that put `data` in the place of the model's own."""
    if model.is_file():
        return {"task.validation_data.input_path": which_task.as_key(data)}
    params = RunDirectory.finished(model).params
    stored = keys.unnest(yaml_text.read(params).value) if params.exists() else {}
    emptied = dict.fromkeys(roles.having(Role.PLACE, stored), "")
    usual = {f"task.{split}_data.split": split for split in SPLITS}
    return emptied | usual | {"task.train_data.input_path": which_task.as_key(data)}


def _of_outside_file(
    path: Path, overrides: Sequence[str], checkpoint: str | None
) -> dict[str, Any]:
    if not exports.is_outside(path):
        raise UserError(f"{path} does not say where its data lies. Give the export's folder.")
    if checkpoint:
        raise UserError(f"{path} has one set of weights. Remove --checkpoint.")
    predictor, scaling = outside_scoring.open_classifier(path, overrides)
    results: dict[str, Any] = {"file": str(path), "scaling": scaling}
    for split in _splits(predictor.task):
        results[split] = predictor.score(getattr(predictor.task.config, f"{split}_data"))
    return results


def _splits(task: Task) -> list[str]:
    """Those with data. On a machine without the training data, those with a path of their own."""
    every = {split: getattr(task.config, f"{split}_data") for split in ("validation", "test")}
    own = [split for split, params in every.items() if params.input_path]
    found = []
    for split, params in every.items():
        try:
            found += [split] if task.has_data(params) else []
        except UserError as error:
            if split in own or not own:
                raise
            logger.warning("The %s data is not scored: %s", split, error)
    return found
