import math

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from official.modeling import optimization as garden

from hedgerow import Task, UserError, optimization
from hedgerow.configs.experiment import RuntimeConfig
from hedgerow.configs.optimization import Plateau
from hedgerow.training.watchers import MetricWatcher, PlateauWatcher

STEPS = [0, 1, 5, 9, 10, 11, 30, 31, 60, 99, 100, 150]
DECAY = {"initial_learning_rate": 0.3, "decay_steps": 100}


def _keys(**blocks):
    chosen = {"optimizer": ("sgd", {}), "learning_rate": ("constant", {})} | blocks
    return {
        name: {"type": block[0], block[0]: block[1]} if isinstance(block, tuple) else block
        for name, block in chosen.items()
        if block is not None
    }


def _ours(keys):
    return optimization.OptimizerFactory(optimization.OptimizationConfig.parse(keys))


def _gardens(keys):
    return garden.OptimizerFactory(garden.OptimizationConfig(keys))


def _rates(factory, steps=STEPS):
    rate = factory.build_learning_rate()
    return [float(rate(step) if callable(rate) else rate) for step in steps]


def _model():
    tf_keras.utils.set_random_seed(0)
    return tf_keras.Sequential([tf_keras.layers.Dense(3, bias_initializer="ones", input_shape=[4])])


def _train(optimizer, model, steps=5):
    random = np.random.default_rng(0)
    for _ in range(steps):
        gradients = [tf.constant(random.normal(size=w.shape), tf.float32) for w in model.weights]
        optimizer.apply_gradients(zip(gradients, model.weights, strict=True))
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


@pytest.mark.parametrize(
    "warmup",
    [
        None,
        ("linear", {"warmup_steps": 10, "warmup_learning_rate": 0.01}),
        ("polynomial", {"warmup_steps": 10, "power": 2.0}),
    ],
)
@pytest.mark.parametrize(
    "schedule",
    [
        ("constant", {"learning_rate": 0.3}),
        ("stepwise", {"boundaries": [30, 60], "values": [0.3, 0.2, 0.1], "offset": 1}),
        ("exponential", DECAY | {"decay_rate": 0.5, "decay_steps": 20, "staircase": True}),
        ("polynomial", DECAY | {"power": 0.9, "cycle": True}),
        ("cosine", DECAY | {"alpha": 0.1, "offset": 5}),
        ("power", {"initial_learning_rate": 0.3, "power": -0.7}),
    ],
)
def test_rates_equal_gardens(schedule, warmup):
    keys = _keys(learning_rate=schedule, warmup=warmup)
    np.testing.assert_allclose(_rates(_ours(keys)), _rates(_gardens(keys)), rtol=1e-5)


def test_cosine_restarts():
    block = {"initial_learning_rate": 1.0, "first_decay_steps": 40, "m_mul": 0.5}
    expected = [0.5 ** (s // 40) * (1 + math.cos(math.pi * (s % 40) / 40)) / 2 for s in STEPS]
    rates = _rates(_ours(_keys(learning_rate=("cosine_restarts", block))))
    np.testing.assert_allclose(rates, expected, atol=1e-6)


def test_each_chained_schedule_counts_from_its_own_start():
    line = {"polynomial": {"initial_learning_rate": 1.0, "decay_steps": 10, "end_learning_rate": 0}}
    block = {"schedules": [{"constant": {"learning_rate": 2.0}}, line], "boundaries": [20]}
    rates = _rates(_ours(_keys(learning_rate=("chained", block))), [0, 19, 20, 25, 40])
    assert rates == [2, 2, 1, 0.5, 0]


def test_plateau_lowers_the_rate_when_patience_runs_out():
    block = {"initial_learning_rate": 1.0, "patience": 2, "factor": 0.5, "min_learning_rate": 0.375}
    rate = _ours(_keys(learning_rate=("plateau", block))).build_learning_rate()
    watcher = PlateauWatcher(Plateau.parse(block), "accuracy", rate.plateau_rate)
    rates = []
    for accuracy in (0.5, 0.4, 0.6, 0.6, 0.5, 0.5, 0.5):
        watcher.update({"accuracy": accuracy})
        rates.append(float(rate(0)))
    assert rates == [1, 1, 1, 1, 0.5, 0.5, 0.375]


def test_an_unresolved_time_says_what_to_do():
    with pytest.raises(UserError, match="resolve"):
        _rates(_ours(_keys(learning_rate=("cosine", {"initial_learning_rate": 1.0}))))


@pytest.mark.parametrize(
    "rule",
    [
        ("sgd", {"momentum": 0.9, "nesterov": True}),
        ("sgd", {"clipnorm": 0.5}),
        ("sgd", {"clipvalue": 0.5}),
        ("sgd", {"global_clipnorm": 0.5}),
        ("adam", {"amsgrad": True}),
        ("adamw", {"weight_decay_rate": 0.1, "exclude_from_weight_decay": ["bias"]}),
        ("rmsprop", {"momentum": 0.9, "centered": True}),
        ("adagrad", {}),
        ("lamb", {"weight_decay_rate": 0.1}),
        ("lars", {"weight_decay_rate": 0.1, "exclude_from_layer_adaptation": ["bias"]}),
    ],
)
def test_updates_equal_gardens(rule):
    keys = _keys(optimizer=rule)
    ours, theirs = (
        _train(factory.build_optimizer(factory.build_learning_rate()), _model())
        for factory in (_ours(keys), _gardens(keys))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    "ema", [{}, {"dynamic_decay": False, "average_decay": 0.5, "start_step": 3}]
)
def test_the_average_equals_gardens(ema):
    model, twin = _model(), _model()
    ours, theirs = (factory(_keys(ema=ema)).build_optimizer(0.1) for factory in (_ours, _gardens))
    assert not ours.has_shadow_copy
    ours.shadow_copy(model)
    theirs.shadow_copy(twin)
    # Garden's average starts from zero, and ours from the weights.
    for average, weight in zip(theirs._average_weights, twin.weights, strict=True):
        average.assign(weight)
    live = _train(ours, model)
    _train(theirs, twin)
    with ours.averaged():
        for weight, average in zip(model.get_weights(), theirs._average_weights, strict=True):
            np.testing.assert_allclose(weight, average, atol=1e-6)
    np.testing.assert_array_equal(_train(ours, model, steps=0), live)


def test_transformers_run_in_order_and_before_clipping():
    def adding(pairs):
        return [(gradient + 1, variable) for gradient, variable in pairs]

    def doubling(pairs):
        return [(2 * gradient, variable) for gradient, variable in pairs]

    factory = _ours(_keys(optimizer=("sgd", {"clipvalue": 5.0})))
    optimizer = factory.build_optimizer(1.0, gradient_transformers=[adding, doubling])
    variable = tf.Variable([0.0, 0.0])
    optimizer.apply_gradients([(tf.constant([1.0, 2.0]), variable)])
    assert variable.numpy().tolist() == [-4, -5]


def test_float16_skips_a_step_that_overflows():
    config = optimization.OptimizationConfig()
    optimizer = Task.create_optimizer(config, RuntimeConfig(mixed_precision_dtype="float16"), None)
    variable, scale = tf.Variable(1.0), float(optimizer.loss_scale)
    optimizer.apply_gradients([(tf.constant(math.inf), variable)])
    assert (float(variable), float(optimizer.loss_scale)) == (1.0, scale / 2)
    assert int(optimizer.iterations) == 1


def test_a_figure_that_is_null_sets_no_record():
    record = MetricWatcher("APs", None)
    record.check({"APs": None})
    assert [record.update({"APs": value}) for value in (None, 0.0, None)] == [False, True, False]
