"""Checks that an exported file scores about as well as the checkpoint that it came from."""

import dataclasses
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras

from hedgerow.configs import overrides
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.data import secrecy
from hedgerow.errors import UserError
from hedgerow.evaluation import predictors
from hedgerow.evaluation.predictors import Predictor
from hedgerow.runs import opening
from hedgerow.tasks import resolving
from hedgerow.tasks.image_task import ImageTask

logger = logging.getLogger(__name__)

DEFAULT_MAX_DROP = 2.0
_TRAINING_IMAGES = 64
# The share of its training score that a broken file loses. Rounding costs a model more on images
# that it knows by heart than on others.
_BROKEN_FROM = 0.1
# With `task.model` and `task.techniques`, these decide what a model makes of an image.
_RESIZING_KEYS = ("aug_crop", "center_crop_fraction")

Figures = dict[str, Any]


def usual_limit(examples: int, points: float = DEFAULT_MAX_DROP) -> float:
    """Returns the points that a file may lose: `points`, or one example's worth if that is more."""
    return max(points, round(100 / examples + 0.005, 2))


@dataclasses.dataclass(frozen=True)
class Drop:
    """A file's score beside its checkpoint's, with the points that it may lose."""

    metric: str
    checkpoint: float
    exported: float
    limit: float
    images: str = "validation"

    @property
    def points(self) -> float:
        return round(100 * (self.checkpoint - self.exported), 6)

    @property
    def is_allowed(self) -> bool:
        return self.points <= self.limit

    def __str__(self) -> str:
        return (
            f"on the {self.images} images, the export's {self.metric} is {self.exported:.4f} and "
            f"the checkpoint's {self.checkpoint:.4f}: a drop of {self.points:.2f} points, where "
            f"{self.limit:g} are allowed."
        )


@dataclasses.dataclass(frozen=True)
class Baseline:
    """The checkpoint as it was trained, with its figures on the export's validation data."""

    predictor: Predictor
    figures: Figures
    changed: list[str]
    """The keys that the export overrides, and that the checkpoint was scored without."""

    @classmethod
    def measure(
        cls, trained: ExperimentConfig, task: ImageTask, model: tf_keras.Model, prefix: Path
    ) -> "Baseline":
        """Scores the checkpoint as it was `trained`, though `task` and `model` have overrides."""
        config = trained.replace()
        config.task = task.config.replace()
        config.task.model, config.task.techniques = trained.task.model, trained.task.techniques
        for key in _RESIZING_KEYS:
            if key in trained.task.validation_data.schema():
                kept = getattr(trained.task.validation_data, key)
                setattr(config.task.validation_data, key, kept)
        own = resolving.as_image_task(resolving.task_of(config))
        old, new = (overrides.unnest(each.config.as_dict(), "task.") for each in (own, task))
        changed = [key for key in old | new if old.get(key) != new.get(key)]
        if changed or task.target_resizing:
            task, model = own, opening.load_model(own, prefix)
        logger.info("Scoring the checkpoint on the validation data.")
        predictor = predictors.of_model(task, model)
        return cls(predictor, predictor.score(task.config.validation_data), changed)

    def drop(self, file: Predictor, figures: Figures, limit: float | None) -> Drop:
        """Returns the drop by which to judge a file that has those validation `figures`.

        Under 50 images, one close call is worth more than the default limit, and a broken file may
        score well by luck. One image may then be lost, if the training images show the file sound.
        """
        metric, widened = file.task.main_metric, usual_limit(figures["examples"])
        drop = Drop(metric, self.figures[metric], figures[metric], DEFAULT_MAX_DROP)
        if limit is not None:
            return dataclasses.replace(drop, limit=limit)
        if widened == DEFAULT_MAX_DROP or not (in_training := self._drop_in_training(file)):
            return drop
        drop = dataclasses.replace(drop, limit=widened)
        return in_training if drop.is_allowed and not in_training.is_allowed else drop

    def _drop_in_training(self, file: Predictor) -> Drop | None:
        """Scores both on some training images. Returns None if those are absent or private."""
        task, metric = file.task, file.task.main_metric
        if secrecy.has_private_data(task.config):
            return None
        try:
            feed = task.evaluation_feed(task.config.train_data)
        except UserError:
            return None
        count = min(feed.steps, math.ceil(_TRAINING_IMAGES / feed.batch_size))
        batches = np.linspace(0, feed.steps - 1, count).astype(int).tolist()
        before, after = (
            each.score(each.task.config.train_data, batches) for each in (self.predictor, file)
        )
        points = max(DEFAULT_MAX_DROP, round(100 * _BROKEN_FROM * before[metric], 2))
        limit = usual_limit(after["examples"], points)
        return Drop(metric, before[metric], after[metric], limit, "training")
