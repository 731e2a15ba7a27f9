"""A run keeps its split through every command."""

import json
import shutil

import pytest

import hedgerow
from hedgerow import loader
from hedgerow.data.dataset import DataSet
from hedgerow.io import outputs
from hedgerow.runs.directory import RunDirectory
from tests import toy
from tests.data.reading import write


@pytest.fixture
def begun(toy_data, tmp_path):
    data = shutil.copytree(toy_data["classification"] / "train", tmp_path / "data")
    config = toy.config("classification", data, "task.validation_fraction=0.25")
    return data, tmp_path / "run", hedgerow.run_experiment(config, tmp_path / "run")


def _grow(data):
    for number in range(200, 230):
        toy.save(data / toy.NAMES[number % 3] / f"{number}.png", toy.scene(number)[0])


def test_later_commands_score_the_same_images_when_the_data_has_grown(begun, cli, tmp_path):
    data, run, results = begun
    _grow(data)
    assert hedgerow.evaluate(run)["validation"] == results["validation"]
    report = hedgerow.export_model(run, tmp_path / "export", format="weights")
    assert report["validation"]["accuracy"] == results["validation"]["accuracy"]
    assert report["data"] == results["data"]
    assert ".png" not in (tmp_path / "export" / "split.json").read_text()
    shutil.rmtree(run)
    assert hedgerow.evaluate(tmp_path / "export")["validation"] == results["validation"]
    on_all = cli("evaluate", f"--model={tmp_path / 'export'}", f"--data={data}", "--json").json()
    assert on_all["validation"]["examples"] == 12 + 30


def test_a_resume_takes_moved_data_and_stops_at_changed_data(begun, cli, tmp_path):
    data, run, results = begun
    moved, before = data.rename(tmp_path / "moved"), toy.split_of(run)
    again = cli("train", f"--model_dir={run}", f"--data={moved}", "--json").json()
    assert again["validation"] == results["validation"]
    assert loader.load(files=[run / "params.yaml"]).task.split_from is None

    _grow(moved)
    stopped = cli("train", f"--model_dir={run}", "--params_override=trainer.train_steps=8")
    assert stopped.status == 2
    assert "30 image(s) are new" in stopped.err and f"--start_from={run}" in stopped.err
    assert toy.split_of(run) == before

    flags = f"--config_file={run / 'params.yaml'}", f"--start_from={run}"
    assert cli("train", *flags, f"--model_dir={tmp_path / 'next'}").status == 0
    after = toy.split_of(tmp_path / "next")
    assert before.items() < after.items()
    assert list(after.values()).count("validation") in (19, 20)


def test_a_run_of_an_auto_repeats_on_all_of_grown_data(begun, tmp_path):
    data, run, _ = begun
    runs = write(tmp_path / "auto/runs", {outputs.AUTO_MARK: ""})
    config = RunDirectory(run).stored_config().replace(task={"split_from": str(runs)})
    RunDirectory(runs / "1").record(config, "")
    _grow(data)
    again = DataSet(RunDirectory(runs / "1").stored_config().task)
    assert len(again.split_file().images) == len(toy.split_of(run)) + 30


def test_a_private_runs_export_says_nothing_of_its_images(toy_data, tmp_path):
    privacy = {"clipping_norm": 1, "noise_multiplier": 1, "delta": 1e-5}
    keys = {"differential_privacy_config": privacy, "model.norm_activation.norm": "group"}
    public = str(toy_data["classification"] / "val")
    keys |= {"class_names": toy.NAMES, "validation_data.input_path": public}
    config = toy.config("classification", toy_data["classification"], json.dumps({"task": keys}))
    results = hedgerow.run_experiment(config, tmp_path / "run")
    assert "data" not in hedgerow.export_model(tmp_path / "run", tmp_path / "out", format="weights")
    assert toy.split_of(tmp_path / "out") == {}
    assert hedgerow.evaluate(tmp_path / "out")["validation"] == results["validation"]
