import numpy as np
import pytest
import tensorflow as tf
from scipy import linalg

from hedgerow.optimizers.muon import Muon

RATE = 0.01


def _step(shape, gradient, name="kernel"):
    """What the first update takes from a variable, in learning rates."""
    variable = tf.Variable(tf.zeros(shape), name=name)
    optimizer = Muon(["last"], learning_rate=RATE, gradient_clip_norm=0.0)
    optimizer.apply_gradients([(tf.constant(gradient.reshape(shape), tf.float32), variable)])
    return -variable.numpy().reshape(gradient.shape) / RATE


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (1, 1, 24, 64)])
def test_a_wide_kernel_moves_about_equally_in_all_of_its_gradients_directions(shape):
    rows, columns, random = np.prod(shape[:-1]), shape[-1], np.random.default_rng(0)
    left, _, right = linalg.svd(random.normal(size=(rows, columns)), full_matrices=False)
    gradient = left * np.geomspace(1, 0.1, len(right)) @ right
    step = _step(shape, gradient)
    strengths = linalg.svdvals(step)
    assert strengths.max() / strengths.min() < 2
    assert np.corrcoef(step.ravel(), linalg.polar(gradient)[0].ravel())[0, 1] > 0.95
    assert np.sqrt(np.mean(step**2)) == pytest.approx(0.5, rel=0.2)


@pytest.mark.parametrize(("shape", "name"), [((3, 3, 32, 1), "depthwise"), ((32, 32), "last")])
def test_other_variables_take_adams_step(shape, name):
    gradient = np.random.default_rng(0).uniform(0.1, 9, shape) * np.resize([1, -1], shape)
    np.testing.assert_allclose(_step(shape, gradient, name), np.sign(gradient), rtol=1e-3)
