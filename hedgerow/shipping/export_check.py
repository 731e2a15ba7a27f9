"""Checks that an exported file scores about as well as the checkpoint that it came from."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tf_keras

from hedgerow.configs import overrides
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.errors import RunError, some
from hedgerow.evaluation import predictors
from hedgerow.runs import opening
from hedgerow.tasks import resolving
from hedgerow.tasks.image_task import ImageTask

logger = logging.getLogger(__name__)

DEFAULT_MAX_DROP = 2.0
# With `task.model` and `task.techniques`, these decide what a model makes of an image.
_RESIZING_KEYS = ("aug_crop", "center_crop_fraction")

Figures = dict[str, Any]


def usual_limit(examples: int, points: float = DEFAULT_MAX_DROP) -> float:
    """Returns the points that a file may lose: `points`, or one example's worth if that is more."""
    return max(points, round(100 / examples + 0.005, 2))


@dataclasses.dataclass(frozen=True)
class Baseline:
    """The checkpoint's figures, on the data that the export is scored on."""

    metric: str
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
        if changed := [key for key in old | new if old.get(key) != new.get(key)]:
            task, model = own, opening.load_model(own, prefix)
        logger.info("Scoring the checkpoint on the validation data.")
        figures = predictors.of_model(task, model).score(task.config.validation_data)
        return cls(task.main_metric, figures, changed)

    def drop(self, exported: Figures) -> float:
        """Returns the points of the main metric by which `exported` lies below the checkpoint."""
        return round(100 * (self.figures[self.metric] - exported[self.metric]), 6)

    def check(self, exported: Figures, limit: float | None, advice: Callable[[], str]) -> float:
        """Returns the limit that applies, and raises `RunError` if the drop is above it."""
        metric, drop = self.metric, self.drop(exported)
        if limit is None:
            limit = usual_limit(exported["examples"])
        if drop > limit:
            blame = f"The run was trained with another {some(self.changed)}: undo that first. "
            raise RunError(
                f"the export's {metric} is {exported[metric]:.4f} and the checkpoint's "
                f"{self.figures[metric]:.4f}: a drop of {drop:.2f} points, where {limit:g} are "
                f"allowed. Nothing was written. {blame if self.changed else ''}{advice()}"
            )
        return limit
