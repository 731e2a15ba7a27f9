"""Stateless random numbers for layers such as dropout, seeded by each example's key.

Keras' own dropout keeps a hidden counter, so a resumed run or another number of replicas would
draw other masks.
"""

import contextlib
import contextvars
import math
import zlib
from collections.abc import Iterator, Sequence

import tensorflow as tf

_KEYS: contextvars.ContextVar[tf.Tensor | None] = contextvars.ContextVar("keys", default=None)


@contextlib.contextmanager
def keyed_by(keys: tf.Tensor | None) -> Iterator[None]:
    """Gives the layers called inside this block one integer for each example of their batch."""
    token = _KEYS.set(keys)
    try:
        yield
    finally:
        _KEYS.reset(token)


def uniform(batch_size: tf.Tensor, shape: Sequence[int], stream: str) -> tf.Tensor:
    """Draws `[batch_size, *shape]` numbers in [0, 1). Each `stream` is independent."""
    keys = _KEYS.get()
    if keys is None:
        return tf.random.uniform([batch_size, *shape])
    # TensorFlow's stateless generators take one seed a call, which would mean a loop over the
    # batch. Hashing a counter does the whole batch in a few operations.
    seeds = _scramble(tf.cast(keys, tf.uint32) ^ zlib.crc32(stream.encode()))
    counters = _scramble(tf.cast(tf.range(math.prod(shape)), tf.uint32))
    bits = _scramble(seeds[:, None] ^ counters)
    return tf.reshape(tf.cast(_shift(bits, 8), tf.float32) / 2**24, [-1, *shape])


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's final mix."""
    bits = (bits ^ _shift(bits, 16)) * 0x85EBCA6B
    bits = (bits ^ _shift(bits, 13)) * 0xC2B2AE35
    return bits ^ _shift(bits, 16)


def _shift(bits: tf.Tensor, places: int) -> tf.Tensor:
    return tf.bitwise.right_shift(bits, tf.constant(places, tf.uint32))
