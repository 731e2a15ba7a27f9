"""How `auto` uses DINOv2, for those who can ship a file of its size."""

import functools
import time
from typing import Any

import tensorflow as tf

from hedgerow.configs import kinds
from hedgerow.configs.experiment import ExperimentConfig
from hedgerow.configs.task import Probe
from hedgerow.distributed import runtime
from hedgerow.tasks import sizing
from hedgerow.tuning.auto.design import LARGE, Design

LEAST_MEGABYTES = 23.0
"""The size of a classifier's file. A segmenter's has one or two more."""
LEAST_MILLISECONDS = 5.0
"""Below what a fast processor takes for its smallest input."""

LEAST_TUNING_STEPS = 80
"""Fewer add nothing to a head that is fitted already."""

_TUNED_BLOCKS, _BLOCKS_RATE, _HEADS_RATE = 3, 3e-5, 1e-3

KINDS = kinds.CLASSIFICATION, kinds.SEGMENTATION
# Its input's area over the small models', so that a patch of 16 pixels shows 14 of theirs.
_AREA = (8 / 7) ** 2
_WEIGHTS, _WIDTH, _DEPTH, _PATCH = 21.3e6, 384, 12, 16
# The share of the speed of a bare matrix product that the whole network reaches.
_EFFICIENCY = 0.5
_LEAST_IMAGES = 120
# With fewer, a segmenter's head scores far below what DINOv2 can do. Fewer images cost little.
_LEAST_HEAD_STEPS, _MOST_HEAD_STEPS = 700, 3000
# What a segmenter's head takes to train on an image, beside the backbone's time for it.
_HEAD_SHARE = 0.2


def design_for(kind: kinds.TaskKind, small: Design, keeps_size: bool) -> Design | None:
    """DINOv2 at an input like `small`'s, or None for a task that it does not serve."""
    if kind not in KINDS:
        return None
    if keeps_size:
        fits = small.height % _PATCH == small.width % _PATCH == 0
        return Design(LARGE, small.height, small.width) if fits else None
    return Design(LARGE, *sizing.input_size(small.width, small.height, _AREA * small.area)[:2])


def recipe(config: ExperimentConfig) -> dict[str, Any]:
    """The keys with which its last blocks are tuned, from a head that is fitted already."""
    return {
        "task.model.backbone.dinov2.tuned_blocks": _TUNED_BLOCKS,
        "task.backbone_rate_factor": _BLOCKS_RATE / _HEADS_RATE,
        "task.train_data.global_batch_size": batch_size(config),
        "trainer.optimizer_config.optimizer.type": "adamw",
        "trainer.optimizer_config.learning_rate.cosine.initial_learning_rate": _HEADS_RATE,
    }


def is_used_by(config: ExperimentConfig) -> bool:
    return config.task.model.backbone.type == "dinov2"


def probe_within(
    seconds: float, design: Design, config: ExperimentConfig, passes: int, training: int
) -> Probe | None:
    """The largest probe that fits in `seconds`, or None if that would be too small to tell much.

    Args:
        seconds: The time for the probe, its export and its page.
        design: DINOv2's.
        config: The starter's.
        passes: How many images are scored, which is done in float32.
        training: The number of training images.
    """
    seconds -= passes * _seconds(design.area, "float32")
    # From here on, time is counted in images that pass through the backbone.
    room, a_step = seconds / seconds_an_image(design.area, config), _HEAD_SHARE * batch_size(config)
    is_dense = config.task.task_kind != kinds.CLASSIFICATION
    for_steps = max(room / 2, _LEAST_HEAD_STEPS * a_step) if is_dense else 0
    images = min(int(room - for_steps), 2 * training, Probe().images)
    if images < min(_LEAST_IMAGES, training):
        return None
    if not is_dense:
        return Probe(images=images)
    return Probe(images=images, steps=min(round((room - images) / a_step), _MOST_HEAD_STEPS))


def seconds_an_image(area: int, config: ExperimentConfig) -> float:
    """Estimates what DINOv2 takes in training on this machine, for an image of so many pixels."""
    return _seconds(area, runtime.compute_dtype(config.runtime))


def _seconds(area: int, dtype: str) -> float:
    tokens = area / _PATCH**2
    products = tokens * (_WEIGHTS + 2 * tokens * _WIDTH * _DEPTH)
    return products / (_EFFICIENCY * _products_a_second(dtype))


def seconds_a_step(area: int, config: ExperimentConfig) -> float:
    """Estimates a step of `recipe`. A tuned block takes three times as long as a frozen one."""
    return batch_size(config) * seconds_an_image(area, config) * (1 + 2 * _TUNED_BLOCKS / _DEPTH)


def batch_size(config: ExperimentConfig) -> int:
    """Half the starter's, since its steps are slow, and it needs a fair number of them."""
    return max((config.task.train_data.global_batch_size or 1) // 2, 1)


@functools.cache
def _products_a_second(dtype: str) -> float:
    rows, times = 2048, []
    left, right = tf.ones([rows, _WIDTH], dtype), tf.ones([_WIDTH, 4 * _WIDTH], dtype)
    for _ in range(20):
        begun = time.monotonic()
        (left @ right)[0, 0].numpy()
        times.append(time.monotonic() - begun)
    return rows * 4 * _WIDTH**2 / min(times)
