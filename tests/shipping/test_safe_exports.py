"""An export gives nothing of its user away, replaces nobody's result, and is never broken."""

import errno
import getpass
import gzip
import io
import json
import resource
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import hedgerow
from hedgerow import loader
from hedgerow.configs.export import PRECISIONS, TARGETS, ExportOptions
from hedgerow.export import directory
from hedgerow.inference.runtimes.litert import LiteRTRuntime
from hedgerow.io import hidden_paths
from hedgerow.shipping.export import export_unchecked
from tests import toy
from tests.export import photos

KINDS = [
    *({"format": name} for name in PRECISIONS),
    *({"format": name, "precision": "int8"} for name in ("litert", "onnx")),
    *({"target": name} for name in TARGETS),
]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def unpacked(content):
    """A file's bytes, and those of all that is packed in it."""
    yield content
    if content.startswith(b"\x1f\x8b"):
        yield from unpacked(gzip.decompress(content))
    elif zipfile.is_zipfile(io.BytesIO(content)):
        archive = zipfile.ZipFile(io.BytesIO(content))
        for name in archive.namelist():
            yield from unpacked(archive.read(name))


def leaks(folder, data, skipped=()):
    """Names the files that hold a path of this machine, or something of a photo in `data`."""
    places = tempfile.gettempdir(), Path(hedgerow.__file__).parent, sys.prefix, data, folder
    words = [*(f"{place}/".encode() for place in places), f"-of-{getpass.getuser()}".encode()]
    files = sorted(data.rglob("*.png"))
    words += [b"/" + file.name.encode() for file in files]
    words += [file.read_bytes()[200:232] for file in files]
    resizing = hedgerow.load(folder).codec.resizing
    upright = [ImageOps.exif_transpose(Image.open(file)) for file in files]
    seen = np.stack([np.asarray(resizing.apply(photo), float) for photo in upright])
    words += [np.asarray(photo)[1, :8].tobytes() for photo in upright]
    found = []
    for name in directory.list_files(folder):
        for content in unpacked((folder / name).read_bytes()) if name not in skipped else ():
            has_photo = content.startswith((b"\x89PNG", b"\xff\xd8")) or b"data:image" in content
            if content.startswith(b"\x93NUMPY"):
                array = np.load(io.BytesIO(content))
                if array.size == seen[0].size:
                    array = array if array.shape[-1] == 3 else np.moveaxis(array, 1, -1)
                    has_photo = np.abs(seen - array).mean(axis=(1, 2, 3)).min() < 10
            if has_photo or any(word in content for word in words):
                found.append(name)
    return found


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(kind.values()))
@pytest.mark.usefixtures("with_no_runtimes")
def test_no_export_holds_a_photo_or_a_path(kind, trained, toy_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos.install_empty_web_runtime(tmp_path)
    hedgerow.export_model(trained("classification"), tmp_path / "out", max_drop=100, **kind)
    assert leaks(tmp_path / "out", toy_data["classification"]) == []


def test_the_search_finds_what_it_looks_for(exported, toy_data, tmp_path):
    folder = shutil.copytree(exported("classification", "litert")[0], tmp_path / "out")
    model, photo = hedgerow.load(folder), Image.fromarray(toy.scene(101)[0])
    np.savez_compressed(folder / "samples/0.npz", image=model.codec.encode(photo)[None] * 1.0)
    assert leaks(folder, toy_data["classification"]) == ["params.yaml", "samples/0.npz"]


def test_compress_publishes_no_path_and_keeps_its_result(trained, toy_data, cli, tmp_path):
    run, data, out = trained("classification"), toy_data["classification"], tmp_path / "out"
    calibration = str(data / "train")
    hedgerow.compress(run, out, budget_minutes=0.1, max_drop=50, calibration_data=calibration)
    assert leaks(out, data, skipped=["candidates.png"]) == []
    assert loader.load(files=[out / "reproduce.yaml"]).task.train_data.input_path == str(data)
    for output in (out, tmp_path / "out.candidates" / "0-export"):
        done = cli("export", "--model_dir", run, "--output", output, "--format=onnx")
        assert (done.status, "the result of `compress`" in done.err) == (2, True)


def test_auto_publishes_no_path_and_keeps_its_result(toy_data, cli, tmp_path):
    data, out = toy_data["classification"], tmp_path / "out"
    keys = toy.overrides_for_auto("classification", 1)
    assert cli("auto", "--data", data, "--output", out, "--params_override", keys).status == 0
    assert leaks(out, data, skipped=["report.html", "split.json"]) == []
    before = directory.list_files(out)
    for command in (["export", "--format=onnx"], ["compress", "--max_drop=1"]):
        done = cli(*command, "--model_dir", out / "runs" / "1", "--output", out)
        assert (done.status, "the result of `auto`" in done.err) == (2, True)
    assert directory.list_files(out) == before


def test_an_export_finds_its_data_here_and_asks_for_it_elsewhere(
    trained, toy_data, cli, cache, tmp_path
):
    out, data = tmp_path / "out", toy_data["classification"]
    expected = hedgerow.export_model(trained("classification"), out, format="weights")["validation"]
    train = (
        "train",
        f"--config_file={out / 'params.yaml'}",
        "--params_override=trainer.train_steps=1",
    )
    assert hedgerow.evaluate(out)["validation"]["accuracy"] == expected["accuracy"]
    assert cli(*train, "--model_dir", tmp_path / "here").status == 0
    shutil.rmtree(cache)
    assert hedgerow.load(out).predict(toy.scene(100)[0]).label == toy.NAMES[1]
    for command in (["evaluate", "--model", out], [*train, "--model_dir", tmp_path / "there"]):
        done = cli(*command)
        assert (done.status, done.err.count("\n"), "--data" in done.err) == (2, 1, True)
        assert cli(*command, "--data", data).status == 0


def test_every_kind_of_path_is_hidden_and_nothing_else(tmp_path):
    taught = {"type": "distillation", "teacher": "gs://clinic/teacher"}
    keys = {
        "task.train_data.input_path": ["/clinic/a", "relative/clinic"],
        "task.validation_data.input_path": "builtin://digits",
        "task.class_names": ["/m/01g317", "/"],
        "task.init_checkpoint": "/clinic/start.safetensors",
        "stages": [{"name": "a", "task": {"techniques": [taught]}}],
    }
    config = loader.load("classification", params_overrides=[json.dumps(keys)])
    (file := tmp_path / "params.yaml").write_text(text := loader.dump_to_share(config))
    assert "clinic" not in text
    assert all(kept in text for kept in ("builtin://digits", "/m/01g317", ".safetensors"))
    assert loader.dump_to_share(config) == text
    assert loader.load(files=[file]).as_dict() == config.as_dict()


def test_a_path_stays_hidden_without_a_cache(cache, caplog):
    cache.touch()
    token = hidden_paths.hide("/clinic/a")
    assert ("clinic" in token, hidden_paths.reveal(token)) == (False, token)
    assert "will not find /clinic/a again" in caplog.text


def test_a_message_loses_its_paths_only():
    message = "/home/ann/a.jpg: bad; see gs://ann/b and '~/c/d' in backbone/conv1/kernel, 1/2"
    assert (
        hidden_paths.erase(message) == "PATH bad; see PATH and 'PATH in backbone/conv1/kernel, 1/2"
    )


@pytest.mark.parametrize(
    ("file_format", "name"),
    [
        ("litert", "model.tflite"),
        ("onnx", "model.onnx"),
        ("saved_model", "saved_model"),
        ("weights", "ckpt-200"),
    ],
)
def test_a_full_disk_names_the_file_and_keeps_the_earlier_export(
    file_format, name, exported, trained, tmp_path
):
    folder = shutil.copytree(exported("classification", "litert")[0], tmp_path / "out")
    before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(hedgerow.RunError) as raised:
            hedgerow.export_model(trained("classification"), folder, format=file_format)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(raised.value).startswith(f"{folder / name} could not be written: ")
    assert "room" in str(raised.value)
    assert {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")} == before


def test_a_full_disk_in_any_other_write_names_the_folder(tmp_path):
    message = f"{tmp_path} could not be written: No space"
    with pytest.raises(hedgerow.RunError, match=message), directory.replacing(tmp_path):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_broken_file_does_not_pass_for_want_of_validation_images(
    trained, toy_data, tmp_path, monkeypatch
):
    for name in ("blue/102.png", "green/103.png"):
        (tmp_path / "few" / name).parent.mkdir(parents=True)
        shutil.copy(toy_data["classification"] / "val" / name, tmp_path / "few" / name)
    few = [f"task.validation_data.input_path={tmp_path / 'few'}"]
    run, options = trained("classification"), ExportOptions(format="litert")
    assert export_unchecked(run, tmp_path / "sound", options, few)["max_drop"] == 50.01
    always_blue = {"probabilities": np.float32([[1, 0, 0]])}
    monkeypatch.setattr(LiteRTRuntime, "invoke", lambda *_: always_blue)
    with pytest.raises(hedgerow.RunError, match=r"training images, the export's accuracy is 0\.33"):
        hedgerow.export_model(run, tmp_path / "broken", format="litert", params_override=few)
