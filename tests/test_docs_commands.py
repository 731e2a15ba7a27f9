"""Every `hedgerow` command that the manual shows runs, on toy data in place of its capitals."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import hedgerow
from tests import toy
from tests.inference import outside_files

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
    to_publish = re.search(r"To publish it, copy (.*) from", TUTORIAL.read_text())[1]
    # The runtime's files come only where npm can fetch them.
    for name in re.findall(r"`(\w+\.\w+)`", to_publish):
        assert Path("site", name).is_file()
    assert hedgerow.load("site").predict("photo.jpg").label == photos


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(words, marks=[pytest.mark.slow] * (words[0] in LONG), id=words[0])
        for words in _commands(*sorted(set(ROOT.glob("docs/**/*.md")) - {TUTORIAL}))
    ],
)
def test_a_pages_command_runs(command, cli, trained, toy_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "experiments", "experiments")
    shutil.copy("experiments/flowers.yaml", "experiments/NAME.yaml")
    Path("run.yaml").write_text("experiment: digits")
    Path("yours.yaml").write_text("task: {model: {num_classes: 3}}")
    Path("mine.py").write_text(GIN_MODULE)
    outside_files.write_onnx("theirs.onnx")
    run = trained("classification")
    meanings = {
        "(?<=input_path=)DATA": toy_data["classification"],
        "RUN|RUN_OR_EXPORT|EXPORT_A|EXPORT_B": run,
        "FILE_OR_FOLDER": toy_data["classification"] / "val",
        "DATA": toy_data["detection"],
        "(?<=--experiment=)NAME": "digits",
        "…": "--experiment=digits",
    }
    for pattern, value in meanings.items():
        command = [re.sub(rf"(?<!\w)({pattern})$", str(value), word) for word in command]
    on_digits = "--params_override=task.train_data.input_path=builtin://digits"
    detector = "mobile_detection"
    smaller = {
        "train": ["--dry_run"],
        "auto": ["--budget_minutes=3", f"--params_override={toy.overrides_for_auto(detector, 2)}"],
        "compress": ["--budget_minutes=0"],
        "search": ["--trials=1", on_digits],
    }
    outcome = cli(*command, *smaller.get(command[0], []))
    assert outcome.status == 0, outcome.err
