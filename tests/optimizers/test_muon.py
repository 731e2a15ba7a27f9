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


def test_kernels_of_one_shape_each_follow_their_own_momentum():
    shapes, beta, random = [(24, 16), (16, 40), (24, 16)], 0.9, np.random.default_rng(0)
    variables = [tf.Variable(tf.zeros(shape)) for shape in shapes]
    optimizer = Muon(learning_rate=RATE, beta_1=beta, gradient_clip_norm=0.0)
    momenta = [np.zeros(shape) for shape in shapes]
    for _ in range(3):
        gradients = [random.normal(size=shape).astype(np.float32) for shape in shapes]
        before = [each.numpy() for each in variables]
        optimizer.apply_gradients(zip(map(tf.constant, gradients), variables, strict=True))
        for old, new, momentum, gradient in zip(before, variables, momenta, gradients, strict=True):
            momentum[:] = beta * momentum + gradient
            nesterovs = gradient + beta * momentum
            wanted = linalg.polar(nesterovs / linalg.norm(nesterovs, axis=0))[0]
            assert np.corrcoef((old - new.numpy()).ravel(), wanted.ravel())[0, 1] > 0.96
            np.testing.assert_allclose(optimizer.get_slot(new, "m"), momentum, atol=1e-5)
