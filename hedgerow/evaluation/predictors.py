"""Opens a run or an export as a function from pixels to predictions."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras

from hedgerow import processor
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.task import DataConfig
from hedgerow.core.scorer import ThresholdScorer
from hedgerow.distributed import gpus
from hedgerow.errors import UserError
from hedgerow.evaluation import stand_in
from hedgerow.export.saved_model import TensorFlowRuntime
from hedgerow.export.serving import Serving
from hedgerow.feed.batches import EvaluationFeed
from hedgerow.graph import folding
from hedgerow.inference import exports
from hedgerow.inference.codecs import ClassificationCodec, Codec, Prediction
from hedgerow.inference.model import Model
from hedgerow.inference.runtimes.runtime import Outputs, Runtime
from hedgerow.privacy import ledger
from hedgerow.runs import opening
from hedgerow.runs.directory import RunDirectory
from hedgerow.tasks import resolving, thresholds
from hedgerow.tasks.classification.outliers import CannotTellError, OutlierDetector
from hedgerow.tasks.image_task import ImageTask

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Predictor:
    """A model's runtime, with the task that reads and scores its data."""

    task: ImageTask
    runtime: Runtime
    codec: Codec | None = None
    """The file's own, if it is not the task's. Its thresholds are then the ones to count at."""

    def run(self, pixels: np.ndarray) -> Outputs:
        return self.runtime.run(pixels)

    def predictions(
        self, feed: EvaluationFeed, batches: Sequence[int] = ()
    ) -> Iterator[tuple[int, Prediction]]:
        """Each readable image's number, and what the model makes of it."""
        codec = self.codec or self.task.codec
        for step in batches or range(feed.steps):
            batch = feed.batch(step)
            rows = np.flatnonzero(batch["weight"])
            outputs = self.run(batch["image"][rows]) if len(rows) else {}
            for row, index in enumerate(batch["index"][rows].tolist()):
                yield index, codec.finish({name: values[row] for name, values in outputs.items()})

    def score(
        self,
        params: DataConfig,
        batches: Sequence[int] = (),
        on_prediction: Callable[[int, Prediction], None] | None = None,
    ) -> dict[str, Any]:
        """The task's own figures on a whole split, or on some of its `batches`."""
        feed, counter = self.task.evaluation_feed(params), self.task.build_scorer(params)
        assert counter is not None
        fixed = self.codec.thresholds if self.codec else None
        if fixed and isinstance(counter, ThresholdScorer):
            counter.fix_thresholds(fixed)
        examples = 0
        for index, prediction in self.predictions(feed, batches):
            counter.add(index, prediction)
            examples += 1
            if on_prediction:
                on_prediction(index, prediction)
        unreadable = len(self.task.unreadable(params))
        figures = counter.result(counter.rows())
        is_test = params == self.task.config.test_data != self.task.config.validation_data
        return {
            **(thresholds.without_chosen(figures) if is_test and not fixed else figures),
            "examples": examples,
            **({"unreadable": unreadable} if unreadable else {}),
        }


def of_model(task: ImageTask, model: tf_keras.Model) -> Predictor:
    return _of_serving(task, Serving(model, task.decode, model.input_shape))


def _of_serving(task: ImageTask, serving: Serving) -> Predictor:
    function = serving.function()
    return Predictor(task, TensorFlowRuntime(function.get_concrete_function(), function))


def open_run(path: Path, checkpoint: str | None = None, tells_unknown: bool = True) -> Model:
    """Opens a run's checkpoint for prediction, with thresholds that were chosen for it."""
    run = RunDirectory.finished(path)
    task = resolving.as_image_task(resolving.task_of(run.config()))
    step, prefix = run.find_checkpoint(checkpoint)
    model, codec = folding.fold(opening.load_model(task, prefix)), task.codec
    serving = Serving(model, task.decode, model.input_shape)
    if tells_unknown and isinstance(codec, ClassificationCodec):
        try:
            outliers = OutlierDetector.cached(task, model, is_private=bool(ledger.report(prefix)))
        except CannotTellError as error:
            logger.info("%s", error)
        else:
            serving = outliers.added_to(serving)
            codec = dataclasses.replace(codec, unknown_threshold=outliers.threshold)
    predictor, stored = _of_serving(task, serving), exports.report_of(path) or run.read_results()
    if stored.get("step") == step or task.codec.thresholds is None:
        figures = stored.get("validation", {})
    else:
        figures = _validated(predictor, prefix)
    return Model(codec.tuned(figures), predictor.runtime)


def _validated(predictor: Predictor, prefix: Path) -> dict[str, Any]:
    """Scores a checkpoint on its run's validation data, or returns nothing if there is none."""
    params = predictor.task.config.validation_data
    try:
        if not predictor.task.has_data(params):
            return {}
        logger.info("Choosing the thresholds of %s on the validation data.", prefix)
        return predictor.score(params)
    except UserError as error:
        logger.warning("%s gets default thresholds, since it cannot be scored: %s", prefix, error)
        return {}


def open_model(
    path: Path, overrides: Sequence[str] = (), checkpoint: str | None = None, threads: int = 0
) -> tuple[ExperimentConfig, Predictor]:
    """Opens a run or an export for scoring. With `threads` at 0, a runtime uses every core."""
    run = RunDirectory.finished(path)
    if not exports.has_model_file(path):
        config = run.config(overrides)
        task = resolving.as_image_task(resolving.task_of(config))
        return config, of_model(task, opening.load_model(task, run.find_checkpoint(checkpoint)[1]))
    if checkpoint:
        raise UserError(f"{path} is an export, which has one set of weights. Remove --checkpoint.")
    gpus.follow(overrides)
    model = exports.open_folder(path, threads or processor.cores())
    read: Callable[[Sequence[str]], ExperimentConfig] = run.config
    try:
        own = read(())
    except UserError as error:
        if not run.params.exists():
            raise
        read = functools.partial(stand_in.config_for, run.params, model.task)
        own = read(())
        logger.warning("The built-in %s task reads and scores the data: %s", model.task, error)
    config = read(overrides)
    if config.task.model != own.task.model:
        raise UserError(f"the model in {path} is fixed. Override task.model, and export again.")
    config.task.split_from = config.task.split_from or str(path.absolute())
    task = resolving.as_image_task(resolving.task_of(config))
    if (exports.report_of(path) or {}).get("target"):
        task.target_resizing = model.codec.resizing
    return config, Predictor(task, model.runtime, codec=model.codec)
