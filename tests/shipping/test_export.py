import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from ai_edge_litert import interpreter as litert

import hedgerow
from hedgerow.configs.export import PRECISIONS, ExportOptions
from hedgerow.export import equalization, formats
from hedgerow.inference.runtimes import timing
from hedgerow.shipping.export import export, export_unchecked
from hedgerow.shipping.export_images import ExportImages
from hedgerow.tasks import resolving
from tests import toy
from tests.export import photos

FORMS = [(name, precision) for name, known in PRECISIONS.items() for precision in known]
OUTPUTS = {
    "classification": {"probabilities"},
    "segmentation": {"mask"},
    "detection": {"boxes", "scores", "classes", "num_detections"},
}
OUTPUTS[toy.YOLOX] = OUTPUTS["detection"]
OUTPUTS["keypoints"] = OUTPUTS["detection"] | {"keypoints"}
OUTPUTS["instance_segmentation"] = OUTPUTS["detection"] | {
    "prototypes",
    "mask_coefficients",
    "mask_shapes",
}


def _operators(folder):
    """Each operator's name and the type of its first input."""
    interpreter = litert.Interpreter(str(folder / "model.tflite"))
    types = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    return [(op["op_name"], types[op["inputs"][0]]) for op in interpreter._get_ops_details()]


@pytest.mark.parametrize(("file_format", "precision"), FORMS)
@pytest.mark.parametrize("task", toy.tasks(*toy.TASKS))
def test_every_form_runs_back_and_scores_as_its_checkpoint(
    task, file_format, precision, exported, trained
):
    folder, report = exported(task, file_format, precision)
    metric = report["main_metric"]
    expected = json.loads((trained(task) / "results.json").read_text())["validation"][metric]
    assert report["checkpoint_validation"][metric] == pytest.approx(expected, abs=1e-4)
    # With 13 images, one box that crosses an IoU threshold moves AP by a point or so.
    tolerance = {"float32": 1e-4, "float16": 0.02, "int8_weights": 0.02, "int8": 0.05}[precision]
    assert report["validation"][metric] == pytest.approx(expected, abs=tolerance)
    sample = np.load(folder / "samples" / "0.npz")
    assert set(sample) - {"unknown_score"} == {"image"} | OUTPUTS[task.removeprefix("mobile_")]
    assert sample["image"].dtype == (np.uint8 if precision == "int8" else np.float32)
    assert len((folder / "labels.txt").read_text().splitlines()) == (
        4 if metric == "mean_iou" else 3
    )


@pytest.mark.parametrize("task", toy.tasks(*toy.TASKS))
def test_litert_files_are_built_in_folded_and_int8(task, exported):
    operators = _operators(exported(task, "litert", "int8")[0])
    assert not [
        name for name, _ in operators if name.startswith("Flex") or name in ("CUSTOM", "WHILE")
    ]
    kernels = [dtype for name, dtype in operators if "CONV" in name or "FULLY" in name]
    # YOLOX's first two convolutions would lose too much in int8.
    in_float = [np.float32] * 2 if task == toy.YOLOX else []
    assert [dtype for dtype in kernels if dtype != np.int8] == in_float
    assert np.int8 in kernels


@pytest.mark.parametrize("task", toy.tasks(*toy.TASKS))
def test_onnx_kernels_are_stored_as_int8(task, exported):
    graph = onnx.load(exported(task, "onnx", "int8")[0] / "model.onnx").graph
    kernels = [
        tensor for tensor in graph.initializer if len(tensor.dims) == 4 and tensor.dims[2] == 3
    ]
    assert {tensor.data_type for tensor in kernels} == {onnx.TensorProto.INT8}
    assert "BatchNormalization" not in {node.op_type for node in graph.node}


