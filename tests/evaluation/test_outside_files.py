import numpy as np
import pytest
import tensorflow as tf
import tf2onnx
import tf_keras

from hedgerow.evaluation import chance
from tests.inference import outside_files


@pytest.fixture
def scored(toy_data, cli):
    data = f"task.train_data.input_path={toy_data['classification']}"
    return lambda path, *keys: cli(
        "evaluate", f"--model={path}", "--json", f"--params_override={','.join((data, *keys))}"
    )


def test_a_file_is_scored_with_the_scaling_and_the_labels_that_fit_it(scored, tmp_path):
    path = outside_files.write_onnx(tmp_path / "theirs.onnx")
    # Its outputs are not in the order of the alphabet.
    guessed = scored(path)
    assert guessed.json()["validation"]["accuracy"] < 0.4
    assert "label order" in guessed.err
    (tmp_path / "labels.txt").write_text("\n".join(outside_files.COLOURS))
    for keys in ([], ["task.model.pixel_deviation=255"]):
        outcome = scored(path, *keys)
        assert (outcome.json()["validation"]["accuracy"], "guessing" in outcome.err) == (1, False)
    # With its pixels clipped, every colour is as strong as every other.
    assert "input scaling" in scored(path, "task.model.pixel_deviation=1").err
    assert "there are 2 labels" in scored(path, "task.class_names=[red,green]").err


def test_files_are_counted_and_timed(cli, tmp_path):
    layers = tf_keras.layers
    model = tf_keras.Sequential(
        [
            tf_keras.Input((12, 16, 3), 1),
            layers.Conv2D(8, 3, 2, "same", activation="relu", bias_initializer="ones"),
            layers.DepthwiseConv2D(3, activation="relu", bias_initializer="ones"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(5, bias_initializer="random_normal"),
        ]
    )
    function, spec = tf.function(model), [tf.TensorSpec([1, 12, 16, 3])]
    paths = tmp_path / "a.onnx", tmp_path / "a.tflite"
    tf2onnx.convert.from_function(function, spec, output_path=str(paths[0]))
    concrete = function.get_concrete_function(*spec)
    paths[1].write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert())
    macs = 6 * 8 * 27 * 8 + 4 * 6 * 9 * 8 + 8 * 5
    for path in paths:
        report = cli("analyze", f"--model={path}", "--json").json()
        assert report["input_size"] == [12, 16, 3]
        total = report["total"]
        assert (total["parameters"], total["macs"]) == (model.count_params(), macs)
    timed = cli("benchmark", "--model", *paths, f"--output={tmp_path / 'out'}", "--json").json()
    assert [row["model"] for row in timed["latency"]] == list(map(str, paths))


@pytest.mark.parametrize(
    ("recalls", "warns"), [([1, 0], True), ([0.99, 0.5], False), (np.full(10, 0.12), True)]
)
def test_chance_is_judged_by_class(recalls, warns, caplog):
    per_class = {number: {"recall": recall} for number, recall in enumerate(recalls)}
    chance.warn_if_near({"accuracy": recalls[0], "per_class": per_class, "examples": 500})
    assert bool(caplog.text) == warns
