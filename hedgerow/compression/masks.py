"""Chooses which weights to zero. Everything here runs inside the training graph."""

import math
from collections.abc import Sequence

import tensorflow as tf

from hedgerow.configs.compression import MagnitudePruning, SparsitySchedule
from hedgerow.configs.times import steps

GONE = -math.inf
"""The score of a weight that the finished model will not have. It counts towards no share."""


def sparsity_at(config: SparsitySchedule, step: tf.Tensor) -> tf.Tensor:
    """Returns the share of the weights that should be zero after `step` updates."""
    now, start = tf.cast(step, tf.float32), float(steps(config.start))
    end = start if config.schedule == "one_shot" else float(steps(config.end))
    first, last = config.initial_sparsity, config.final_sparsity
    done = tf.clip_by_value((now - start) / max(end - start, 1.0), 0.0, 1.0)
    if config.schedule == "exponential":
        level = 1 - (1 - first) * ((1 - last) / (1 - first)) ** done
    elif config.schedule == "multistep":
        level = tf.constant(first)
        for boundary, later in zip(config.boundaries, config.levels, strict=True):
            level = tf.where(now >= steps(boundary), later, level)
    else:
        level = last + (first - last) * (1 - done) ** config.power
    return tf.where(now >= end, last, tf.where(now >= start, level, 0.0))


def by_magnitude(
    kernels: Sequence[tf.Tensor],
    sparsity: tf.Tensor,
    config: MagnitudePruning,
    marks: Sequence[tf.Tensor | float] = (),
) -> list[tf.Tensor]:
    """Returns a mask for each kernel, with 1 where a weight stays. `marks` add to the scores."""
    scores = [tf.abs(kernel) for kernel in kernels]
    if config.n_of_m:
        return [_n_of_m(score, sparsity, *config.n_of_m) for score in scores]
    if config.importance == "normed_abs":
        scores = [score / (tf.norm(score) + 1e-12) for score in scores]
    if marks:
        scores = [score + mark for score, mark in zip(scores, marks, strict=True)]
    block = config.block_size or [1, 1]
    pooled = [_pool_blocks(score, block) for score in scores]
    sets = [pooled] if config.scope == "global" else [[score] for score in pooled]
    masks = [mask for together in sets for mask in keep_highest(together, sparsity)]
    return [_spread_blocks(m, block, k.shape) for m, k in zip(masks, kernels, strict=True)]


def keep_highest(scores: Sequence[tf.Tensor], sparsity: tf.Tensor | float) -> list[tf.Tensor]:
    """Returns masks that drop exactly that share of all `scores`, the lowest first."""
    sizes = [score.shape.num_elements() for score in scores]
    joined = tf.concat([tf.reshape(score, [-1]) for score in scores], 0)
    gone = tf.cast(tf.math.count_nonzero(joined == GONE, dtype=tf.int32), tf.float64)
    dropped = tf.cast(
        gone + tf.round(tf.cast(sparsity, tf.float64) * (sum(sizes) - gone)), tf.int32
    )
    # A sort would take several training steps' time.
    edge = tf.raw_ops.NthElement(input=joined, n=tf.maximum(dropped - 1, 0))
    tied, below = joined == edge, tf.math.count_nonzero(joined < edge, dtype=tf.int32)
    spared = tied & (tf.cumsum(tf.cast(tied, tf.int32)) > dropped - below)
    kept = tf.cast((joined > edge) | spared, tf.float32)
    return [
        tf.reshape(part, s.shape) for part, s in zip(tf.split(kept, sizes), scores, strict=True)
    ]


def _pool_blocks(score: tf.Tensor, block: list[int]) -> tf.Tensor:
    """The mean of each block of input and output channels. Those at an edge may be smaller."""
    if block == [1, 1]:
        return score
    planes = tf.reshape(score, [-1, *score.shape[-2:], 1])
    return tf.nn.avg_pool2d(_padded(planes, block), block, block, "VALID") / tf.nn.avg_pool2d(
        _padded(tf.ones_like(planes), block), block, block, "VALID"
    )


def _padded(planes: tf.Tensor, block: list[int]) -> tf.Tensor:
    extra = [[0, -side % size] for side, size in zip(planes.shape[1:3], block, strict=True)]
    return tf.pad(planes, [[0, 0], *extra, [0, 0]])


def _spread_blocks(mask: tf.Tensor, block: list[int], shape: tf.TensorShape) -> tf.Tensor:
    if block == [1, 1]:
        return mask
    spread = tf.repeat(tf.repeat(mask, block[0], axis=1), block[1], axis=2)
    return tf.reshape(spread[:, : shape[-2], : shape[-1]], shape)


def _n_of_m(score: tf.Tensor, sparsity: tf.Tensor, n: int, m: int) -> tf.Tensor:
    """Masks weights by size, but never the largest `n` of each `m` input channels."""
    runs = tf.reshape(score, [-1, m, score.shape[-1]])
    ranks = tf.argsort(tf.argsort(runs, axis=1, stable=True), axis=1)
    safe = tf.reshape(ranks >= m - n, score.shape)
    share = tf.where(sparsity > 1 - n / m - 2e-3, 1 - n / m, sparsity)
    return keep_highest([tf.where(safe, float("inf"), score)], share)[0]
