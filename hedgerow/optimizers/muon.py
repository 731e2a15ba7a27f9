"""Muon (Jordan et al., 2024): momentum whose update is made nearly orthogonal."""

import collections
import math
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from official.modeling.optimization import legacy_adamw

from hedgerow import processor
from hedgerow.optimizers.noise import GradientsAndVariables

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

    def _transform_gradients(self, pairs: GradientsAndVariables) -> GradientsAndVariables:
        """Turns wide kernels' gradients into their updates, with one batch for each shape.

        One at a time, they would make up a third of a detector's graph.
        """
        pairs = list(super()._transform_gradients(pairs))
        places = collections.defaultdict(list)
        for place, (_, var) in enumerate(pairs):
            if self._is_wide(var):
                places[tuple(var.shape)].append(place)
        beta = tf.identity(self._get_hyper("beta_1", tf.float32))
        for shape, alike in places.items():
            grads, variables = zip(*(pairs[place] for place in alike), strict=True)
            slots, stacked = [self.get_slot(var, "m") for var in variables], tf.stack(grads)
            momenta = beta * tf.stack(slots) + stacked
            # Every replica has the same gradients by now, and so keeps the same momentum.
            for slot, momentum in zip(slots, tf.unstack(momenta), strict=True):
                slot.assign(momentum, read_value=False)
            matrices = tf.reshape(stacked + beta * momenta, [len(alike), -1, shape[-1]])
            updates = _SIZE * math.sqrt(max(matrices.shape[1:])) * _orthogonal(matrices)
            for place, update in zip(
                alike, tf.unstack(tf.reshape(updates, stacked.shape)), strict=True
            ):
                pairs[place] = update, pairs[place][1]
        return pairs

    def _resource_apply_dense(self, grad: tf.Tensor, var: Any, apply_state: Any = None) -> Any:
        if not self._is_wide(var):
            return super()._resource_apply_dense(grad, var, apply_state)
        rate = self._get_lr(var.device, var.dtype.base_dtype, apply_state)[0]
        with tf.control_dependencies([self._decay_weights_op(var, rate, apply_state)]):
            return tf.raw_ops.ResourceApplyGradientDescent(var=var.handle, alpha=rate, delta=grad)

    def _is_wide(self, var: Any) -> bool:
        sides = math.prod(var.shape[:-1]), math.prod(var.shape[-1:])
        return min(sides) >= _LEAST_SIDE and not any(re.search(p, var.name) for p in self._excluded)


def _orthogonal(matrices: tf.Tensor) -> tf.Tensor:
    """Evens out the columns' lengths, and then the singular values, by Newton-Schulz iteration."""
    _, rows, columns = matrices.shape
    x = tf.math.l2_normalize(matrices, 1, 1e-30) / math.sqrt(columns)
    x = tf.cast(x, tf.bfloat16 if processor.has_bfloat16() else tf.float32)
    is_tall = rows > columns
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, adjoint_a=is_tall, adjoint_b=not is_tall)
        factor = _CUBIC * gram + _QUINTIC * gram @ gram
        x = _LINEAR * x + (x @ factor if is_tall else factor @ x)
    return tf.cast(x, matrices.dtype)
