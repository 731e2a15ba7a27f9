"""The pretrained detectors: their weights against ONNX Runtime's results, and how they are got."""

import dataclasses
import functools
import hashlib
import http.server
import json
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
import tf_keras
import yaml
from PIL import Image

import hedgerow
from hedgerow import UserError, loader, task_factory
from hedgerow.models.zoo import coco, fetching, registry
from tests import toy
from tests.models import seeded_yolox

SIDE = seeded_yolox.SIDE


def _started(source, size, names=coco.CLASSES, channels=3):
    model = {"input_size": [size, size, channels], "num_classes": len(names)}
    model |= {"min_level": 3, "max_level": 5}
    keys = {"init_checkpoint": str(source), "model": model, "class_names": list(names)}
    config = loader.load("mobile_detection", [], [json.dumps({"task": keys})])
    task = task_factory.get_task(config.task)
    task.initialize(model := task.build_model())
    return task, model


def _ours(task, model, pixels):
    """Boxes in pixels, objectness and class probabilities."""
    parts = {
        part: {str(n): model.get_layer(f"head/{part}{n}").output for n in (3, 4, 5)}
        for part in ("boxes", "objectness", "classes")
    }
    maps = tf_keras.Model(model.input, parts)(pixels[None].astype("f"))
    joined = {part: task.head.joined(each, each["3"].shape[-1]) for part, each in maps.items()}
    logits = np.concatenate([joined["objectness"][0], joined["classes"][0]], -1)
    return task.head.decode(joined["boxes"])[0].numpy(), 1 / (1 + np.exp(-logits))


