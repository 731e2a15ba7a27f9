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
from hedgerow.errors import UserError, some
from hedgerow.evaluation import chance, comparison, outside_scoring, predictors, trained
from hedgerow.evaluation.comparison import Contender
from hedgerow.inference import exports
from hedgerow.inference.thresholds import Thresholds
from hedgerow.privacy import ledger
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks import resolving
from hedgerow.tasks.image_task import ImageTask

logger = logging.getLogger(__name__)


def evaluate(
    path: Path,
    overrides: Sequence[str] = (),
    checkpoint: str | None = None,
    data: Sequence[str] = (),
) -> dict[str, Any]:
    """Scores the model at `path` on the validation data, and on the test data if there is any.

    With `data`, its validation and test splits are scored. Of a source that has no validation
    split, that is every image that the model has not been trained on.
    """
    if data:
        overrides = [json.dumps(_keys_for(data, path)), *overrides]
    if path.is_file():
        results = _of_outside_file(path, overrides, checkpoint)
    elif exports.has_model_file(path) and (report := exports.report_of(path)):
        results = {name: report[name] for name in ("experiment", "step", "format", "precision")}
        results |= _of_any_model(path, overrides, checkpoint, bool(data))
    else:
        run = RunDirectory.finished(path)
        config = run.config(overrides)
        step, prefix = run.find_checkpoint(checkpoint)
        task = resolving.task_of(config)
        if data and not comparison.reads_new_data(resolving.as_image_task(task)):
            # With classes that the model lacks there is no loss, but there are scores.
            results = {"experiment": config.experiment, "step": step}
            results |= _of_any_model(path, overrides, checkpoint, True)
        else:
            splits = _splits(task)
            model = opening.load_model(task, prefix)
            # Thresholds that were chosen on the very data would flatter the counts.
            stored = (exports.report_of(path) or run.read_results()) if data else {}
            chosen = stored.get("validation", {}).get("thresholds")
            fixed = Thresholds.from_dict(chosen) if chosen else None
            results = trained.results(config, task, model, step, splits, fixed)
        results |= ledger.report(prefix)
    if "validation" not in results and "test" not in results:
        place = "--data" if data else "task.validation_data.input_path"
        raise UserError(
            f"there is nothing to score. Set {place} to images that are not trained on."
        )
    chance.warn_if_near(results.get("validation") or results["test"])
    return results


def evaluate_both(
    old: Path, new: Path, overrides: Sequence[str], checkpoint: str | None, data: Sequence[str]
) -> dict[str, Any]:
    """Compares two models on the images of `data`, by default the new one's, that neither saw."""
    if files := [path for path in (old, new) if path.is_file()]:
        raise UserError(
            f"{files[0]} does not say what it was trained on. Give its export's folder."
        )
    if not data:
        configs = [RunDirectory.finished(path).config() for path in (old, new)]
        _check_one_task(old, new, [config.task.task_name for config in configs])
        own = keys.unnest(configs[1].as_dict())
        overrides = [json.dumps(roles.having(Role.PLACE | Role.LAYOUT, own)), *overrides]
    both = []
    for path in (old, new):
        own_keys = [json.dumps(_keys_for(data or [""], path)), *overrides]
        both.append(predictors.open_model(path, own_keys, checkpoint))
    _check_one_task(old, new, [f"{p.task.codec.task} by {p.task.main_metric}" for _, p in both])
    return comparison.compare(
        Contender.on_new_data(str(old), *both[0]), Contender.on_new_data(str(new), *both[1])
    )


def _check_one_task(old: Path, new: Path, tasks: Sequence[str]) -> None:
    if tasks[0] != tasks[1]:
        raise UserError(f"{old} and {new} are for {' and '.join(tasks)}. Give two of one task.")


def _of_any_model(
    path: Path, overrides: Sequence[str], checkpoint: str | None, is_new_data: bool
) -> dict[str, Any]:
    config, predictor = predictors.open_model(path, overrides, checkpoint)
    if not is_new_data:
        return _scores(predictor)
    model = Contender.on_new_data(str(path), config, predictor)
    if model.lacks:
        logger.warning("%s lacks %s, which counts as missed.", path, some(model.lacks))
    return _scores(model.predictor) | ({"lacks": model.lacks} if model.lacks else {})


def _keys_for(data: Sequence[str], model: Path) -> dict[str, Any]:
    """Returns the keys that put `data` in the place of the model's own."""
    if model.is_file():
        return {"task.validation_data.input_path": which_task.as_key(data)}
    run = RunDirectory.finished(model)
    stored = keys.unnest(yaml_text.read(run.params).value) if run.params.exists() else {}
    emptied = dict.fromkeys(roles.having(Role.PLACE, stored), "")
    usual = {f"task.{split}_data.split": split for split in SPLITS}
    # With `split_from` stated, the user may choose another `group_by` for this data.
    own = {"task.train_data.input_path": which_task.as_key(data), "task.split_from": str(run.path)}
    return emptied | usual | own


def _of_outside_file(
    path: Path, overrides: Sequence[str], checkpoint: str | None
) -> dict[str, Any]:
    if not exports.is_outside(path):
        raise UserError(f"{path} does not say where its data lies. Give the export's folder.")
    if checkpoint:
        raise UserError(f"{path} has one set of weights. Remove --checkpoint.")
    predictor, scaling = outside_scoring.open_classifier(path, overrides)
    return {"file": str(path), "scaling": scaling} | _scores(predictor)


def _scores(predictor: predictors.Predictor) -> dict[str, Any]:
    params = predictor.task.data.given.params
    return {split: predictor.score(params(split)) for split in _splits(predictor.task)}


def _splits(task: Task) -> list[str]:
    """Returns the splits to score. Without the training data, those are the ones named apart."""
    if isinstance(task, ImageTask):
        task.data.hides_private_splits = False  # The scores are shown, and not stored.
    every = {split: getattr(task.config, f"{split}_data") for split in ("validation", "test")}
    own = [split for split, params in every.items() if params.input_path]
    found = []
    for split, params in every.items():
        try:
            if task.has_data(params):
                found.append(split)
        except UserError as error:
            if split in own or not own:
                raise
            logger.warning("The %s data is not scored: %s", split, error)
    return found