def test_chosen_layers_stay_in_float(exported):
    options = {"float_layers": ["backbone/conv[23]", "head"], "calibration": "mse"}
    folder, report = exported("classification", "litert", "int8", **options)
    kernels = [
        dtype for name, dtype in _operators(folder) if name in ("CONV_2D", "FULLY_CONNECTED")
    ]
    # The last is the outlier head's.
    assert kernels == [np.int8, np.float32, np.float32, np.int8, np.float32, np.int8]
    assert report["drop"] == 0
    graph = onnx.load(exported("classification", "onnx", "int8", **options)[0] / "model.onnx").graph
    read = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    floats = [t.dims[:2] for t in graph.initializer if t.name in read and t.data_type == t.FLOAT]
    assert sorted(floats) == [[16, 8], [16, 16]]


@pytest.mark.slow
@pytest.mark.parametrize(("options", "in_float"), [({}, 2), ({"target": "npu"}, 0)])
@pytest.mark.usefixtures("with_no_runtimes")
def test_yoloxs_first_kernels_stay_in_float_where_they_may(options, in_float, exported):
    operators = _operators(exported(toy.YOLOX, "litert", "int8", **options)[0])
    kernels = [dtype for name, dtype in operators if name.endswith("CONV_2D")]
    assert kernels.count(np.float32) == kernels[:3].count(np.float32) == in_float


def test_raw_heads_with_anchors_and_a_fixed_batch(exported):
    folder, report = exported("detection", "litert", raw_outputs=True, batch_size=4)
    anchors = np.load(folder / "anchors.npy")
    assert report["outputs"]["class_logits"]["shape"] == [4, len(anchors), 3]
    assert report["drop"] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("file_format", list(PRECISIONS))
