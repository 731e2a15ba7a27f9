"""Measures, once, where a model spends its time and where it can bear a cut."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.compression import ablation, allocation
from hedgerow.compression.allocation import Cut, Sensitivities
from hedgerow.compression.channel_plan import ChannelPlan
from hedgerow.compression.reconstruction import Reconstruction
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.core import gradients
from hedgerow.data.order import sample
from hedgerow.errors import UserError
from hedgerow.evaluation import predictors
from hedgerow.graph import blocks, flat, rounding
from hedgerow.graph.flat import Node
from hedgerow.runs import opening, weights
from hedgerow.tasks import resolving
from hedgerow.tasks.dense_task import DenseTask
from hedgerow.tasks.image_task import ImageTask
from hedgerow.tuning.compress import measuring

BATCHES = 16
_SCALES = (0.86, 0.72, 0.58, 0.44)
_SAMPLE_PIXELS, _MOST_IMAGES = 1.6e6, 128


class Survey:
    """Chooses cuts by measurements on training images, which use up no validation data."""

    def __init__(self, config: ExperimentConfig, prefix: Path, timed: Path | None) -> None:
        """`timed` is an export to take each layer's time from, if latency is the objective."""
        self._config = config
        self._task = resolving.as_image_task(resolving.task_of(config))
        self._model = rounding.strip(opening.load_model(self._task, prefix))[0]
        self._pixels = self._sample(self._task)
        self._outputs = self._model(self._pixels)
        graph = flat.Graph(self._model)
        self._plan = ChannelPlan(graph, graph.calls(), allocation.TILE)
        self._times = self._layer_times(timed) if timed else None
        self._sensitivities = Sensitivities(
            self._group_sensitivities(),
            self._size_sensitivities(timed is not None),
            self._block_sensitivities(),
        )

    def cut(self, cost_reduction: float) -> Cut:
        return allocation.allocate(self._plan, self._sensitivities, self._times, cost_reduction)

    def _sample(self, task: ImageTask) -> np.ndarray:
        feed = task.evaluation_feed(task.config.train_data)
        available = len(feed.dataset.records)
        count = int(np.clip(_SAMPLE_PIXELS // math.prod(self._task.canvas), 2, _MOST_IMAGES))
        return np.stack([feed.example(n)["image"] for n in sample(range(available), count)])

    def _augmented(self) -> Iterator[tf.Tensor]:
        """Images to refit layers on. On the sample, a refit would look better than it is."""
        batches = self._task.build_inputs(self._task.config.train_data).take(BATCHES)
        return (batch["image"] for batch in batches)

    def _group_sensitivities(self) -> list[float]:
        divergence = self._task.divergence_from(self._task)
        run, found = tf.function(self._model, autograph=False), []
        repair = Reconstruction(self._plan, self._model, self._augmented())
        scores = repair.scores(np.ones(len(self._plan.coupled.fixed), bool))
        for group in self._plan.groups:
            alive = np.ones(len(scores), bool)
            alive[group[np.argsort(scores[group])[: int(allocation.TRIAL_SHARE * len(group))]]] = 0
            with ablation.applied(repair.refitted(alive)):
                found.append(_divergence(divergence, run(self._pixels), self._outputs))
        return found

    def _block_sensitivities(self) -> dict[str, float]:
        divergence, found = self._task.divergence_from(self._task), {}
        for name, branch in blocks.branches(self._plan.graph).items():
            # Whatever else reads a branch would keep it alive.
            readers = {reader.name for node in branch for reader in {*node.consumers} - branch}
            if name.startswith("backbone/") and readers == {name}:
                outputs = blocks.without(self._model, [name])(self._pixels)
                found[name] = _divergence(divergence, outputs, self._outputs)
        return found

    def _size_sensitivities(self, may_shrink: bool) -> dict[tuple[int, int], float]:
        own = self._task.canvas[::-1]
        found, step = {own: 0.0}, 32 if min(own) >= 128 else 4
        for scale in _SCALES if may_shrink else ():
            height, width = (step * max(2, round(side * scale / step)) for side in own)
            # A model that cannot take this size, or whose weights depend on it, keeps its own.
            with contextlib.suppress(UserError):
                if height * width < min(map(math.prod, found)):
                    task, model = self._at_size(height, width)
                    pixels = self._sample(task)
                    # A letterboxed image may lie elsewhere on an input of another shape.
                    is_dense = isinstance(task, DenseTask) and height * own[1] != width * own[0]
                    original = (
                        self._model(tf.image.resize(pixels, own)) if is_dense else self._outputs
                    )
                    found[height, width] = _divergence(
                        task.divergence_from(self._task), model(pixels), original
                    )
        return found

    def _at_size(self, height: int, width: int) -> tuple[ImageTask, tf_keras.Model]:
        config = self._config.replace()
        config.task.model.input_size = [height, width, self._task.channels]
        config.task.model.widths = {n.name: n.shape[-1] for n in self._plan.makers}
        task = resolving.as_image_task(resolving.task_of(config))
        task.data = self._task.data
        model, values = task.build_model(), weights.named(self._model)
        for name, variable in weights.named(model).items():
            if variable.shape != values[name].shape:
                raise UserError(f"{name} depends on the input's size.")
            variable.assign(values[name])
        return task, model

    def _layer_times(self, export: Path) -> dict[Node, float]:
        runtime = predictors.open_model(export, threads=1)[1].runtime
        operators = runtime.profile(self._pixels[:1].astype(runtime.dtype))
        return measuring.layer_times(self._plan, operators)


def _divergence(divergence: Any, outputs: Any, original: Any) -> float:
    return float(gradients.means({"": divergence(outputs, original, 1.0)}, {})[""])
