"""Scores a trained model, for `results.json`."""

from collections.abc import Mapping
from typing import Any

import tf_keras

from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.core.task import Task
from hedgerow.errors import UserError
from hedgerow.graph import cost
from hedgerow.inference.thresholds import Thresholds
from hedgerow.predicting import coco_ids
from hedgerow.runs import weights
from hedgerow.tasks import thresholds
from hedgerow.tasks.dense_task import DenseTask
from hedgerow.training.evaluator import Evaluator


def results(
    config: ExperimentConfig,
    task: Task,
    model: tf_keras.Model,
    step: int,
    splits: list[str],
    fixed: Thresholds | None = None,
) -> dict[str, Any]:
    """The model's part of `results.json`, scored on those of `splits` that there is data for.

    With `fixed`, answers are counted at those thresholds, and none are chosen.
    """
    figures = {
        "experiment": config.experiment,
        "step": step,
        "weights_sha256": weights.sha256(model),
    }
    for split in splits:
        params = getattr(config.task, f"{split}_data")
        if (split != "test" or config.trainer.score_test_data) and task.has_data(params):
            cap = config.trainer.validation_steps if split == "validation" else -1
            scored = Evaluator(task, model, params, fixed).score(cap)
            figures[split] = thresholds.without_chosen(scored) if split == "test" else scored
            figures[f"{split}_digest"] = task.digest(params)
    # A user's own task may have a model that is no graph of layers.
    if getattr(model, "inputs", None):
        figures["model"] = cost.totals(cost.by_layer(model))
    if task.techniques:
        figures["techniques"] = [{"type": t.config.type, **t.statistics()} for t in task.techniques]
    return figures


def category_ids(task: Task, known: Mapping[str, Any]) -> dict[str, Any]:
    """The key that keeps the data's own class numbers, so that `predict` need not have the data."""
    if coco_ids.KEY in known:
        return {coco_ids.KEY: known[coco_ids.KEY]}
    if not isinstance(task, DenseTask):
        return {}
    try:
        return {coco_ids.KEY: task.data.category_ids()}
    except UserError:  # A model may be scored and exported away from its training data.
        return {}
