"""Turns a dataset into batches.

A training example depends on nothing but the seed and its position in the stream, so a resume needs
no iterator state, and the number of replicas changes nothing.
"""

import abc
import contextlib
import dataclasses
import functools
import logging
import math
import weakref
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from hedgerow import processor
from hedgerow.core.privacy import Privacy
from hedgerow.data.order import Order
from hedgerow.data.records import Record, Subset
from hedgerow.errors import UserError
from hedgerow.feed.pseudo_labels import PSEUDO_LABELLED, PseudoLabels
from hedgerow.inference import images

logger = logging.getLogger(__name__)

Example = dict[str, np.ndarray]
Random = np.random.Generator

# Part of each example's work holds Python's lock, so more would only wait for it.
_MOST_THREADS = 16
_PADDING = {"weight": np.zeros((), "f")}


class UnreadableImageError(Exception):
    """An example's image is damaged, so a feed skips it. Any other error is a fault in the code."""


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Turns the errors of a damaged image into `UnreadableImageError`. Wrap only the reading."""
    try:
        yield
    except UserError:
        raise
    except images.UNREADABLE as error:
        raise UnreadableImageError(images.reason(error)) from None


@dataclasses.dataclass
class Feed(abc.ABC):
    """What the feeds share: sharding, skipping and the bridge to `tf.data`."""

    dataset: Subset
    batch_size: int
    max_unreadable: float

    @abc.abstractmethod
    def rows(self, step: int, rows: range) -> list[Example]:
        """The given rows of the global batch of `step`."""

    def batch(self, step: int, rows: range | None = None) -> Example:
        return _stacked(self.rows(step, rows or range(self.batch_size)))

    def _as_dataset(
        self, first: int, last: int, context: tf.distribute.InputContext | None
    ) -> tf.data.Dataset:
        """Each step's share for each of this worker's replicas, one after another."""
        context = context or tf.distribute.InputContext()
        replicas = context.num_replicas_in_sync
        if self.batch_size % replicas:
            raise UserError(
                f"global_batch_size is {self.batch_size}, which {replicas} replicas cannot share. "
                f"Make it a multiple of {replicas}."
            )
        local = replicas // context.num_input_pipelines
        sample = self._share(first, context.input_pipeline_id * local, replicas)
        size = self._static_size(replicas)

        def make(number: np.int64) -> list[np.ndarray]:
            step, replica = divmod(int(number), local)
            batch = self._share(step, context.input_pipeline_id * local + replica, replicas)
            return [batch[name] for name in sample]

        @tf.autograph.experimental.do_not_convert
        def load(number: tf.Tensor) -> dict[str, tf.Tensor]:
            # TensorFlow keeps this function for ever, and would keep the task's models with it.
            # The dataset holds `make` for as long as it is needed.
            tensors = tf.numpy_function(
                weakref.proxy(make), [number], [value.dtype for value in sample.values()]
            )
            return {
                name: tf.ensure_shape(tensor, [size, *sample[name].shape[1:]])
                for name, tensor in zip(sample, tensors, strict=True)
            }

        numbers = tf.data.Dataset.range(first * local, last * local)
        threads, options = min(processor.cores(), _MOST_THREADS), tf.data.Options()
        # The tuner's thread can miss the call to stop, and freeing the iterator then waits out its
        # sleep of up to a minute.
        options.autotune.enabled = False
        return numbers.map(load, threads, deterministic=True).with_options(options)

    def _share(self, step: int, replica: int, replicas: int) -> Example:
        size = self.batch_size // replicas
        return self.batch(step, range(replica * size, (replica + 1) * size))

    def _static_size(self, replicas: int) -> int | None:
        return self.batch_size // replicas

    def _readable(self, index: int, make: Callable[[Record], Example]) -> Example:
        """The example, or if its image is damaged, a neighbour with no weight in its place."""
        records = self.dataset.records
        for offset in range(len(records)):
            record = records[(index + offset) % len(records)]
            try:
                example = make(record)
            except UnreadableImageError as error:
                self._skip(record, str(error))
            else:
                return example | {"index": np.array(index), "weight": np.array(not offset, "f")}
        raise UserError(f"no image of {self.dataset.source} can be read. Mend or replace them.")

    def _skip(self, record: Record, why: str) -> None:
        if record.name not in self.dataset.unreadable:
            self.dataset.unreadable[record.name] = why
            logger.warning("Skipping %s: %s.", record.name, why)
        self.dataset.check_unreadable(self.max_unreadable)


@dataclasses.dataclass
class TrainingFeed(Feed):
    """Endless shuffled and augmented batches."""

    seed: int
    augment: Callable[[Record, Random], Example]
    mix: Callable[[Example, Example, Random], Example] | None = None

    def __post_init__(self) -> None:
        self._order = Order(len(self.dataset.records), self.seed, self.dataset.sequential)

    def as_dataset(
        self, first_step: int, context: tf.distribute.InputContext | None = None
    ) -> tf.data.Dataset:
        return self._as_dataset(first_step, 2**48, context)

    def rows(self, step: int, rows: range) -> list[Example]:
        first = step * self.batch_size
        example = functools.cache(lambda row: self._example(first + row))
        if self.mix is None:
            return [example(row) for row in rows]
        mixed = []
        for row in rows:
            own, other = example(row), example(self.batch_size - 1 - row)
            mixed.append(self.mix(own, other, self._random(first + row, stream=1)))
        return mixed

    def _example(self, position: int) -> Example:
        return self._augmented(self._order[position], self._random(position, stream=0))

    def _augmented(self, index: int, random: Random) -> Example:
        key = np.array(random.integers(2**31))
        return self._readable(index, lambda record: self.augment(record, random)) | {"key": key}

    def _random(self, position: int, stream: int) -> Random:
        seeds = [self.seed, stream, position, 1]
        # An array of the same words gives the same generator, in a third of the time.
        return np.random.default_rng(np.array(seeds, np.uint32) if max(seeds) < 2**32 else seeds)


@dataclasses.dataclass(kw_only=True)
class PseudoLabelFeed(TrainingFeed):
    """Batches in which true and pseudo-labels take turns, each in a shuffled order of its own."""

    pseudo_labels: PseudoLabels

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pseudo = TrainingFeed(
            self.pseudo_labels.dataset,
            self.batch_size,
            self.max_unreadable,
            self.seed + 2**32,
            self.augment,
        )
        self._pseudo_share = self.pseudo_labels.share(len(self.dataset.records))

    def _example(self, position: int) -> Example:
        before, after = self._pseudo_before(position), self._pseudo_before(position + 1)
        if after > before:
            return self._pseudo._example(before) | {PSEUDO_LABELLED: np.array(True)}
        return super()._example(position - before) | {PSEUDO_LABELLED: np.array(False)}

    def _pseudo_before(self, position: int) -> int:
        steps = self.pseudo_labels.steps
        first, last = steps.start * self.batch_size, steps.stop * self.batch_size
        return math.floor(self._pseudo_share * max(min(position, last) - first, 0))


@dataclasses.dataclass(kw_only=True)
class PrivateFeed(TrainingFeed):
    """Batches that `privacy` samples, whose size varies. Replicas share them out by index."""

    privacy: Privacy

    def _share(self, step: int, replica: int, replicas: int) -> Example:
        indices = self.privacy.sample(step)
        own = indices[indices % replicas == replica].tolist()
        examples = [self._augmented(index, self.privacy.random(step, index)) for index in own]
        # An empty batch is a step like any other, and needs a row to give it a shape.
        return _stacked(examples or [self._example(replica) | _PADDING])

    def _static_size(self, replicas: int) -> None:
        return None


@dataclasses.dataclass
class EvaluationFeed(Feed):
    """One pass in order. The last batch is padded with examples of no weight."""

    prepare: Callable[[Record], Example]

    @property
    def steps(self) -> int:
        return math.ceil(len(self.dataset.records) / self.batch_size)

    def as_dataset(self, context: tf.distribute.InputContext | None = None) -> tf.data.Dataset:
        return self._as_dataset(0, self.steps, context)

    def example(self, index: int) -> Example:
        return self._readable(index, self.prepare)

    def rows(self, step: int, rows: range) -> list[Example]:
        last = len(self.dataset.records) - 1
        example = functools.cache(self.example)
        indices = [step * self.batch_size + row for row in rows]
        return [example(index) if index <= last else example(last) | _PADDING for index in indices]


def _stacked(examples: list[Example]) -> Example:
    return {name: np.array([example[name] for example in examples]) for name in examples[0]}