def _theirs(path, pixels):
    """The same, by the paper's decoding of the file's own output."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    bgr = pixels[None, ..., ::-1].transpose(0, 3, 1, 2).astype("f")
    (rows,), side = session.run(None, {"images": bgr})[0], len(pixels)
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(side // s) for x in range(side // s)]
    corners, strides = np.hsplit(np.array(cells), [2])
    centres, sides = (rows[:, :2] + corners) * strides, np.exp(rows[:, 2:4]) * strides
    return np.hstack([centres - sides / 2, centres + sides / 2]), rows[:, 4:]


def _assert_equal(path, pixels):
    ours, theirs = _ours(*_started(path, len(pixels)), pixels), _theirs(path, pixels)
    assert np.ptp(theirs[1]) > 0.5
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-3)
    np.testing.assert_allclose(ours[0] / len(pixels), theirs[0] / len(pixels), atol=1e-3)


@pytest.fixture
def noise():
    return np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3))


@pytest.mark.parametrize("name", ["yolox_nano", "yolox_nano_other_export"])
def test_nano_computes_what_onnx_runtime_does(name, shared):
    with Image.open(shared / "coco128/images/train2017/000000000049.jpg") as photo:
        pixels = np.asarray(photo.convert("RGB").resize((416, 416)))
    _assert_equal(shared.parent / "weights" / f"{name}.onnx", pixels)


@pytest.mark.parametrize("name", ["yolox_nano", "yolox_tiny", "yolox_s"])
def test_each_size_loads_random_weights_whatever_the_order_of_the_nodes(name, noise, tmp_path):
    _assert_equal(seeded_yolox.write(name, tmp_path, shuffled=True), noise)


def test_a_class_that_coco_knows_starts_from_its_row(yolox_file, noise):
    names = ["Traffic_Light", "starfish", "person"]
    scores = _ours(*_started(yolox_file, SIDE, names), noise)[1]
    theirs = _theirs(yolox_file, noise)[1]
    np.testing.assert_allclose(scores[:, [0, 1, 3]], theirs[:, [0, 10, 1]], atol=1e-4)


def test_a_grey_input_gives_what_its_colour_copy_does(yolox_file, noise):
    grey = noise[..., :1]
    scores = _ours(*_started(yolox_file, SIDE, channels=1), grey)[1]
    np.testing.assert_allclose(scores, _theirs(yolox_file, grey.repeat(3, -1))[1], atol=1e-4)


def _without_silu(model):
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"


def _with_an_outside_tensor(model):
    tensor = [each for each in model.graph.initializer if len(each.dims) == 4][-1]
    onnx.external_data_helper.set_external_data(tensor, "elsewhere.bin")
    tensor.ClearField("raw_data")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.graph.ClearField("node"), "holds none of the detectors"),
        (_without_silu, "is no YOLOX: it differs at the layer backbone/stem/conv"),
        (_with_an_outside_tensor, "is no YOLOX: it has 112 convolutions"),
    ],
)
def test_a_file_that_is_no_yolox_is_refused_by_name(change, message, yolox_file, tmp_path):
    change(model := onnx.load(yolox_file))
    (path := tmp_path / "other.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match=f"other.onnx {message}"):
        _started(path, SIDE)


def test_a_cut_file_is_refused_by_name(yolox_file, tmp_path):
    (path := tmp_path / "cut.onnx").write_bytes(yolox_file.read_bytes()[:100_000])
    with pytest.raises(UserError, match=r"cut\.onnx is not a readable ONNX file"):
        _started(path, SIDE)


def test_the_folder_of_weights_is_checked(tmp_path, monkeypatch):
    monkeypatch.setenv(fetching.VARIABLE, str(tmp_path / "absent"))
    with pytest.raises(UserError, match="absent, which is no folder"):
        fetching.file_of("yolox_nano")
    seeded_yolox.write("yolox_tiny", tmp_path).rename(tmp_path / "yolox_nano.onnx")
    monkeypatch.setenv(fetching.VARIABLE, str(tmp_path))
    with pytest.raises(UserError, match=r"yolox_nano\.onnx is no yolox_nano"):
        fetching.file_of("yolox_nano")


@pytest.fixture
def served(yolox_file, tmp_path, monkeypatch):
    """The file that a server on this machine offers as Nano. The cache starts empty."""
    (folder := tmp_path / "served").mkdir()
    (path := folder / "yolox_nano.onnx").write_bytes(yolox_file.read_bytes())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        ours = dataclasses.replace(
            registry.DETECTORS["yolox_nano"],
            url=f"http://127.0.0.1:{server.server_port}/{path.name}",
            sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
        )
        monkeypatch.setitem(registry.DETECTORS, "yolox_nano", ours)
        monkeypatch.setattr(fetching, "cache_folder", lambda: tmp_path / "cache")
        yield path
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_cache_is_mended(served):
    content, cached = served.read_bytes(), fetching.file_of("yolox_nano")
    cached.write_bytes(content[:-1])
    assert fetching.file_of("yolox_nano").read_bytes() == content
    served.unlink()
    assert fetching.file_of("yolox_nano").read_bytes() == content


@pytest.mark.parametrize("harm", [lambda whole: whole[:-1], lambda whole: whole[:-1] + b"?"])
def test_a_cut_or_altered_download_is_refused_and_not_cached(harm, served, tmp_path):
    served.write_bytes(harm(served.read_bytes()))
    with pytest.raises(UserError, match=r"SHA-256 was wrong.*HEDGEROW_WEIGHTS"):
        fetching.file_of("yolox_nano")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def _given(toy_data, *keys):
    data = f"task.train_data.input_path={toy_data['detection']}"
    return loader.load("mobile_detection", [], [data, *keys])


def _resolved(toy_data, *keys):
    return hedgerow.resolve(_given(toy_data, *keys)).task


def test_the_default_start_falls_back_and_says_what_that_costs(toy_data, caplog):
    task = _resolved(toy_data)
    assert task.init_checkpoint.startswith("hf://timm/mobilenetv4_conv_small")
    assert (task.model.backbone.type, task.model.decoder.type) == ("timm", "pan")
    assert all(words in caplog.text for words in ("HEDGEROW_WEIGHTS", "far worse"))


def test_a_start_that_was_named_is_never_replaced(toy_data, cli, tmp_path):
    given = f"--data={toy_data['detection']}", "--params_override=task.init_checkpoint=yolox_nano"
    ran = cli("train", "--experiment=mobile_detection", f"--model_dir={tmp_path}", *given)
    assert (ran.status, "yolox_nano could not be downloaded" in ran.err) == (2, True)


@pytest.mark.parametrize("key", ["decoder.pan.num_filters=32", "head.num_convs=3", "max_level=6"])
def test_a_model_that_was_stated_is_kept(key, toy_data, served):
    assert _resolved(toy_data).model.backbone.type == "csp_darknet"
    assert _resolved(toy_data, f"task.model.{key}").model.backbone.type == "timm"


def test_a_dry_run_shows_the_model_with_no_download(cli):
    task = yaml.safe_load(cli("train", "--experiment=keypoints", "--dry_run").out)["task"]
    assert (task["init_checkpoint"], task["model"]["decoder"]["type"]) == ("yolox_nano", "csp_pan")


def test_a_run_names_its_start_and_goes_on_without_the_file(toy_data, served, tmp_path):
    def train(steps):
        keys = {
            "train_data.input_path": str(toy_data["detection"]),
            "model.input_size": [64, 64, 3],
        }
        trainer = {"train_steps": steps, "optimizer_config": toy.CONSTANT_RATE}
        config = loader.load(
            "mobile_detection", [], [json.dumps({"task": keys, "trainer": trainer})]
        )
        return hedgerow.run_experiment(config, tmp_path / "run", "train")

    start = {"name": "yolox_nano", "sha256": hashlib.sha256(served.read_bytes()).hexdigest()}
    assert train(1)["start"] == start
    served.unlink(), fetching.file_of("yolox_nano").unlink()
    assert (train(2)["start"], toy.results(tmp_path / "run")["step"]) == (start, 2)


def test_other_weights_bring_their_own_neck_and_head(toy_data, served):
    """As `auto` swaps them in a resolved config, to meet a limit."""
    config = hedgerow.resolve(_given(toy_data))
    config.task.init_checkpoint = "hf://timm/mobilenetv3_small_100.lamb_in1k"
    model = hedgerow.resolve(config).task.model
    assert (model.backbone.type, model.decoder.type, model.head.decoupled) == ("timm", "pan", False)
    assert model.pixel_deviation != 1


def test_the_report_says_what_an_imagenet_start_costs(toy_data, tmp_path):
    keys = "task.model.input_size=[64,64,3],trainer.train_steps=0"
    hedgerow.run_experiment(_given(toy_data, keys), tmp_path)
    assert toy.results(tmp_path)["start"]["name"].startswith("hf://timm/mobilenetv4_conv_small")
    assert "set HEDGEROW_WEIGHTS to that folder" in (tmp_path / "report.html").read_text()
