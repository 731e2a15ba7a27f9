import collections
import shutil
import sys
import zipfile

import cv2
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert import interpreter as litert
from PIL import Image, ImageOps
from tf_keras import layers

import hedgerow
from hedgerow.configs.export import TARGETS, ExportOptions
from hedgerow.errors import RunError, UserError
from hedgerow.export import formats
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import Serving
from hedgerow.export.targets import agreement, builtin, external
from hedgerow.inference.codecs import ClassificationCodec, DetectionCodec
from hedgerow.inference.patches import Patch
from hedgerow.inference.resizing import Resizing
from tests import toy
from tests.export import photos
from tests.export.targets import page_visits
from tests.export.targets.tensorrt_rules import assert_tensorrt_takes

CLASSIFIER = ClassificationCodec(Resizing("stretch", (16, 16)), toy.NAMES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give --format"),
        ({"target": "mediapip"}, "Did you mean mediapipe"),
        ({"target": "web", "format": "litert"}, "needs the format onnx. Remove --format"),
        ({"target": "npu", "precision": "float32"}, "needs int8. Remove --precision"),
        ({"target": "npu", "float_layers": ["head"]}, "Remove --float_layers"),
        ({"target": "mediapipe", "batch_size": 2}, "Remove --batch_size"),
        ({"target": "android", "batch_size": 2}, "Remove --batch_size"),
        ({"target": "tensorrt", "precision": "float16"}, "needs int8 or float32"),
        ({"target": "web", "raw_outputs": True}, "Remove --raw_outputs"),
        ({"format": "onnx", "batch_size": 0}, "1 or more"),
        ({"format": "onnx", "max_drop": float("nan")}, "0 or more"),
    ],
)
def test_options_that_cannot_be_met_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        ExportOptions(**options)


@pytest.mark.parametrize(
    ("target", "task"),
    [
        pytest.param(target, task, marks=() if task == "detection" else pytest.mark.slow)
        for target in TARGETS
        for task in (*toy.TASKS, toy.YOLOX)
    ],
)
def test_a_target_is_written_without_its_runtime_and_predicts_as_the_run(
    target, task, trained, with_no_runtimes, cli, tmp_path, monkeypatch
):
    (folder := tmp_path / "out").mkdir()
    monkeypatch.chdir(folder)
    photos.install_empty_web_runtime(tmp_path)
    limit = f"--max_drop={100 if target == 'mediapipe' else 5}"
    flags = f"--model_dir={trained(task)}", "--output=.", f"--target={target}", limit
    report = cli("export", *flags, "--json").json()
    assert (report["format"], report["precision"]) == (TARGETS[target][0], TARGETS[target][1][0])
    assert all("was not tried" in check["summary"] for check in report["target_checks"])
    (file,) = (name for name in report["files"] if name.endswith((".tflite", ".onnx")))
    scenes = [toy.scene(number)[0] for number in range(100, 106)]
    if target == "mediapipe":  # At the input's size, a stretch is the run's own resizing.
        canvas = hedgerow.load(file).codec.resizing.canvas
        scenes = [ImageOps.pad(Image.fromarray(each), canvas, color="grey") for each in scenes]
    # In int8, a box that the run barely keeps may fall just under the threshold.
    low = {"min_score": 0.05} if task in ("detection", toy.YOLOX) else {}
    found = hedgerow.load(file).predict(scenes, **low)
    found = [{"mask": r.mask} if task == "segmentation" else r.as_dict() for r in found]
    assert photos.agreement(task, found, hedgerow.load(trained(task)).predict(scenes)).min() > 0.85
    if target == "opencv":
        graph = onnx.load(file).graph
        assert report["inputs"]["image"]["shape"][:2] == [1, 3]
        assert "Loop" not in {node.op_type for node in graph.node}
        assert b"tf_half_pixel_for_nn" not in graph.SerializeToString()
    elif target == "npu":
        assert np.float32 not in {t["dtype"] for t in litert.Interpreter(file).get_tensor_details()}
        for output in litert.Interpreter(file).get_output_details():
            stated = report["outputs"][output["name"]]
            assert (stated["scale"], stated["zero_point"]) == pytest.approx(output["quantization"])
    elif target == "android":
        assert report["target_checks"][0]["cpu_operators"] == 0
        assert {"model.json", "kotlin/Hedgerow.kt"} <= set(report["files"])
    elif target == "tensorrt":
        assert_tensorrt_takes(file)
        assert report["description"]["input"]["dtype"] == report["inputs"]["image"]["dtype"]
    elif target == "mediapipe":
        labels = zipfile.ZipFile(file).read("labels.txt")
        assert labels == (folder / "labels.txt").read_bytes()


