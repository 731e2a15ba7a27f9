"""What each release stored still opens, predicts the same and goes on."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import toy
from tests.stored import make
from tests.stored.conftest import RELEASES, WITH_FORMER_DEFAULTS

RUNS = list(make.run_commands())
EXPORTS = [
    *("classification_litert", "classification_weights", "classification_saved_model"),
    *("segmentation_onnx", "detection_litert", "detection_raw_onnx"),
    *("masks_litert", "keypoints_onnx", "auto"),
]
FIRST = {*RUNS[:6], *EXPORTS[:6]}
"""What the first release could make."""


def _cases(names, *quick):
    """Each name with each release that stored it. `quick` are pairs of a release and a name."""
    pairs = [(n, name) for n in RELEASES for name in names if n != "1" or name in FIRST]
    cases = [pytest.param(*each, marks=() if each in quick else pytest.mark.slow) for each in pairs]
    return pytest.mark.parametrize(("release", "name"), cases, indirect=["release"])


def _go_on(cli, name, *flags):
    mode = make.run_commands()[name][-1]
    return cli("train", f"--model_dir={name}", mode, *flags)


def _read(path):
    return json.loads(Path(path).read_text())


def _succeeds(outcome):
    assert outcome.status == 0, outcome.err
    return outcome


@_cases(
    RUNS + EXPORTS,
    *(("1", name) for name in ("compressed", "classification_litert", "segmentation_onnx")),
    *(("2", name) for name in ("mobile_detection", "masks_litert", "keypoints_onnx", "auto")),
)
def test_a_model_predicts_what_it_did(name, stored, cli):
    earlier = _read(f"predictions/{name}.json")
    every = ["--min_score=0.001"] if "detections" in earlier[0] else []
    _succeeds(cli("predict", f"--model={name}", "--input=data/images", "--output=out", *every))
    lines = map(json.loads, Path("out/predictions.jsonl").read_text().splitlines())
    found = {line["file"]: line for line in lines}
    for then in earlier:
        now = found[then["file"]]
        if "mask" in then:
            wanted = np.array([list(map(int, row)) for row in then["mask"]])
            assert np.mean(np.asarray(Image.open(Path("out", now["mask"]))) == wanted) > 0.998
            continue
        for new, old in zip(*(x.get("detections", [x]) for x in (now, then)), strict=True):
            assert new["label"] == old["label"]
            # Processors round differently, and in int8 that can be a whole step.
            step = 0.01 if name in ("compressed", "classification_litert") else 1e-4
            assert new["score"] == pytest.approx(old["score"], abs=step)
            assert new.get("box") == pytest.approx(old.get("box"), abs=0.02)


@_cases(RUNS[:4] + RUNS[6:], ("1", "classification"), ("2", "mobile_detection"))
def test_a_run_trains_on_as_it_would_have(name, stored, cli):
    step = toy.results(stored / name)["step"] + 4
    more = f"--params_override=trainer.train_steps={step}"
    now = _succeeds(cli("train", f"--model_dir={name}", "--mode=train", more, "--json")).json()
    assert now["step"] == step
    assert now["train"]["loss"] == pytest.approx(_read("next_losses.json")[name], rel=1e-3)


@_cases(RUNS, ("1", "detection"))
def test_a_finished_run_is_found_finished(name, stored, cli):
    then = toy.results(stored / name)
    now = _succeeds(_go_on(cli, name, "--json")).json()
    assert (now["step"], now["weights_sha256"]) == (then["step"], then["weights_sha256"])
    if name == "private" and "validation" not in then:
        assert "validation" not in now
    else:
        assert now["validation"]["loss"] == pytest.approx(then["validation"]["loss"], rel=0.01)
    assert now.get("privacy") == pytest.approx(then.get("privacy"))


@pytest.mark.slow
def test_a_run_goes_on_inside_a_stage_and_again_after_that(stored, cli):
    then = toy.results(stored / "staged")
    for path in Path("staged/stages/02-taught").glob("ckpt-*"):
        path.unlink()
    for _ in range(2):
        now = _succeeds(_go_on(cli, "staged", "--json")).json()
        assert now["validation"]["loss"] == pytest.approx(then["validation"]["loss"], rel=0.01)


def test_other_settings_are_still_refused(stored, cli):
    key = "task.losses.label_smoothing"
    outcome = _go_on(cli, "classification", f"--params_override={key}=0")
    assert (outcome.status, f"{key} was 0.1" in outcome.err) == (2, True)


@pytest.mark.slow
def test_compress_goes_on_from_its_journal(stored, cli):
    then = _read("compress/report.json")["compression"]["candidates"]
    now = _succeeds(cli(*make.COMPRESS, "--budget_minutes=0", "--json")).json()
    candidates = now["compression"]["candidates"]
    for old, new in zip(then, candidates, strict=True):
        if "pressure" in old:
            old["cost_reduction"] = old.pop("pressure")
        assert old.items() <= new.items()


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
def test_auto_goes_on_from_its_journal(stored, cli):
    then = _read("auto/report.json")
    now = _succeeds(cli(*make.AUTO, "--budget_minutes=3", "--json")).json()
    known = len(then["auto"]["candidates"])
    for old, new in zip(then["auto"]["candidates"], now["auto"]["candidates"][:known], strict=True):
        assert old.items() <= new.items()
    assert now["validation"]["AP"] >= then["validation"]["AP"]


@pytest.mark.slow
def test_a_search_goes_on_from_its_study(stored, release, cli):
    def trials():
        return list(csv.DictReader(Path("search/trials.csv").read_text().splitlines()))

    (first,) = trials()
    outcome = cli(*make.SEARCH, "--trials=2")
    if release in WITH_FORMER_DEFAULTS:
        # The experiment has new defaults, so the command is told of the study's own config.
        own = "--config_file=search/trials/config.yaml"
        assert own in outcome.err
        outcome = cli("search", own, "--model_dir=search", "--space=space.yaml", "--trials=2")
    _succeeds(outcome)
    assert trials()[0] | {"pareto": ""} == first | {"pareto": ""}
    assert [trial["state"] for trial in trials()] == ["finished"] * 2
