"""The private step, against plain loops and the textbook's distributions."""

import json

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from scipy import stats

from hedgerow import Trainer, UserError, optimization
from hedgerow.distributed import strategies
from hedgerow.privacy import clipping, layerwise
from hedgerow.tasks import resolving
from tests import toy

PRIVATE = (
    "task={model.norm_activation.norm: group, differential_privacy_config: "
    "{clipping_norm: 0.5, noise_multiplier: 2, test_key: 1}}"
)


def _prepared(task, toy_data, *keys):
    stated = json.dumps(toy.private_keys(task))
    config = toy.config(task, toy_data[task], PRIVATE, stated, *keys)
    config, own = resolving.resolve_with_task(config)
    return config, own, own.training_feed(config.task.train_data).batch(0)


def _flat(tensors):
    return np.concatenate([np.ravel(tensor) for tensor in tensors])


def _clipped(task, batch, model, norm):
    batch = tf.nest.map_structure(tf.constant, batch)
    return _flat(clipping.clipped_sum(task, batch, model, norm, lambda *_: None)[0])


@pytest.mark.parametrize(
    ("name", "keys", "by_layer"),
    [
        *((name, "", False) for name in toy.TASKS),
        pytest.param("mobile_segmentation", "", False, marks=pytest.mark.slow),
        pytest.param("mobile_detection", "", False, marks=pytest.mark.slow),
        *(pytest.param(name, "", False, marks=pytest.mark.slow) for name in toy.DETAILED),
        ("classification", "task.model.backbone.type=tanh_cnn", True),
        ("segmentation", "task.model.norm_activation.norm=frozen_batch", True),
    ],
)
def test_gradients_equal_a_plain_loops(name, keys, by_layer, toy_data):
    # Where rounding takes one of ReLU's inputs across zero, the gradient jumps by a thousandth.
    smooth = "task.model.norm_activation.activation=swish"
    _, task, batch = _prepared(name, toy_data, "task.train_data.micro_batch_size=3", smooth, keys)
    tf_keras.utils.set_random_seed(0)
    model, each = task.build_model(), []
    assert layerwise.supports(model) == by_layer
    for row in range(4):
        one = {key: tf.constant(values[row : row + 1]) for key, values in batch.items()}
        with tf.GradientTape() as tape:
            losses = task.forward(one, model, training=True)[1].values()
            loss = sum(x.values[0] / max(np.sum(x.weights) + x.extra_weight, 1) for x in losses)
        each.append(_flat(tape.gradient(loss, model.trainable_variables)))
    # Half of them are clipped.
    norm = float(np.median(np.linalg.norm(each, axis=1)))
    expected = sum(gradient * min(1, norm / np.linalg.norm(gradient)) for gradient in each)
    found = _clipped(task, {key: values[:4] for key, values in batch.items()}, model, norm)
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("together", [1, 8])
def test_one_more_example_moves_the_sum_by_at_most_the_norm(together, toy_data):
    _, task, batch = _prepared(
        "classification", toy_data, f"task.train_data.micro_batch_size={together}"
    )
    batch["image"][0] = 255 * (np.indices(batch["image"].shape[1:]).sum(0) % 2)
    model, without = task.build_model(), {key: values[1:] for key, values in batch.items()}
    moved = _clipped(task, batch, model, 0.01) - _clipped(task, without, model, 0.01)
    assert np.linalg.norm(moved) == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize("replicas", [1, 2])
def test_an_empty_batch_gets_noise_of_the_stated_deviation_and_counts(replicas, toy_data):
    keys = f"runtime={{distribution_strategy: mirrored, num_cpu_devices: {replicas}}},"
    keys += "trainer.optimizer_config={optimizer: {sgd: {momentum: 0}}, warmup: {type: null}, "
    keys += "learning_rate: {constant: {learning_rate: 1}}}"
    config, task, _ = _prepared("classification", toy_data, keys)
    with strategies.distributed(config.runtime):
        task.privacy.sample = lambda step: np.zeros(0, int)
        trainer = Trainer(config, task, evaluate=False)
        weights = [_flat(trainer.model.get_weights())]
        for _ in range(2):
            trainer.train(1)
            weights.append(_flat(trainer.model.get_weights()))
        copies = zip(
            *map(trainer.strategy.experimental_local_results, trainer.model.weights), strict=True
        )
        assert len({_flat(copy).tobytes() for copy in copies}) == 1
    first, second = np.diff(weights, axis=0) / (2 * 0.5 / 8)
    assert first.std() == pytest.approx(1, abs=0.03)
    assert stats.kstest(first, "norm").pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.04
    assert sum(stretch.steps for stretch in task.privacy.ledger.stretches()) == 2


def test_batches_are_poisson_samples(toy_data):
    config, task, _ = _prepared("classification", toy_data)
    batches = task.build_inputs(config.task.train_data).take(400).as_numpy_iterator()
    drawn = np.array([np.bincount(b["index"], b["weight"], 48) for b in batches])
    assert drawn.max() == 1
    edges = [-1, 4, 6, 8, 10, 12, 48]
    seen = np.histogram(drawn.sum(axis=1), np.add(edges, 0.5))[0]
    assert stats.chisquare(seen, 400 * np.diff(stats.binom.cdf(edges, 48, 8 / 48))).pvalue > 0.01
    assert stats.chisquare(drawn.sum(axis=0)).pvalue > 0.01


def test_the_public_seed_decides_no_sample(toy_data):
    def samples(*keys):
        task = _prepared("classification", toy_data, *keys)[1]
        return [task.privacy.sample(step).tolist() for step in range(9)]

    secret = "task.differential_privacy_config.test_key=null"
    assert samples(secret) != samples(secret)
    assert samples() == samples("runtime.seed=3")


def test_the_step_and_the_noise_refuse_to_go_without_each_other(toy_data):
    config, task, batch = _prepared("classification", toy_data)
    factory = optimization.OptimizerFactory(config.trainer.optimizer_config)
    batch = tf.nest.map_structure(tf.constant, batch)
    with pytest.raises(UserError, match="needs an optimizer that adds its noise"):
        task.train_step(batch, task.build_model(), factory.build_optimizer(0.1))
    noisy = factory.build_optimizer(0.1, dp_config=config.task.differential_privacy_config)
    plain = _prepared("classification", toy_data, "task.differential_privacy_config=null")[1]
    with pytest.raises(UserError, match="no gradient was clipped"):
        plain.train_step(batch, plain.build_model(), noisy)