def test_a_page_that_lacks_its_runtime_fails_the_export(trained, with_no_runtimes, cli, tmp_path):
    flags = f"--model_dir={trained('classification')}", f"--output={tmp_path / 'site'}"
    done = cli("export", *flags, "--target=web")
    assert (done.status, "npm is not installed" in done.err) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["android", "web", "mediapipe"])
def test_a_target_that_reads_8_bits_refuses_a_range_of_16_bit_pixels(target):
    resizing = Resizing("stretch", (16, 16), pixel_range=(0, 4095))
    with pytest.raises(UserError, match="16-bit pixels from 0 to 4095"):
        builtin.create(target, ClassificationCodec(resizing, toy.NAMES))


@pytest.mark.usefixtures("with_no_runtimes")
def test_mediapipe_is_scored_on_stretched_photos(trained, toy_data, tmp_path):
    run = trained("segmentation")
    report = hedgerow.export_model(run, tmp_path, target="mediapipe", max_drop=100)
    runtime, counts = formats.get("litert").load(tmp_path / "model.tflite", 1), np.zeros((4, 4))
    for path in (toy_data["segmentation"] / "val" / "images").iterdir():
        photo = np.asarray(ImageOps.exif_transpose(Image.open(path)))
        scaling = np.float32([[64 / photo.shape[1], 0, 0], [0, 48 / photo.shape[0], 0]])
        pixels = cv2.warpAffine(photo, scaling, (64, 48), borderMode=cv2.BORDER_REPLICATE)
        classes = runtime.run(pixels[None])["probabilities"][0].argmax(-1)
        found = np.asarray(Image.fromarray(classes.astype("u1")).resize(photo.shape[1::-1], 0))
        truth = np.asarray(Image.open(path.parents[1] / "masks" / path.name))
        np.add.at(counts, (truth[truth != 255], found[truth != 255]), 1)
    ious = counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())
    score, as_trained = report["validation"]["mean_iou"], toy.results(run)["validation"]["mean_iou"]
    assert score == pytest.approx(ious.mean(), abs=2e-3)
    assert report["checkpoint_validation"]["mean_iou"] == pytest.approx(as_trained, abs=1e-4)
    assert abs(score - as_trained) > 5e-3
    assert hedgerow.evaluate(tmp_path)["validation"]["mean_iou"] == score


@pytest.mark.usefixtures("with_no_runtimes")
def test_a_detector_that_a_stretch_spoils_is_refused(trained, tmp_path):
    with pytest.raises(RunError, match="mediapipe stretches each photo"):
        hedgerow.export_model(trained("detection"), tmp_path, target="mediapipe", max_drop=2)


@pytest.mark.slow
def test_mediapipe_stretches_a_photo_as_we_do(exported, targets_python):
    folder = exported("classification", "", target="mediapipe")[0]
    model = hedgerow.load(folder)
    # Averaged, these stripes would be purple.
    stripes = np.zeros((2, 200, 352, 3), np.uint8)
    stripes[0, :, 5::11, 0] = stripes[1, :, 0::11, 0] = 255
    stripes[..., 2] = 255 - stripes[..., 0]
    _, found = external.run("MediaPipe", folder / "model.tflite", "classification", stripes)
    expected = [result.scores for result in model.predict(list(stripes))]
    np.testing.assert_allclose(found["probabilities"], expected, atol=0.02)