def test_an_export_is_evaluated_and_predicts_as_its_run(
    file_format, exported, trained, toy_data, cli, tmp_path
):
    models = exported("detection", file_format)[0], trained("detection")
    scores = [
        cli("evaluate", "--model", model, "--json").json()["validation"]["AP"] for model in models
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    boxes = []
    for model in models:
        cli(
            "predict",
            "--model",
            model,
            "--input",
            toy_data["detection"] / "val/100.png",
            "--output",
            tmp_path,
        )
        boxes.append(
            json.loads((tmp_path / "predictions.jsonl").read_text())["detections"][0]["box"]
        )
    np.testing.assert_allclose(*boxes, atol=0.02)


@pytest.mark.parametrize(("file_format", "name"), [("litert", "tflite"), ("onnx", "onnx")])
@pytest.mark.parametrize("task", toy.TASKS)
def test_a_bare_file_predicts_as_its_folder(task, file_format, name, exported, tmp_path):
    folder, pixels = exported(task, file_format, "int8")[0], toy.scene(0)[0]
    bare = hedgerow.load(shutil.copy(folder / f"model.{name}", tmp_path))
    expected = hedgerow.load(folder).predict(pixels)
    assert list(expected.names[-3:]) == toy.NAMES or task == "segmentation"
    assert bare.predict(pixels).draw() == expected.draw()


def test_int8_probabilities_are_finer_than_256_steps(exported):
    found = np.load(exported("classification", "litert", "int8")[0] / "samples" / "0.npz")
    steps = 256 * found["probabilities"]
    assert np.abs(steps - np.rint(steps)).max() > 0.01
    assert steps.sum() == pytest.approx(256)
    steps = 256 * np.load(exported("detection", "litert", "int8")[0] / "samples/0.npz")["scores"]
    assert np.abs(steps - np.rint(steps)).max() > 0.01


@pytest.mark.parametrize(
    ("task", "override"),
    [
        ("detection", "task.model.detection_generator.pre_nms_score_threshold=0.999"),
        ("classification", "task.model.pixel_mean=9000,task.validation_data.aug_crop=false"),
    ],
)
def test_an_override_counts_against_the_run_as_it_was_trained(
    task, override, trained, cli, tmp_path
):
    flags = "--model_dir", trained(task), "--output", tmp_path / "out", "--format=weights"
    done = cli("export", *flags, "--params_override", override)
    scores = toy.results(trained(task))["validation"]
    assert done.status == 1
    assert f"the checkpoint's {scores.get('AP') or scores['accuracy']:.4f}" in done.err
    keys = ", ".join(each.partition("=")[0] for each in override.split(","))
    assert f"trained with another {keys}" in done.err


def test_a_format_from_outside_needs_a_new_name_and_a_runtime(trained, tmp_path, monkeypatch):
    with pytest.raises(hedgerow.UserError, match="a format called onnx already"):
        hedgerow.register_export_format("onnx")(print)
    monkeypatch.setattr(formats, "_REGISTERED", {})
    hedgerow.register_export_format("unread")(print)
    try:
        with pytest.raises(hedgerow.UserError, match="no runtime is registered for the format"):
            hedgerow.export_model(trained("classification"), tmp_path, format="unread")
    finally:
        del PRECISIONS["unread"]


def test_weights_alone_start_another_run(exported, toy_data, tmp_path):
    folder, report = exported("classification", "weights")
    assert not [name for name, _ in tf.train.list_variables(str(folder)) if "optimizer" in name]
    config = toy.config(
        "classification", toy_data["classification"], f"task.init_checkpoint={folder}", steps=0
    )
    assert (
        hedgerow.run_experiment(config, tmp_path, "train")["weights_sha256"]
        == report["weights_sha256"]
    )


def test_too_large_a_drop_names_the_layer_and_leaves_nothing(trained, cli, tmp_path, monkeypatch):
    run = shutil.copytree(trained("segmentation"), tmp_path / "run")
    values = hedgerow.runs.checkpoints.read_weights(run / "ckpt-200")
    # The same function in float, with one channel so loud that 8 bits leave nothing for the rest.
    for name in ("gamma", "beta"):
        values[f"backbone/norm1/{name}"][:4] *= 1000
    values["backbone/conv2/kernel"][:, :, :4] /= 1000
    tf.train.Checkpoint(weights={n: tf.Variable(v) for n, v in values.items()}).write(
        run / "ckpt-200"
    )
    flags = [
        "--model_dir",
        run,
        "--output",
        tmp_path / "out",
        "--format=litert",
        "--precision=int8",
    ]
    assert cli("export", *flags).status == 0  # Equalizing the channels undoes it.
    shutil.rmtree(tmp_path / "out")
    monkeypatch.setattr(equalization, "equalize", lambda *_: {})
    done = cli("export", *flags)
    assert done.status == 1
    assert re.search(r"--float_layers=(backbone/conv[12],?){2}", done.err)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert cli("export", *flags, "--float_layers=backbone/conv1,backbone/conv2").status == 0


def test_an_unchecked_export_reports_a_drop_that_would_be_refused(trained, tmp_path):
    blind = "task.model.detection_generator.pre_nms_score_threshold=0.999"
    options = ExportOptions(format="weights")
    report = export_unchecked(trained("detection"), tmp_path, options, [blind])
    before, after = (report[key]["AP"] for key in ("checkpoint_validation", "validation"))
    assert report["drop"] == pytest.approx(100 * (before - after), abs=1e-5)
    assert (report["drop"] > 10, report["max_drop"]) == (True, 7.7)
    assert json.loads((tmp_path / "report.json").read_text())["drop"] == report["drop"]


def test_int8_that_is_no_faster_is_reported(trained, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "quiet_latencies_ms", lambda *_, **__: [2.0, 1.0])
    done = cli(
        "export",
        "--model_dir",
        trained("classification"),
        "--output",
        tmp_path,
        "--format=onnx",
        "--precision=int8",
    )
    assert "int8 is not faster than float32" in done.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format=saved_model", "--precision=int8"], "has no int8 form"),
        (["--format=onxx"], "no format onxx. Did you mean onnx?"),
        (["--format=onnx", "--checkpoint=7"], "100, 200"),
        (["--format=onnx", "--max_drop=-1"], "max_drop"),
        (["--format=onnx", "--raw_outputs"], "detectors only"),
        (["--format=onnx", "--float_layers=head"], "acts only on int8"),
        (
            ["--format=onnx", "--precision=int8", "--float_layers=head/logit"],
            "Did you mean head/logits",
        ),
        (["--format=onnx", "--model_dir=."], "no checkpoint"),
    ],
)
def test_a_bad_request_writes_nothing(flags, message, trained, cli, tmp_path):
    done = cli(
        "export", "--model_dir", trained("classification"), "--output", tmp_path / "out", *flags
    )
    assert (done.status, message in done.err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced(exported, trained, cli, tmp_path):
    folder = shutil.copytree(exported("classification", "litert")[0], tmp_path / "out")
    command = (
        "export",
        "--model_dir",
        trained("classification"),
        "--output",
        folder,
        "--format=weights",
    )
    (folder / "notes.txt").write_text("mine")
    assert "holds other files: notes.txt" in cli(*command).err
    (folder / "notes.txt").unlink()
    assert cli(*command).status == 0
    assert not (folder / "model.tflite").exists()


@pytest.mark.parametrize(
    ("file_format", "precision", "word"),
    [
        ("litert", "int8", "Interpreter"),
        ("onnx", "int8", "import onnxruntime"),
        ("saved_model", "float32", "import tensorflow"),
    ],
)
@pytest.mark.parametrize("task", ["classification", "detection"])
def test_the_deployment_pages_snippets_need_only_their_runtime(
    task, file_format, precision, word, exported, toy_data, cli, tmp_path
):
    folder = shutil.copytree(exported(task, file_format, precision)[0], tmp_path / "export")
    photo = shutil.copy(toy_data["detection"] / "val" / "100.png", tmp_path / "photo.jpg")
    barred = ["hedgerow", "official", "tf_keras"] + ["tensorflow"] * ("tensorflow" not in word)
    script = f"import sys; sys.modules.update(dict.fromkeys({barred}))\n"
    script += photos.snippet("exif_transpose") + photos.snippet(word)
    script += "np.savez('found.npz', **outputs)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    found = np.load(tmp_path / "found.npz")
    cli("predict", "--model", folder, "--input", photo, "--output", tmp_path)
    line = json.loads((tmp_path / "predictions.jsonl").read_text())
    best = line["score"] if task == "classification" else line["detections"][0]["score"]
    assert found["probabilities" if task == "classification" else "scores"].max() == pytest.approx(
        best, abs=1e-5
    )


def test_benchmark_times_models_side_by_side(exported, trained, cli, tmp_path):
    models = [
        exported("detection", "litert", "int8")[0],
        exported("detection", "onnx")[0],
        trained("detection"),
    ]
    flags = "--batch_sizes=1,2", "--threads=1,2", "--output", tmp_path, "--json"
    report = cli("benchmark", "--model", *models, *flags).json()
    cases = [(row["batch_size"], row["threads"]) for row in report["latency"]]
    assert cases == [(1, 1), (1, 2), (1, 1), (2, 1), (1, 2), (2, 2), (1, None), (2, None)]
    assert all(0 < row["median_ms"] <= row["p90_ms"] <= row["p99_ms"] for row in report["latency"])
    for details in report["models"].values():
        assert any("conv" in row["operator"].lower() for row in details["operators"])
        events = json.loads(Path(details["trace"]).read_text())["traceEvents"]
        assert len(events) == sum(row["count"] for row in details["operators"])
    assert list(Path(report["models"][str(models[2])]["training"]["profile"]).rglob("*.xplane.pb"))


def test_an_export_never_replaces_its_source(exported):
    folder, _ = exported("classification", "weights")
    with pytest.raises(hedgerow.UserError, match="is the model to read"):
        export(folder, folder, ExportOptions(format="litert"))


def test_private_images_are_known_behind_a_table(toy_data, tmp_path):
    photos = toy_data["classification"] / "train"
    rows = (f"{file},{file.parent.name}\n" for file in photos.glob("*/*"))
    (tmp_path / "labels.csv").write_text("".join(rows))
    _, task = resolving.resolve_with_task(toy.config("classification", tmp_path / "labels.csv"))
    options = ExportOptions(format="litert", precision="int8", calibration_data=str(photos))
    with pytest.raises(hedgerow.UserError, match="this run's private data"):
        ExportImages(task, options, is_private=True)
