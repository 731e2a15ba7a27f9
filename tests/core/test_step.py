"""The one training step, and the hooks that techniques have in it."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import hedgerow
from hedgerow import Loss, Task, TaskConfig, Trainer, task_factory
from hedgerow.configs.task import TechniqueConfig
from hedgerow.core import randomness
from hedgerow.core.technique import TECHNIQUES, Technique
from hedgerow.graph import flat
from hedgerow.graph.layers import Dropout
from hedgerow.runs import checkpoints
from hedgerow.training.evaluator import Evaluator
from tests import toy


@hedgerow.config
class LineConfig(TaskConfig):
    slope: float = 3.0


@task_factory.register_task_cls(LineConfig)
class LineTask(Task):
    """A user's own task: fits y = slope * x."""

    def build_model(self):
        x = tf_keras.Input([1])
        return tf_keras.Model(
            x, tf_keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")(x)
        )

    def build_inputs(self, params, input_context=None):
        x = tf.constant([[1.0], [2.0]])
        data = tf.data.Dataset.from_tensors({"image": x, "label": self.config.slope * x})
        return data.repeat() if params.is_training else data

    def build_losses(self, batch, outputs):
        return {"square": Loss(tf.square(outputs - batch["label"])[:, 0], tf.constant([1.0, 3.0]))}


@pytest.mark.parametrize(
    ("loss", "mean"),
    [
        (Loss([0.2] * 4, [0.1] * 4), 2.0),
        (Loss([0.0] * 4, [0.0] * 4), 0.0),
        (Loss([0.2] * 4, [0.1] * 4, extra_weight=0.4), 1.0),
        (Loss([0.2] * 4, [0.1] * 4, min_weight=1.0), 0.8),
    ],
)
def test_a_loss_is_divided_by_its_weights_however_small(loss, mean):
    class Fixed(LineTask):
        def build_inputs(self, params, input_context=None):
            return tf.data.Dataset.from_tensors({"image": tf.ones([4, 1])})

        def build_losses(self, batch, outputs):
            values = tf.constant(loss.values) + 0 * outputs[:, 0]
            return {"fixed": loss._replace(values=values, weights=tf.constant(loss.weights))}

    task = Fixed(hedgerow.TaskConfig())
    model, batch = task.build_model(), {"image": tf.ones([4, 1])}
    step = task.train_step(batch, model, tf_keras.optimizers.SGD())
    scored = Evaluator(task, model, task.config.validation_data).score()
    for logs in (step, task.validation_step(batch, model), scored):
        assert float(logs["loss"]) == pytest.approx(mean)


def test_a_task_leaves_its_callers_config_alone(toy_data, tmp_path):
    config = toy.config("classification", toy_data["classification"] / "train")
    before = config.as_dict()
    assert task_factory.get_task(config.task).build_model().output_shape[-1] == 3
    assert config.as_dict() == before
    fewer = shutil.copytree(config.task.train_data.input_path, tmp_path / "fewer")
    shutil.rmtree(fewer / toy.NAMES[0])
    config.task.train_data.input_path = str(fewer)
    assert task_factory.get_task(config.task).build_model().output_shape[-1] == 2


@hedgerow.config
class ProbeConfig(TechniqueConfig):
    type = "probe"
    layer: str = "backbone/conv2"


@TECHNIQUES.register(ProbeConfig)
class Probe(Technique):
    """Keeps one kernel's first filter at zero."""

    loss_names = ("probe_loss",)

    def transform(self, model):
        self.state["prepared"] = tf.Variable(0, trainable=False)
        self.kernel = model.get_layer(self.config.layer).kernel
        return flat.Graph(model).rewrite(flat.Node.apply)

    def prepare(self, model, batches):
        self.state["prepared"].assign_add(len(next(batches(1))["image"]))

    def losses(self, batch, outputs, so_far):
        return {"probe_loss": Loss(tf.fill(tf.shape(batch["weight"]), 7.0))}

    def after_update(self, step, copies):
        for copy in copies(self.kernel):
            copy.assign(copy * (1 - tf.one_hot(0, copy.shape[-1])))

    def statistics(self):
        return {"prepared": int(self.state["prepared"])}


