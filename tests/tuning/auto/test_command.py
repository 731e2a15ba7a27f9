import html
import json
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

import hedgerow
from hedgerow import loader
from hedgerow.configs.auto import AutoOptions
from hedgerow.export import directory
from hedgerow.export.targets import browser
from hedgerow.training import loop
from hedgerow.tuning.auto import policy, summary
from hedgerow.tuning.auto.command import auto
from hedgerow.tuning.auto.planning import Planner
from hedgerow.tuning.auto.training import Training
from tests import toy
from tests.report import pages

STARTERS = {"classification": "classification", "segmentation": "mobile_segmentation"}
STARTERS |= {"detection": "mobile_detection"} | {name: name for name in toy.DETAILED}


def tiny(task, epochs=5):
    return toy.overrides_for_auto(STARTERS[task], epochs)


def rows(output):
    file = output / "runs" / "auto.json"
    return json.loads(file.read_text())["candidates"] if file.exists() else []


@pytest.fixture(autouse=True)
def one_trial(monkeypatch):
    """Which trials follow the first is tested on made-up scores, in `test_planning.py`."""
    monkeypatch.setattr(policy, "affords_a_trial", lambda *_: False)


def test_a_stopped_command_goes_on_and_its_config_repeats_the_winner(
    toy_data, tmp_path, monkeypatch
):
    monkeypatch.setattr(summary, "_audit", lambda *_: None)
    data, output = toy_data["classification"], tmp_path / "out"
    options = AutoOptions(data=[str(data)], params_override=[tiny("classification")])

    def stop_the_second(progress):
        if progress.total > 30 and progress.step > progress.total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        auto(options, output, time.monotonic(), stop_the_second)
    finished = rows(output)
    assert directory.read_report(output)["step"] == 20
    assert "best file so far" in (output / "report.html").read_text()
    assert hedgerow.load(output).names == toy.NAMES

    seen = []
    report = auto(options, output, time.monotonic(), lambda progress: seen.append(progress.step))
    assert rows(output)[:1] == finished
    assert [row["steps"] for row in report["auto"]["candidates"]][:2] == [20, 100]
    assert min(seen) > 50

    photos = list((data / "val").rglob("*.png"))
    right = sum(hedgerow.load(output).predict(each).label == each.parent.name for each in photos)
    scores = [row["score"] for row in report["auto"]["candidates"]]
    assert report["auto"]["scores"]["validation"]["score"] == max(scores) == right / len(photos)
    assert {*report["files"], "report.json"} == set(directory.list_files(output))
    assert "hedgerow audit --data=" in (output / "report.html").read_text()

    again = hedgerow.run_experiment(loader.load(files=[output / "params.yaml"]), tmp_path / "run")
    assert again["weights_sha256"] == report["weights_sha256"]

    other = hedgerow.export_model(output, tmp_path / "other", format="weights")
    assert other["weights_sha256"] == report["weights_sha256"]
    with pytest.raises(hedgerow.UserError, match="is the model to read"):
        hedgerow.export_model(output, output, format="weights")

    with pytest.raises(hedgerow.UserError, match="another max_megabytes"):
        auto(AutoOptions(**vars(options) | {"max_megabytes": 9}), output, time.monotonic())
    assert len(rows(output)) == len(scores)


def test_a_late_run_ends_early_and_its_config_still_repeats_it(toy_data, tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "_audit", lambda *_: None)
    monkeypatch.setattr(loop, "_SECONDS_PER_CHECK", 0)
    data, output = toy_data["classification"], tmp_path / "out"
    options = AutoOptions(data=[str(data)], params_override=[tiny("classification")])

    monkeypatch.setattr(Training, "_deadline", lambda *_: 0.1)
    monkeypatch.setattr(Planner, "_run_from", lambda *_: None)
    monkeypatch.setattr(Planner, "_int8_export", lambda *_: None)
    report = auto(options, output, time.monotonic())
    assert [row["steps"] for row in report["auto"]["candidates"]] == [2]
    assert "With --budget_minutes=" in (output / "report.html").read_text()
    again = hedgerow.run_experiment(loader.load(files=[output / "params.yaml"]), tmp_path / "run")
    assert (again["step"], again["weights_sha256"]) == (2, report["weights_sha256"])


