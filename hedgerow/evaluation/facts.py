"""Gathers the facts on a trained model that its verdict rests on."""

from collections.abc import Mapping
from typing import Any

from hedgerow.data import split_file
from hedgerow.data.order import sample
from hedgerow.data.records import typical_size
from hedgerow.evaluation.predictors import Predictor
from hedgerow.evaluation.verdict import Facts, Figures
from hedgerow.runs.directory import RunDirectory
from hedgerow.runs.history import History
from hedgerow.tasks import sizing
from hedgerow.tasks.image_task import ImageTask

_TRAINING_IMAGES = 64


def gather(task: ImageTask, run: RunDirectory, scores: Mapping[str, Any], **more: Any) -> Facts:
    """Joins the `validation` and `test` figures of `scores` with what the run and its data show."""
    training, metric = task.dataset(task.config.train_data), task.main_metric
    labels, logged = task.data.statistics(training), History(run.metrics).read()
    (width, height), channels = task.canvas, task.channels
    has_detail = max(typical_size(training)) >= 1.4 * max(width, height)
    larger = sizing.input_size(width, height, 2 * width * height)[:2]
    return Facts(
        metric=metric,
        validation=scores["validation"],
        test=scores.get("test"),
        split=split_file.read(run.path),
        class_counts={} if labels["unit"] == "pixels" else labels["classes"],
        curve=[entry[metric] for entry in logged if entry["split"] == "validation"],
        losses=[e["loss"] for e in logged if e["split"] == "train" and "loss" in e],
        small_side=task.statistics(training).get("small (5%) box side on the input"),
        larger_input=[*larger, channels] if has_detail else None,
        **more,
    )


def on_training_images(predictor: Predictor) -> Figures:
    """Scores a model on a sample of the images that it was trained on."""
    task = predictor.task
    feed = task.evaluation_feed(task.config.train_data)
    scorer, codec = task.build_scorer(task.config.train_data), predictor.codec or task.codec
    assert scorer is not None
    for index in sample(range(len(feed.dataset.records)), _TRAINING_IMAGES):
        if (example := feed.example(index))["weight"]:
            outputs = predictor.run(example["image"][None])
            scorer.add(index, codec.finish({name: each[0] for name, each in outputs.items()}))
    return scorer.result(scorer.rows())