def test_the_step_divides_summed_values_by_summed_weights():
    task = task_factory.get_task(LineConfig())
    model, batch = task.build_model(), next(iter(task.build_inputs(task.config.train_data)))
    logs = task.train_step(batch, model, tf_keras.optimizers.legacy.SGD(0.1))
    assert float(logs["loss"]) == (3**2 + 6**2) / 4
    assert model.get_weights()[0].item() == pytest.approx(0.1 * 2 * (3 * 1 + 6 * 2) / 4)


def test_a_users_own_task_runs_to_its_answer(tmp_path):
    config = hedgerow.ExperimentConfig(task=LineConfig(slope=2.0))
    config.override(
        {"trainer": {"train_steps": 60}, "task": {"validation_data": {"input_path": "."}}}
    )
    results = hedgerow.run_experiment(config, tmp_path)
    (kernel,) = checkpoints.read_weights(tmp_path / "ckpt-60").values()
    assert kernel.item() == pytest.approx(2.0, abs=1e-4)
    assert results["validation"]["examples"] == 2


def test_the_trainer_saves_checkpoint_items_and_calls_the_exporter(tmp_path):
    class Exporter:
        def maybe_export_checkpoint(self, checkpoint, eval_logs, global_step):
            self.saved = checkpoint.write(str(tmp_path / f"at-{global_step}"))

    config = hedgerow.ExperimentConfig(task=LineConfig())
    config.task.validation_data.input_path = "."
    task, exporter = task_factory.get_task(config.task), Exporter()
    model = task.build_model()
    model.checkpoint_items = {"extra": tf.Variable(5)}
    trainer = Trainer(config, task, model=model, checkpoint_exporter=exporter)
    first = trainer.train(tf.constant(3))["loss"]
    assert trainer.evaluate(tf.constant(1))["loss"] < first
    assert exporter.saved.endswith("at-3")
    assert tf.train.load_variable(exporter.saved, "extra/.ATTRIBUTES/VARIABLE_VALUE") == 5


@pytest.mark.parametrize("task", toy.tasks(*toy.MOBILE))
def test_a_technique_works_on_every_task(task, toy_data, tmp_path):
    keys = "trainer.optimizer_config={ema: {}, learning_rate: {constant: {}}, warmup: {type: null}}"
    layer = toy.convolutions(task)[0]
    probe = f"task.techniques=[{{type: probe, layer: {layer}}}]"
    config = toy.config(task, toy_data[task], probe, keys)
    train = hedgerow.run_experiment(config, tmp_path, "train")["train"]
    assert (train["probe_loss"], train["prepared"]) == (7, 8)
    saved = checkpoints.read_weights(tmp_path / "ckpt-4")
    assert saved["technique0/prepared"] == 8
    assert np.abs(saved[f"{layer}/kernel"]).sum(axis=(0, 1, 2)).argsort()[0] == 0
    assert not saved[f"{layer}/kernel"][..., 0].any()


def test_dropout_follows_each_examples_key():
    ones, layer = tf.ones([3, 20_000]), Dropout(0.25, name="a")
    with randomness.keyed_by(tf.constant([5, 6, 5], tf.int64)):
        kept = layer(ones, training=True).numpy()
        other = Dropout(0.25, name="b")(ones, training=True).numpy()
    np.testing.assert_array_equal(kept[0], kept[2])
    np.testing.assert_allclose((kept == 0).mean(axis=1), 0.25, atol=0.01)
    np.testing.assert_allclose(kept.mean(axis=1), 1, atol=0.02)
    assert abs(np.corrcoef([kept[0], kept[1], other[0]])[0, 1:]).max() < 0.03
    assert (layer(ones).numpy() == 1).all()
