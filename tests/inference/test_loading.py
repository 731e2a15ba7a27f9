"""Opening exports and bare files, whole or damaged."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

import hedgerow
from hedgerow import UserError
from hedgerow.inference.codecs import Codec
from hedgerow.inference.raw_boxes import RawBoxes
from tests import toy

ROOT = Path(__file__).parents[2]
PROGRAM = """
import json, sys, hedgerow
*models, others, run, photo = sys.argv[1:]
for path in models:
    result = hedgerow.load(path).predict(photo)
    result.draw()
    print(json.dumps(result.as_dict()))
for path in (others, run):
    try:
        hedgerow.load(path)
    except hedgerow.UserError as error:
        print(json.dumps(str(error)))
"""


def _described(export, file):
    """A bare file with the export's description in it, written by each format's own library."""
    text = json.dumps(hedgerow.load(export).codec.describe(raw_outputs=True))
    if file.suffix == ".onnx":
        import onnx

        model = onnx.load(export / "model.onnx")
        onnx.helper.set_model_props(model, {"hedgerow": text})
        onnx.save(model, file)
        return file
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model(str(export / "model.tflite"))
    model.metadata.append(schema.MetadataT(name="hedgerow", buffer=len(model.buffers)))
    model.buffers.append(schema.BufferT(data=np.frombuffer(text.encode(), np.uint8)))
    flatbuffer_utils.write_model(model, str(file))
    return file


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The package as `pip install --no-deps` lays it out."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    shutil.copytree(ROOT / "hedgerow", source / "hedgerow")
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    options = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", target
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, source], check=True)
    return target / "hedgerow"


@pytest.mark.parametrize(
    ("packages", "names", "bare", "missing"),
    [
        (
            ["ai-edge-litert", "flatbuffers"],
            ["classification_litert", "detection_litert"],
            "a.tflite",
            ("segmentation_onnx", "onnxruntime"),
        ),
        (
            ["onnxruntime"],
            ["segmentation_onnx", "detection_raw_onnx"],
            "a.onnx",
            ("detection_litert", "ai-edge-litert"),
        ),
    ],
    ids=["litert", "onnx"],
)
def test_numpy_pillow_and_the_runtime_are_enough(
    packages, names, bare, missing, installed, released, tmp_path
):
    venv.create(home := tmp_path / "venv", symlinks=True)
    site = next(home.glob("lib/*/site-packages"))
    (site / "hedgerow").symlink_to(installed)
    for package in map(importlib.metadata.distribution, ["numpy", "pillow", *packages]):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(package.locate_file(top))
    exports, photo = [released / name for name in names], released / "data/images/0.png"
    models = [*exports, _described(exports[-1], tmp_path / bare)]
    arguments = *models, released / missing[0], released / "detection", photo
    done = subprocess.run(
        [home / "bin/python", "-I", "-c", PROGRAM, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    *found, no_runtime, no_tensorflow = map(json.loads, done.stdout.splitlines())
    assert found == [hedgerow.load(path).predict(photo).as_dict() for path in models]
    assert found[-1]["detections"][0]["box"] == pytest.approx(found[-2]["detections"][0]["box"])
    assert f"pip install {missing[1]}" in no_runtime
    assert "is a run, which needs TensorFlow" in no_tensorflow


@pytest.mark.parametrize("name", ["classification_litert", "segmentation_onnx", "detection_litert"])
def test_a_description_survives_json(name, released):
    codec = hedgerow.load(released / name).codec
    codec = codec.tuned({"thresholds": {"min_score": 0.25, "by_class": {"red": 0.5}}})
    assert Codec.read(json.loads(json.dumps(codec.describe())), "here") == codec
    with pytest.raises(UserError, match="here is of a later release"):
        Codec.read(codec.describe() | {"format_version": 99}, "here")


@hypothesis.given(strategies.lists(strategies.tuples(*[strategies.integers(0, 2)] * 4), min_size=1))
def test_any_anchors_survive_as_grids(rows):
    centres, sides = np.split(np.array(rows, "f"), 2, axis=1)
    anchors = np.hstack([centres - sides - 1, centres + sides + 1])
    stored = RawBoxes(anchors, 10, 0.1, 0.5, 5).as_dict()
    assert np.array_equal(RawBoxes.from_dict(stored).anchors, anchors)


@pytest.mark.parametrize("starter", ["detection", "mobile_detection"])
def test_numpy_decodes_boxes_as_the_graph_does(starter, toy_data):
    from hedgerow import exp_factory, task_factory

    config = exp_factory.get_exp_config(starter)
    config.task.train_data.input_path = str(toy_data["detection"])
    task = task_factory.get_task(hedgerow.resolve(config).task)
    description = task.codec.describe(raw_outputs=True)
    random, count = np.random.default_rng(0), len(task.codec.raw.anchors)
    assert len(json.dumps(description)) < 5000
    raw = {
        "class_logits": random.normal(-4, 2, (1, count, len(toy.NAMES))).astype("f"),
        "box_offsets": random.normal(0, 0.5, (1, count, 4)).astype("f"),
    }
    found = Codec.read(description, "").finish({name: value[0] for name, value in raw.items()})
    expected = task._detections(task.head, raw)
    kept = int(expected["num_detections"][0])
    assert found["num_detections"] == kept > 10
    for name in ("boxes", "scores", "classes"):
        np.testing.assert_allclose(found[name], expected[name][0, :kept], atol=2e-3)


def _cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("name", "file", "damage", "message"),
    [
        ("detection_litert", "model.tflite", _cut, "model.tflite does not load"),
        ("detection_litert", "model.tflite", Path.unlink, "model.tflite is missing"),
        ("segmentation_onnx", "model.onnx", _cut, "model.onnx does not load"),
        ("segmentation_onnx", "model.onnx", b"", "model.onnx does not load"),
        ("segmentation_onnx", "report.json", _cut, "report.json is cut short"),
        ("segmentation_onnx", "report.json", b"[1]", "report.json is cut short or not hedgerow's"),
        ("segmentation_onnx", "report.json", b'{"a": 1}', "not hedgerow's .it has no 'files'"),
        ("segmentation_onnx", "report.json", Path.unlink, "has no report.json"),
        ("detection_raw_onnx", "anchors.npy", _cut, "anchors.npy is cut short"),
        ("detection_raw_onnx", "params.yaml", b"", "params.yaml is cut short"),
    ],
)
def test_a_damaged_export_gets_one_message(name, file, damage, message, copy_of):
    path = copy_of(name) / file
    damage(path) if callable(damage) else path.write_bytes(damage)
    with pytest.raises(UserError, match=message) as raised:
        hedgerow.load(path.parent)
    assert "\n" not in str(raised.value)


def test_another_models_file_is_refused_and_a_reworked_one_is_not(copy_of, released):
    export = copy_of("detection_litert")
    _described(released / "classification_litert", export / "model.tflite")
    with pytest.raises(UserError, match=r"not the file that report\.json describes"):
        hedgerow.load(export)
    _described(released / "detection_litert", export / "model.tflite")
    assert hedgerow.load(export).task == "detection"


def test_a_file_with_no_description_needs_its_folder(released, tmp_path):
    file = released / "segmentation_onnx" / "model.onnx"
    assert hedgerow.load(file).task == "segmentation"
    with pytest.raises(UserError, match="does not hold its labels"):
        hedgerow.load(shutil.copy(file, tmp_path))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent", {}, "does not exist"),
        ("data", {}, "is not a run or an export"),
        ("data/images/0.png", {}, "is no .tflite or .onnx file"),
        ("detection_litert", {"checkpoint": "best"}, "one set of weights"),
        ("detection_litert", {"threads": 0}, "whole number from 1"),
    ],
)
def test_what_is_no_model_gets_one_message(name, options, message, released):
    with pytest.raises(UserError, match=message):
        hedgerow.load(released / name, **options)


def test_an_unknown_format_asks_for_its_module(exact):
    report = exact() / "report.json"
    report.write_text(report.read_text().replace("colours", "other"))
    with pytest.raises(UserError, match="no runtime is registered for the format other"):
        hedgerow.load(report.parent)


def test_an_export_of_a_users_own_model_needs_no_module(copy_of, released, predict):
    export, data = copy_of("detection_raw_onnx"), released / "data"
    text = (export / "params.yaml").read_text().replace("/stored/data", str(data))
    text = text.replace("experiment: detection", "experiment: mine").replace("small_cnn", "mine")
    (export / "params.yaml").write_text(text.replace("\ntask:\n", "\ntask:\n  own_key: 1\n"))
    assert predict(export, data / "images/0.png").lines[0]["detections"]
    stored = json.loads((export / "report.json").read_text())["validation"]
    assert hedgerow.evaluate(export)["validation"]["AP"] == pytest.approx(stored["AP"], abs=1e-6)
