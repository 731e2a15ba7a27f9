import json
import shutil

import numpy as np
import pytest
from scipy import special

import hedgerow
from hedgerow import UserError, run_experiment
from hedgerow.data.masks import IGNORED
from hedgerow.tasks import resolving
from hedgerow.tasks.segmentation.pseudo_labels import mask_of
from hedgerow.teaching import answers
from tests import toy
from tests.inference import outside_files
from tests.models import seeded_dinov2

NEW = range(200, 212)
PRIVATE = {"clipping_norm": 1, "noise_multiplier": 1, "delta": 1e-4}


@pytest.fixture
def more(tmp_path):
    """New images, one on its side, and one that the validation data has."""
    for number in (*NEW, 101):
        write = toy.save_sideways if number == 200 else toy.save
        write(tmp_path / "more" / f"{number}.png", toy.scene(number)[0])
    return tmp_path / "more"


@pytest.fixture
def dinov2(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return seeded_dinov2.save(tmp_path / "dinov2")


@pytest.fixture
def student(toy_data, more):
    def make(task, teacher, own=None, steps=4, **keys):
        technique = {"type": "distillation", "teacher": str(teacher), **keys}
        taught = {"techniques": [technique], "unlabelled_data.input_path": str(more), **(own or {})}
        return toy.config(task, toy_data[task], json.dumps({"task": taught}), steps=steps)

    return make


def _started(config):
    task = resolving.resolve_with_task(config)[1]
    task.start_training(task.build_model())
    return task


def _new_records(task):
    """What the teacher made of the new images, each with the true class and box."""
    found = {
        int(r.name.rpartition("/")[2][:-4]): r for r in task.inputs.pseudo_labels().dataset.records
    }
    assert 101 not in found
    assert sum(number in found for number in NEW) >= 0.75 * len(NEW)
    return [(found[number], *toy.scene(number)[1:]) for number in NEW if number in found]


def test_an_outside_file_teaches_by_class_name_and_the_loss_is_the_divergence(student, tmp_path):
    file = outside_files.write_onnx(tmp_path / "colours.onnx")
    with pytest.raises(UserError, match="teacher_labels"):
        _started(student("classification", file))
    (names := tmp_path / "names.txt").write_text("red\ngreen\npurple")
    with pytest.raises(UserError, match="it lacks blue, and adds purple"):
        _started(student("classification", file, teacher_labels=str(names)))
    names.write_text("\n".join(outside_files.COLOURS))
    task = _started(student("classification", file, teacher_labels=str(names), temperature=3))
    assert all(record.label == label for record, label, _ in _new_records(task))
    assert task.techniques[0].statistics() == {"teacher_accuracy": 1}
    batch = task.training_feed(task.config.train_data).batch(0)
    logits = np.random.default_rng(0).normal(size=(8, 3)).astype("f")
    ours, theirs = (
        special.softmax(x / 3, axis=1) for x in (logits, np.log(batch["answer"] + 1e-6))
    )
    plain = task.build_losses({"label": batch["label"]}, logits)["cross_entropy"].values
    expected = np.where(
        batch["is_pseudo_labelled"], 9 * special.rel_entr(theirs, ours).sum(1), plain
    )
    assert batch["is_pseudo_labelled"].sum() == 4
    found = task.build_losses(batch, logits)["cross_entropy"].values
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_a_teacher_that_its_student_has_beaten_no_longer_counts(student, tmp_path, caplog):
    file = outside_files.write_onnx(tmp_path / "colours.onnx")
    first, second, third = outside_files.COLOURS
    (names := tmp_path / "names.txt").write_text("\n".join([second, first, third]))

    keys = {"teacher_labels": str(names), "hardness": 0.5, "min_confidence": 0}
    config = student("classification", file, steps=200, **keys)
    whole = run_experiment(config, tmp_path / "run")
    assert caplog.text.count("it learns from the labels alone") == 1
    config.task.techniques[0].until_beaten = False
    misled = run_experiment(config, tmp_path / "misled")
    assert whole["validation"]["loss"] < 0.8 * misled["validation"]["loss"]

    for file in (*tmp_path.glob("run/ckpt-200.*"), tmp_path / "run" / "results.json"):
        file.unlink()
    config.task.techniques[0].until_beaten = True
    assert run_experiment(config, tmp_path / "run")["weights_sha256"] == whole["weights_sha256"]


def test_a_foundation_teachers_run_resumes_exactly_without_it(student, dinov2, tmp_path, caplog):
    config = student("classification", dinov2, steps=6)
    whole = run_experiment(config, tmp_path / "run")
    assert whole["techniques"][0]["teacher_accuracy"] > 0.75
    assert "Using 12 unlabelled image(s), and leaving out 1 in the validation data" in caplog.text
    shutil.rmtree(dinov2)
    for file in (*tmp_path.glob("run/ckpt-6.*"), tmp_path / "run" / "results.json"):
        file.unlink()
    again = run_experiment(config, tmp_path / "run")
    assert "Training from step 3" in caplog.text
    assert again["weights_sha256"] == whole["weights_sha256"]
    assert again["techniques"] == whole["techniques"]


def test_a_teacher_is_asked_once_by_runs_that_share_its_answers(student, trained, caplog):
    def given():
        task = _started(student("classification", trained("classification")))
        return [
            (record.name, record.answer) for record in task.inputs.pseudo_labels().dataset.records
        ]

    with answers.shared():
        first, second = given(), given()
    assert caplog.text.count("The teacher is sure of") == 1
    assert first == second == given()
    assert caplog.text.count("The teacher is sure of") == 2


def test_a_foundation_teacher_gives_masks_and_is_compared_with_its_student(student, dinov2, caplog):
    task = _started(student("segmentation", dinov2, min_confidence=0.8))
    for record, _, _ in _new_records(task):
        assert (mask_of(record) == IGNORED).any()
        assert (mask_of(record) == 0).mean() > 0.3
    assert task.training_feed(task.config.train_data).batch(0)["mask"].shape == (8, 48, 64)
    score = task.techniques[0].statistics()["teacher_mean_iou"]
    task.techniques[0].after_training({"mean_iou": score - 0.01})
    assert "worse" not in caplog.text
    task.techniques[0].after_training({"mean_iou": score + 0.01})
    assert "The teacher is worse than its student" in caplog.text


@pytest.mark.slow
def test_a_runs_masks_lie_on_the_objects(student, trained):
    for record, label, box in _new_records(
        _started(student("segmentation", trained("segmentation")))
    ):
        x0, y0, x1, y1 = box
        assert (mask_of(record)[y0:y1, x0:x1] == label + 1).mean() > 0.6


def test_a_runs_boxes_lie_on_the_objects_whatever_the_order_of_classes(student, trained):
    order = {"class_names": toy.NAMES[::-1]}
    task = _started(student("detection", trained("detection"), order))
    right = [
        record.objects.classes[0] == 2 - label and np.abs(record.objects.boxes[0] - box).max() < 12
        for record, label, box in _new_records(task)
        if len(record.objects.boxes)
    ]
    assert sum(right) >= 8
    theirs = toy.results(trained("detection"))["validation"]["AP"]
    assert task.techniques[0].statistics()["teacher_AP"] == pytest.approx(theirs, abs=0.01)
    assert task.training_feed(task.config.train_data).batch(0)["weight"].all()


@pytest.mark.slow
def test_an_export_alone_teaches_two_replicas(student, trained, tmp_path):
    hedgerow.export_model(trained("classification"), tmp_path / "export", format="litert")
    own = {"class_names": toy.NAMES[::-1], "train_data.mixup_and_cutmix": {}}
    config = student("classification", tmp_path / "export", own, steps=120, hardness=1)
    config.runtime.override({"distribution_strategy": "mirrored", "num_cpu_devices": 2})
    assert run_experiment(config, tmp_path / "run")["validation"]["accuracy"] > 0.9


@pytest.mark.slow
def test_a_stage_labels_the_images_for_the_next(toy_data, more, tmp_path):
    taught = {"type": "distillation", "teacher": "stage://large", "min_confidence": 0}
    stages = [{"name": "large"}, {"name": "small", "task": {"techniques": [taught]}}]
    keys = {"stages": stages, "task.unlabelled_data.input_path": str(more)}
    keys["runtime"] = {"distribution_strategy": "mirrored", "num_cpu_devices": 2}
    run_experiment(
        toy.config("classification", toy_data["classification"], json.dumps(keys)),
        tmp_path / "run",
        "train",
    )
    (file,) = tmp_path.glob(f"run/stages/*/{answers.FILE}")
    assert file.parent.name == "02-small"
    assert len(answers.Answers.read(file).by_image) == 48 + len(NEW)


def test_unlabelled_images_bring_a_teacher_and_lengthen_an_epoch(toy_data, more):
    keys = f"task.unlabelled_data.input_path={more},trainer.train_epochs=2"
    config = hedgerow.resolve(toy.config("classification", toy_data["classification"], keys))
    (technique,) = hedgerow.resolve(config).task.techniques
    assert (technique.teacher, technique.store_answers) == ("hf://facebook/dinov2-small", True)
    assert config.trainer.train_steps == 2 * ((48 + len(NEW)) // 8)


def test_the_flag_names_the_folder(cli):
    shown = cli("train", "--experiment=classification", "--unlabelled=a,b", "--dry_run").out
    assert "unlabelled_data:\n    input_path: a,b" in shown


@pytest.mark.parametrize(
    ("task", "own", "keys", "message"),
    [
        ("classification", {"differential_privacy_config": PRIVATE}, {}, "this run's own data"),
        ("classification", {}, {"features": {"a": "b"}}, "layers cannot be watched"),
        ("classification", {}, {"teacher_labels": "labels.txt"}, "names its own classes"),
        ("detection", {}, {}, "Train a larger model"),
    ],
)
def test_what_a_foundation_teacher_cannot_do_is_refused(task, own, keys, message, student, dinov2):
    with pytest.raises(UserError, match=message):
        _started(student(task, dinov2, own, **keys))


def test_stored_answers_keep_any_name_and_a_cut_file_gets_a_cure(tmp_path):
    given, file = answers.Answers({"a\udcff.jpg": b"", "é\n.png": b"\0\1"}, 0.5), tmp_path / "a.npz"
    given.write(file)
    assert answers.Answers.read(file) == given
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(UserError, match="Delete it"):
        answers.Answers.read(file)


@pytest.mark.parametrize("root", ["/old", "/new/place"])
def test_an_older_files_paths_are_found_in_their_own_folder_wherever_it_lies(root):
    stored = ["/old/cats/1.png", "/old/cats/2.png"]
    names = [f"{root}/{name}.png" for name in ("dogs/1", "dogs/2", "cats/1", "cats/2", "cats/3")]
    assert answers._old_paths(stored, names) == dict(zip(names[2:], stored, strict=False))
