import shutil

import numpy as np
import pytest

import hedgerow
from tests import toy

NEW = range(200, 260)


@pytest.fixture(scope="module")
def data(toy_data, tmp_path_factory):
    """The toy training images, and new ones."""
    root = tmp_path_factory.mktemp("new") / "data"
    shutil.copytree(toy_data["classification"] / "train", root)
    for number in NEW:
        pixels, label, _ = toy.scene(number)
        toy.save(root / toy.NAMES[label] / f"{number}.png", pixels)
    return root


@pytest.fixture(scope="module")
def without_red(toy_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("without_red")
    shutil.copytree(toy_data["classification"], root / "data", ignore=shutil.ignore_patterns("red"))
    hedgerow.run_experiment(toy.config("classification", root / "data", steps=100), root / "run")
    return root / "run"


def _right(model, data):
    files = [next(data.glob(f"*/{number}.png")) for number in NEW]
    results = hedgerow.load(model).predict(files)
    return np.array([r.label == f.parent.name for r, f in zip(results, files, strict=True)])


def test_a_model_that_lacks_a_class_is_worse_and_shown_to_lack_it(without_red, trained, data, cli):
    flags = f"--model={without_red}", f"--model={trained('classification')}", f"--data={data}"
    found = cli("evaluate", *flags, "--json").json()
    own = found["validation"]
    # The old model never saw the red training images, but the new one did.
    assert (found["better"], own["examples"]) == ("new", len(NEW))
    old, new = _right(without_red, data), _right(trained("classification"), data)
    assert (own["old"], own["new"]) == pytest.approx((old.mean(), new.mean()))
    assert 0 < own["low"] < own["gain"] < own["high"]
    assert (own["per_class"]["red"]["old"], own["per_class"]["red"]["lacking"]) == (None, "old")
    assert "lacks it" in cli("evaluate", *flags).out


def test_one_model_is_scored_on_data_with_a_class_that_it_lacks(without_red, data):
    found = hedgerow.evaluate(without_red, data=data)
    assert (found["lacks"], found["validation"]["per_class"]["red"]["recall"]) == (["red"], 0)


def test_a_model_is_level_with_itself_on_its_own_data(trained):
    found = hedgerow.evaluate([trained("detection")] * 2)
    assert (found["better"], found["validation"]["gain"]) == ("level", 0)
    assert found["validation"]["new"] == toy.results(trained("detection"))["validation"]["AP"]


def test_models_of_two_tasks_are_refused(trained, cli):
    done = cli("evaluate", "--model", trained("classification"), "--model", trained("detection"))
    assert (done.status, "Give two of one task" in done.err) == (2, True)


def test_without_data_the_new_models_own_validation_folder_is_used(toy_data, tmp_path):
    root = toy_data["classification"]
    keys = f"task.validation_data.input_path={root / 'val'}"
    hedgerow.run_experiment(toy.config("classification", root / "train", keys), tmp_path, "train")
    assert hedgerow.evaluate([tmp_path, tmp_path])["validation"]["examples"] >= 12


def test_a_segmenter_is_scored_on_masks_with_a_further_value(trained, tmp_path):
    for number in range(200, 206):
        pixels, label, (x0, y0, x1, y1) = toy.scene(number)
        mask = np.zeros(pixels.shape[:2], np.uint8)
        mask[y0:y1, x0:x1], mask[:2] = label + 1, 4
        toy.save(tmp_path / "images" / f"{number}.png", pixels)
        toy.save(tmp_path / "masks" / f"{number}.png", mask)
    found = hedgerow.evaluate(trained("segmentation"), data=tmp_path)
    assert (found["lacks"], found["validation"]["per_class"]["4"]["iou"]) == (["4"], 0)


def test_one_image_shows_no_gain_for_its_class(without_red, trained, data, tmp_path):
    few = shutil.copytree(data, tmp_path / "few")
    for file in sorted(few.glob("red/2??.png"))[1:]:
        file.unlink()
    red = hedgerow.evaluate([without_red, trained("classification")], data=few)
    assert red["validation"]["per_class"]["red"]["better"] == "level"


def test_new_data_is_counted_at_the_runs_own_thresholds(trained, toy_data):
    found = hedgerow.evaluate(trained("detection"), data=toy_data["keypoints"])["validation"]
    assert found["thresholds"] == toy.results(trained("detection"))["validation"]["thresholds"]