def for_npu(model, path):
    pixels = np.random.default_rng(0).integers(256, size=(8, 16, 16, 3), dtype=np.uint8)
    target = builtin.TARGETS["npu"](CLASSIFIER)
    network = Int8Model(target.rewrite(model), pixels, "minmax")
    formats.get("litert").write(target.adapt(Serving(network, dict, (1, 16, 16, 3), "int8")), path)
    return pixels


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A model with all that accelerators refuse, and its file for them."""
    tf_keras.utils.set_random_seed(0)
    image = tf_keras.Input([16, 16, 3])
    x = layers.Conv2D(8, 3, padding="same")(layers.Rescaling(1 / 64, -2)(image))
    grouped = layers.Conv2D(8, 3, padding="same", groups=2, bias_initializer="normal")(x)
    wide = [layers.Resizing(16, 16)(layers.MaxPooling2D(factor)(x)) for factor in (4, 8)]
    gate = layers.Activation(lambda v: tf.nn.relu6(v + 3) / 6)(x)
    total = layers.Add()([grouped, *wide, gate])
    logits = layers.Dense(32)(layers.Flatten()(layers.Activation("swish")(total)))
    model, path = tf_keras.Model(image, logits), tmp_path_factory.mktemp("npu") / "model.tflite"
    return model, path, for_npu(model, path)


def test_the_npu_file_avoids_what_accelerators_refuse_and_computes_the_same(awkward):
    model, path, pixels = awkward
    interpreter = litert.Interpreter(str(path))
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    assert {tensor["dtype"] for tensor in tensors.values()} <= {np.uint8, np.int8, np.int32}
    operators = [
        (op["op_name"], *(tensors.get(index) for index in op["inputs"]))
        for op in interpreter._get_ops_details()
    ]
    depths = [(op[1]["shape"][3], op[2]["shape"][3]) for op in operators if op[0] == "CONV_2D"]
    assert depths == [(3, 3), (4, 4), (4, 4)]
    (dense,) = (op[2] for op in operators if op[0] == "FULLY_CONNECTED")
    assert len(dense["quantization_parameters"]["scales"]) == 1
    found, expected = formats.get("litert").load(path, 1).run(pixels)["logits"], model(pixels)
    assert np.std(found - expected) < 0.05 * np.std(expected)


@pytest.mark.parametrize("factor", [4, 8])
def test_the_npus_resizing_is_bilinear_up_to_the_edges(factor):
    image = tf_keras.Input([3, 5, 2])
    model = tf_keras.Model(image, layers.Resizing(3 * factor, 5 * factor)(image))
    values = np.random.default_rng(0).random((1, 3, 5, 2), np.float32)
    rewritten = builtin.TARGETS["npu"](CLASSIFIER).rewrite(model)
    np.testing.assert_allclose(rewritten(values), model(values), atol=2e-3)


def test_a_layer_with_no_integer_form_is_named(tmp_path):
    image = tf_keras.Input([16, 16, 3])
    x = layers.Conv2D(2, 1)(layers.Activation(tf.sin, name="backbone/odd")(image))
    with pytest.raises(RunError, match="SIN in backbone/odd"):
        for_npu(tf_keras.Model(image, x), tmp_path / "model.tflite")


def test_a_runtime_that_finds_other_boxes_fails_the_export():
    codec = DetectionCodec(CLASSIFIER.resizing, toy.NAMES)
    expected = {
        "boxes": np.float32([[[0, 0, 90, 90], [5, 5, 9, 9]]]),
        "scores": np.float32([[0.9, 0.1]]),
        "classes": np.int32([[1, 2]]),
        "num_detections": np.int32([2]),
    }
    doubtful_differs = expected | {"classes": np.int32([[1, 0]])}
    assert agreement.judge("X", "1", doubtful_differs, codec, expected)["agreement"] == 1
    for change in ({"classes": np.int32([[2, 1]])}, {"boxes": expected["boxes"] * 0.9}):
        with pytest.raises(RunError, match=r"X 1 agrees on 0\.0% of 1 confident boxes"):
            agreement.judge("X", "1", expected | change, codec, expected)


def test_no_detections_are_no_agreement():
    codec = DetectionCodec(CLASSIFIER.resizing, toy.NAMES)
    one = {
        "boxes": np.float32([[[0, 0, 9, 9]]]),
        "scores": np.float32([[0.9]]),
        "classes": np.int32([[1]]),
        "num_detections": np.int32([1]),
    }
    none = one | {"num_detections": np.int32([0])}
    check = agreement.judge("X", "1", none, codec, none)
    assert (check["agreement"], "nothing was compared" in check["summary"]) == (None, True)
    with pytest.raises(RunError, match=r"agrees on 0\.0%"):
        agreement.judge("X", "1", one, codec, none)


@pytest.mark.slow
def test_vela_leaves_nothing_of_the_awkward_model_on_the_cpu(awkward, targets_python):
    (check,) = builtin.TARGETS["npu"](CLASSIFIER).check(*awkward[1:], None)
    assert (check["cpu_operators"], check["npu_operators"] > 10) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["mediapipe", "npu", "opencv", "web"])
@pytest.mark.parametrize("task", [*toy.TASKS, toy.YOLOX])
def test_int8_is_checked_in_each_targets_runtime(task, target, exported, targets_python, chromium):
    checks = exported(task, "", "int8", target=target)[1]["target_checks"]
    assert len(checks) == (2 if target == "opencv" else 1)
    # From scratch the toy YOLOX is unsure, so cells with other boxes tie, and rounding picks one.
    least = 0.9 if task == toy.YOLOX else 0.98
    for check in checks:
        assert check["cpu_operators"] == 0 if target == "npu" else check["agreement"] >= least


@pytest.mark.slow
def test_opencv_computes_a_rounded_sigmoid(targets_python, tmp_path):
    tf_keras.utils.set_random_seed(0)
    image = tf_keras.Input([16, 16, 3])
    x = layers.Conv2D(8, 1)(layers.Rescaling(1 / 32, -4)(image))
    gated = layers.Multiply()([x, layers.Activation("sigmoid")(layers.DepthwiseConv2D(1)(x))])
    logits = layers.Dense(3)(layers.Flatten()(layers.Conv2D(8, 1)(gated)))
    pixels = np.random.default_rng(0).integers(256, size=(8, 16, 16, 3), dtype=np.uint8)
    network = Int8Model(tf_keras.Model(image, logits), pixels, "minmax")
    target, path = builtin.TARGETS["opencv"](CLASSIFIER), tmp_path / "model.onnx"
    serving = target.adapt(
        Serving(network, lambda y: {"probabilities": tf.nn.softmax(y)}, (1, 16, 16, 3), "int8")
    )
    formats.get("onnx").write(serving, path)
    target.complete(path, serving)
    checks = target.check(path, pixels, formats.get("onnx").load(path, 1))
    assert [check["agreement"] for check in checks] == [1, 1]


@pytest.fixture(scope="module")
def grey(toy_data, tmp_path_factory):
    """A run on one channel, with a class whose name is markup."""
    data = shutil.copytree(toy_data["classification"], tmp_path_factory.mktemp("grey") / "data")
    for folder in data.glob("*/*"):
        folder.rename(folder.with_name(f"<img src=x onerror=alert(1)>{folder.name} ü"))
    config = toy.config("classification", data, "task.model.input_size=[24,32,1]", steps=40)
    hedgerow.run_experiment(config, data.with_name("run"))
    return data.with_name("run")


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_mediapipe_gives_a_grey_model_colour(precision, grey, targets_python, tmp_path):
    report = hedgerow.export_model(
        grey, tmp_path, target="mediapipe", precision=precision, max_drop=100
    )
    assert report["target_checks"][0]["agreement"] == 1
    colour = np.asarray(Image.fromarray(toy.scene(0)[0]).resize((32, 24)))[None]
    runtime = formats.get("litert").load(tmp_path / "model.tflite", 1)
    in_grey = np.asarray(Image.fromarray(colour[0]).convert("L"))[None, ..., None]
    found, expected = (runtime.run(each)["probabilities"] for each in (colour, in_grey))
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("task", [*toy.TASKS, *toy.DETAILED])
def test_an_exported_page_finds_what_python_finds(task, trained, grey, chromium, tmp_path):
    run = grey if task == "classification" else trained(task)
    hedgerow.export_model(run, tmp_path / "site", target="web")
    photo = toy.save_sideways(tmp_path / "photo.jpg", toy.scene(0)[0])
    seen = page_visits.visit(tmp_path, "openPhoto", ["site"])["site"]["phone"]
    result = hedgerow.load(tmp_path / "site").predict(photo)
    if task == "classification":
        assert seen["status"] == ("None of these" if result.unknown else result.label)
    elif task == "segmentation":
        present = {name for name, share in seen["classes"].items() if share != "0.0%"}
        assert present == {result.names[number] for number in np.unique(result.mask)}
    else:
        counts = {name: int(count) for name, count in seen["classes"].items() if count != "0"}
        assert counts == collections.Counter(result.labels) != {}
    assert seen["hosts"] == ["127.0.0.1"]


@pytest.mark.slow
@pytest.mark.parametrize("task", toy.DETAILED)
def test_the_browser_and_the_docs_give_our_masks_and_keypoints(task, exported, chromium, tmp_path):
    folder = exported(task, "", target="web")[0]
    scenes = (Image.fromarray(toy.shield(number)[0]) for number in (100, 103, 106))
    paths = [toy.save(tmp_path / f"{n}.png", ImageOps.scale(s, 1.7)) for n, s in enumerate(scenes)]
    expected = [result.confident() for result in hedgerow.load(folder).predict(paths)]
    for found, ours in zip(photos.in_chromium(folder, paths), expected, strict=True):
        best = found["detections"][0]
        if task == "keypoints":
            points = [best["keypoints"][name] for name in toy.POINTS]
            np.testing.assert_allclose(points, ours.keypoints[0], atol=0.1)
        else:
            mask = best["mask"]
            inside = np.reshape(mask["data"], (mask["height"], mask["width"])) > 0
            whole = Patch(inside, mask["left"], mask["top"]).whole(ours.image.size)
            assert (whole != ours.masks[0].whole(ours.image.size)).sum() <= 0.002 * whole.sum()
    if task == "instance_segmentation":
        words = "exif_transpose", "import onnxruntime", "mask_coefficients"
        masks = photos.by_the_docs(sys.executable, words, "masks[0]", folder, paths, tmp_path)
        for mask, ours in zip(masks, expected, strict=True):
            assert (mask != ours.masks[0].whole(ours.image.size)).sum() <= 0.002 * mask.sum()
