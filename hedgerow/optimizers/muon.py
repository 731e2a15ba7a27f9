"""Muon (Jordan et al., 2024): momentum whose update is made nearly orthogonal."""

import math
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from official.modeling.optimization import legacy_adamw

from hedgerow import processor

# The paper's quintic, which takes every singular value that is not tiny to between 0.7 and 1.2.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
# The paper has five, which on a CPU would take a third of a small batch's step.
_ITERATIONS = 3
# A narrower matrix has too few directions to balance.
_LEAST_SIDE = 16
# The root mean square of an update, in learning rates. It is about Adam's, so one rate suits both.
_SIZE = 0.5


class Muon(legacy_adamw.AdamWeightDecay):
    """Muon for wide kernels, and AdamW for the other variables. The keys are `configs.Muon`'s."""

    def __init__(self, exclude_from_muon: Sequence[str] | None = None, **keys: Any) -> None:
        super().__init__(**keys)
        self._excluded = exclude_from_muon or ()

    def _resource_apply_dense(self, grad: tf.Tensor, var: Any, apply_state: Any = None) -> Any:
        shape = math.prod(var.shape[:-1]), math.prod(var.shape[-1:])
        if min(shape) < _LEAST_SIDE or any(re.search(p, var.name) for p in self._excluded):
            return super()._resource_apply_dense(grad, var, apply_state)
        rate = self._get_lr(var.device, var.dtype.base_dtype, apply_state)[0]
        beta, slot = self._get_hyper("beta_1", tf.float32), self.get_slot(var, "m")
        momentum = beta * slot + grad
        update = orthogonal(tf.reshape(grad + beta * momentum, shape))
        step = rate * _SIZE * math.sqrt(max(shape)) * tf.reshape(update, var.shape)
        with tf.control_dependencies([self._decay_weights_op(var, rate, apply_state)]):
            return tf.group(slot.assign(momentum), var.assign_sub(step))


def orthogonal(matrix: tf.Tensor) -> tf.Tensor:
    """Evens out the columns' lengths, and then the singular values, by Newton-Schulz iteration."""
    rows, columns = matrix.shape
    x = tf.math.l2_normalize(matrix, 0, 1e-30) / math.sqrt(columns)
    x = tf.cast(x, tf.bfloat16 if processor.has_bfloat16() else tf.float32)
    is_tall = rows > columns
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)
        factor = _CUBIC * gram + _QUINTIC * gram @ gram
        x = _LINEAR * x + (x @ factor if is_tall else factor @ x)
    return tf.cast(x, matrix.dtype)
