"""Every `hedgerow` command that the manual shows runs, on toy data in place of its capitals."""

import functools
import json
import operator
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tf_keras
import yaml

import hedgerow
from tests import toy
from tests.inference import outside_files
from tests.models import keras_files

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
LONG = ("auto", "compress", "search", "sensitivity", "benchmark")
GIN_MODULE = """
import gin
centralize = gin.configurable("centralize")(lambda pairs: pairs)
notify = gin.configurable("notify")(lambda figures: None)
"""


def _commands(*pages):
    text = "".join(re.findall(r"```sh\n(.*?)```", "".join(p.read_text() for p in pages), re.DOTALL))
    lines = re.findall(r"^hedgerow (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(re.sub(r" \[--\S+\]", "", line)) for line in lines]


@pytest.fixture
def photos(toy_data, tmp_path, monkeypatch):
    """Lays out what the README and the tutorial ask for, and gives the class of `photo.jpg`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_data["classification"] / "train", "photos")
    pixels, label, _ = toy.scene(500)
    toy.save(tmp_path / "photo.jpg", pixels)
    return toy.NAMES[label]


def _follow(commands, cli):
    small = f"--params_override={toy.overrides_for_auto('classification', 40)}"
    for command in commands:
        outcome = cli(*command, *[small] * (command[0] in ("auto", "train")))
        assert outcome.status == 0, outcome.err
    return json.loads(Path("predictions/predictions.jsonl").read_text())["label"]


def test_the_readme_leads_from_photos_to_a_prediction(cli, photos):
    first, *others = _commands(README)
    assert first == _commands(TUTORIAL)[0]
    assert _follow(others, cli) == photos
    assert json.loads(Path("export/report.json").read_text())["precision"] == "int8"


def test_the_tutorial_leads_from_photos_to_a_web_page(cli, photos, monkeypatch, capsys):
    monkeypatch.setattr("hedgerow.running.pacing._MOST_TIMED_SECONDS", 0)
    monkeypatch.setattr("hedgerow.tuning.auto.policy._LONGEST", 1)
    assert _follow(_commands(TUTORIAL), cli) == photos
    for page in (README, TUTORIAL):
        exec("".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})
        assert photos in capsys.readouterr().out
    assert "Can I ship" in Path("model/report.html").read_text()
    assert Path("site", "index.html").is_file()
    assert hedgerow.load("site").predict("photo.jpg").label == photos


_SHOWN = _commands(*sorted(set(ROOT.glob("docs/**/*.md")) - {TUTORIAL}))
_WRITTEN = {
    "audit": "audit.html",
    "auto": "report.html",
    "compress": "candidates.png",
    "data": "samples.png",
    "export": "labels.txt",
    "pick": "picked.txt",
    "predict": "predictions.jsonl",
    "report": "report.html",
    "search": "best.yaml",
    "sensitivity": "suggested.yaml",
}
_PRINTED = {"analyze": "parameters", "benchmark": "median", "evaluate": "accuracy"}
# These need a download, a second machine or ImageNet.
_ONLY_DRY = re.compile("--unlabelled|multi_worker|GARDEN_CHECKPOINT|--dry_run")


def _flags(command):
    return dict(word[2:].partition("=")[::2] for word in command if word.startswith("--"))


def _with(command, meanings):
    for pattern, value in meanings.items():
        command = [re.sub(rf"(?<!\w)({pattern})$", str(value), word) for word in command]
    return command


@pytest.fixture
def named_files(tmp_path, monkeypatch):
    """Goes into a folder with the files that the pages' commands name."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "experiments", "experiments")
    Path("run.yaml").write_text("experiment: digits")
    Path("yours.yaml").write_text("task: {model: {num_classes: 3}}")
    Path("mine.py").write_text(GIN_MODULE)
    outside_files.write_onnx("theirs.onnx")


@pytest.mark.usefixtures("named_files")
@pytest.mark.parametrize("command", [words for words in _SHOWN if words[0] == "train"])
def test_a_pages_training_takes_its_keys_and_trains(command, cli, toy_data):
    flags = _flags(command)
    printed = cli(*command, "--dry_run")
    assert printed.status == 0, printed.err
    for key, value in re.findall(r"([\w.]+)=(\[.*?]|[^,]+)", flags.get("params_override", "")):
        found = functools.reduce(operator.getitem, key.split("."), yaml.safe_load(printed.out))
        assert found == yaml.safe_load(value)
    if _ONLY_DRY.search(" ".join(command)):
        return
    starter = flags["experiment"].replace("mobile_classification", "classification")
    if "from_file" in flags.get("params_override", ""):
        keras_files.sequential(tf_keras, len(toy.NAMES), "softmax").save("model.keras")
        smaller, steps = "{}", 0
    elif starter == "digits":
        smaller, steps = "trainer.train_steps=2", 2
    else:
        smaller, steps = toy.overrides(starter, toy_data[starter], 2), 2
    given = _with(command, {"DATA": toy_data.get(starter)})
    outcome = cli(*given, f"--params_override={smaller}")
    assert outcome.status == 0, outcome.err
    assert toy.results(Path("RUN"))["step"] == steps


@pytest.mark.usefixtures("named_files")
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(words, marks=[pytest.mark.slow] if words[0] in LONG else [], id=words[0])
        for words in _SHOWN
        if words[0] != "train"
    ],
)
def test_a_pages_command_does_its_work(command, cli, trained, toy_data):
    name, flags, run = command[0], _flags(command), trained("classification")
    meanings = {
        "RUN|MODEL|OLD|RUN_A|EXPORT_A": run,
        "RUN_B|EXPORT_B": shutil.copytree(run, "other"),
        "FILE_OR_FOLDER": toy_data["classification"] / "val",
        "NEW_PHOTOS": toy.save(Path("new", "a.png"), toy.scene(500)[0]).parent,
        # The audit of a classifier would download DINOv2.
        "DATA": toy_data["detection" if name == "audit" else "classification"],
    }
    tiny = toy.overrides_for_auto("classification", 2)
    brief = "task.sizing.max_epochs=2" if "start_from" in flags else tiny
    smaller = {
        "auto": ["--budget_minutes=3", f"--params_override={brief}"],
        "compress": ["--budget_minutes=0"],
        "search": ["--trials=1", "--params_override=task.train_data.input_path=builtin://digits"],
    }
    outcome = cli(*_with(command, meanings), *smaller.get(name, []))
    assert outcome.status == 0, outcome.err
    if name in _PRINTED:
        assert _PRINTED[name] in outcome.out
    else:
        assert Path(flags.get("output") or flags["model_dir"], _WRITTEN[name]).is_file()