@pytest.mark.parametrize(
    "task",
    ["detection", *(pytest.param(t, marks=pytest.mark.slow) for t in STARTERS if t != "detection")],
)
def test_the_page_has_the_figures_and_code_that_runs(task, cli, toy_data, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow.tuning.auto.policy._LONGEST", 1)
    data, output = toy_data[STARTERS[task]], tmp_path / "<b>it's"
    flags = f"--data={data}", f"--output={output}", f"--params_override={tiny(task, 20)}"
    done = cli("auto", *flags, "--format=onnx", *[f"--task={task}"] * (task in toy.DETAILED))
    assert done.status == 0, done.err
    assert f"The labels are for {task}" in done.err or task in toy.DETAILED
    report, page = directory.read_report(output), (output / "report.html").read_text()
    scored = report["auto"]["scores"]["validation"]
    assert scored["low"] <= report["validation"][report["main_metric"]] <= scored["high"]
    assert f"{scored['score']:.3f}" in page
    assert f"{(output / 'model.onnx').stat().st_size / 1e6:.2f} MB" in page
    assert "<b>" not in page
    assert f"This model is {report['verdict']}. {report['reasons'][0]}" in done.out
    assert report["verdict"] in ("weak", "unproven")
    if browser.find():
        script = """
          const shown = () => all("#cards figure").filter((each) => !each.hidden).length;
          const isOnFirstScreen = all(".verdict strong")[0].getBoundingClientRect().bottom < 740;
          const copies = all(".copy").length === all("pre").length;
          const widths = shown() ? openFirstPicture() : [0, 1];
          return { isOnFirstScreen, copies, grows: widths[1] > widths[0] };"""
        expected = {"overflows": 0, "isOnFirstScreen": True, "copies": True, "grows": True}
        found = pages.inspect(output / "report.html", script)
        assert found == dict.fromkeys(pages.WIDTHS, expected)
    assert (output / "runs" / "audit" / "audit.html").exists()

    monkeypatch.chdir(tmp_path)
    toy.save(tmp_path / "photo.jpg", toy.scene(0)[0])
    exec(html.unescape(re.search(r"<pre>(import hedgerow.*?)</pre>", page, re.DOTALL)[1]), {})
    assert (tmp_path / "seen.jpg").exists()


def test_a_classifier_is_probed_and_then_trained_on_from_that_head(toy_data, tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "_audit", lambda *_: None)
    monkeypatch.setattr(policy, "_LONGEST", 0.5)
    data, output = toy_data["classification"], tmp_path / "out"
    hedgerow.run_experiment(toy.config("classification", data), tmp_path / "earlier", "train")
    start = json.dumps({"task.init_checkpoint": str(tmp_path / "earlier")})
    options = AutoOptions(data=[str(data)], params_override=[tiny("classification"), start])
    report = auto(options, output, time.monotonic())
    assert [row["kind"] for row in report["auto"]["candidates"]][:2] == ["probe", "trial"]
    assert toy.results(output / "runs" / "2")["start"]["name"] == str(output / "runs" / "1")


def test_a_hopeless_limit_is_refused_and_leaves_nothing(cli, toy_data, tmp_path):
    flags = f"--data={toy_data['classification']}", f"--params_override={tiny('classification')}"
    done = cli("auto", *flags, f"--output={tmp_path / 'out'}", "--max_megabytes=0.001")
    assert done.status == 2
    assert "no model meets the limits. The smallest is" in done.err
    assert not any(tmp_path.iterdir())


def test_week_two(cli, toy_data, tmp_path, monkeypatch):
    """Moved data is the same data, changed data is refused, and `--start_from` takes it."""
    monkeypatch.setattr("hedgerow.tuning.auto.policy._LONGEST", 1)
    monkeypatch.setattr(summary, "_audit", lambda *_: None)
    data, first, second = tmp_path / "🌸 data", tmp_path / "first", tmp_path / "second"
    shutil.copytree(toy_data["classification"] / "train", data)
    red = (data / "red").rename(tmp_path / "red")
    keys = f"--params_override={tiny('classification')}"
    assert cli("auto", f"--data={data}", f"--output={tmp_path / 'a'}", keys).status == 0
    (tmp_path / "a").rename(first)
    data, before = data.rename(tmp_path / "moved"), rows(first)
    again = cli("auto", f"--data={data}", f"--output={first}", keys)
    assert (again.status, rows(first)) == (0, before), again.err
    assert cli("report", f"--model_dir={first}").status == 0

    red.rename(data / "red")
    refused = cli("auto", f"--data={data}", f"--output={first}", keys)
    assert refused.status == 2
    assert "16 image(s) are new" in refused.err and f"--start_from={first}" in refused.err

    done = cli("auto", f"--data={data}", f"--output={second}", f"--start_from={first}")
    assert done.status == 0, done.err
    old, new = (toy.split_of(output) for output in (first, second))
    assert old.items() < new.items()
    assert sum(new[file] == "validation" for file in new if file.startswith("red/")) in (3, 4)
    assert hedgerow.load(second).names == toy.NAMES
    assert toy.results(second / "runs" / "1")["start"]["name"] == str(first / "runs" / "1")


@pytest.mark.parametrize("name", ["notes.txt", "runs/mine/params.yaml", "report.html"])
def test_an_output_with_other_files_is_left_alone(name, cli, toy_data, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    done = cli("auto", f"--data={toy_data['classification']}", f"--output={tmp_path}")
    assert (done.status, name in done.err) == (2, True)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("task", "flag", "message"),
    [
        ("keypoints", "--json", "--task=instance_segmentation or --task=keypoints"),
        ("detection", "--task=detect", "Did you mean detection"),
        ("detection", "--format=saved_model", "writes litert or onnx"),
        ("detection", "--max_latency_ms=0", "Give a number above 0"),
        ("detection", "--params_override=trainer.train_steps=5", "decides trainer.train_steps"),
        ("detection", "--budget_minutes=0.5", "Give at least --budget_minutes=2"),
        ("detection", "--output={data}/out", "lies in --data"),
    ],
)
def test_bad_input_is_refused_before_any_work(task, flag, message, cli, toy_data, tmp_path):
    data = toy_data[task]
    done = cli("auto", f"--data={data}", f"--output={tmp_path / 'out'}", flag.format(data=data))
    assert (done.status, message in done.err) == (2, True), done.err
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_detector_learns_from_unlabelled_images_through_a_run(cli, toy_data, tmp_path):
    for number in range(200, 230):
        toy.save(tmp_path / "more" / f"{number}.png", toy.scene(number)[0])
    flags = f"--data={toy_data['detection']}", f"--params_override={tiny('detection', 30)}"
    done = cli("auto", *flags, f"--output={tmp_path / 'out'}", f"--unlabelled={tmp_path / 'more'}")
    assert done.status == 0, done.err
    first, second = rows(tmp_path / "out")[1:3]
    teacher = f"2-{first['result']['precision']}"
    assert (first["plan"]["teacher"], second["plan"]["teacher"]) == (None, teacher)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert (moved / "runs" / "3" / "teacher_answers.npz").exists()
    (taught,) = loader.load(files=[moved / "runs" / "3" / "params.yaml"]).task.techniques
    assert taught.teacher == str(moved / "runs" / teacher)
    assert hedgerow.export_model(moved / "runs" / "3", tmp_path / "again", format="weights")


@pytest.mark.slow
def test_kills_lose_no_finished_candidate(toy_data, tmp_path):
    data = toy_data["detection"]
    command = [sys.executable, "-m", "hedgerow", "auto", f"--data={data}", "--budget_minutes=8"]
    command += [f"--output={tmp_path / 'out'}", f"--params_override={tiny('detection', 30)}"]
    draw, kept = random.Random(0), []
    for count in (1, 1, 2):
        with subprocess.Popen(command) as child:
            while len(rows(tmp_path / "out")) < count:
                assert child.poll() is None
                time.sleep(0.2)
            time.sleep(draw.uniform(0, 20))
            child.send_signal(signal.SIGKILL)
        assert rows(tmp_path / "out")[: len(kept)] == kept
        kept = rows(tmp_path / "out")
    assert hedgerow.load(tmp_path / "out").task == "detection"
    subprocess.run(command, check=True)
    assert rows(tmp_path / "out")[: len(kept)] == kept
    assert (tmp_path / "out" / "report.html").exists()
