"""Trains a model's decoder and head on cached features of its frozen backbone."""

import logging
import math

import numpy as np
import tensorflow as tf
import tf_keras

from hedgerow.configs.task import Probe
from hedgerow.core import gradients
from hedgerow.core.task import Batch, Task
from hedgerow.data.order import Order
from hedgerow.features.division import Divided
from hedgerow.feed.batches import TrainingFeed
from hedgerow.graph import resizing

logger = logging.getLogger(__name__)

_RATE, _STEPS = 0.004, 800
_MOST_CACHED_BYTES = 2e9


def train_head(task: Task, model: tf_keras.Model, feed: TrainingFeed, keys: Probe) -> None:
    """Runs the backbone once on the feed's first examples, and trains the rest on those."""
    parts = Divided(resizing.for_size(model, feed.batch(0)["image"].shape[1:3]))
    examples = _cached_examples(parts, feed, min(keys.images, 2 * len(feed.dataset.records)))
    steps = keys.steps or _STEPS
    logger.info("Fitting the head to them, in %s steps.", f"{steps:,}")
    schedule = tf_keras.optimizers.schedules.CosineDecay(_RATE, steps)
    optimizer = tf_keras.optimizers.legacy.Adam(schedule)
    optimizer._create_all_weights(parts.head_weights)

    def step(batch: Batch, features: Batch) -> None:
        with tf.GradientTape() as tape:
            outputs = parts.outputs(batch["image"], features)
            outputs = tf.nest.map_structure(lambda each: tf.cast(each, tf.float32), outputs)
            loss = tf.add_n([*gradients.means(task.build_losses(batch, outputs), batch).values()])
        optimizer.minimize(loss, parts.head_weights, tape=tape)

    strategy, size = tf.distribute.get_strategy(), feed.batch_size
    run = tf.function(lambda *batch: strategy.run(step, batch), autograph=False)
    order = Order(len(examples), feed.seed)
    for number in range(steps):
        chosen = [examples[order[number * size + row]] for row in range(size)]
        run(*tf.nest.map_structure(lambda *rows: np.stack(rows), *chosen))


def _cached_examples(parts: Divided, feed: TrainingFeed, most: int) -> list[tuple[dict, ...]]:
    """Returns augmented examples, each with its features."""
    logger.info("Computing the backbone's features of %s examples.", f"{most:,}")
    extract, examples, size = tf.function(parts.features, autograph=False), [], 0
    for step in range(math.ceil(most / feed.batch_size)):
        batch = feed.batch(step)
        features = {name: each.numpy() for name, each in extract(batch["image"]).items()}
        for row in range(feed.batch_size):
            examples.append(
                tuple({k: v[row] for k, v in each.items()} for each in (batch, features))
            )
        size += sum(each.nbytes for each in (*batch.values(), *features.values()))
        if size > _MOST_CACHED_BYTES:
            logger.info("%s examples fill the cache, so no more are used.", f"{len(examples):,}")
            break
    return examples
