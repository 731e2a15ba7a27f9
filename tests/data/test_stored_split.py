"""A stored split finds its images again, and never validates on one that was trained on."""

import hashlib
import json
import operator
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hedgerow import UserError
from hedgerow.data import split_file
from tests import toy
from tests.data.reading import coco, warned, write
from tests.data.scenery import divided, held, opened, photos, scene, store

_EDITS = st.lists(
    st.tuples(
        st.sampled_from(["add", "remove", "rename", "relabel", "copy", "resave", "swap"]),
        st.integers(0, 999),
    ),
    max_size=25,
)


def _stored(data, folder, task="classification", **keys):
    return store(opened(data, task, **keys), folder)


def _scenes_in(data, split):
    """Which scenes a split shows, told by comparing pixels with every scene that there can be."""
    subset = data.every().get(split)
    pictures = [np.asarray(Image.open(r.name), float) for r in (subset.records if subset else ())]
    return [int(np.abs(_SCENES - each).mean((1, 2, 3)).argmin()) for each in pictures]


_SCENES = np.array([np.asarray(scene(seed)) for seed in range(45)], float)


def _edit(root, kind, number, step):
    files = sorted(root.glob("*/*.*"))
    file, other = files[number % len(files)], files[number // 7 % len(files)]
    new = file.with_name(f"new{step}z{file.suffix}")
    if kind == "add":
        toy.save(new, scene(20 + step))
    elif kind == "remove" and len(list(file.parent.iterdir())) > 3:
        file.unlink()
    elif kind == "rename":
        file.rename(new)
    elif kind == "relabel" and len(list(file.parent.iterdir())) > 3:
        file.rename(other.parent / new.name)
    elif kind == "copy":
        shutil.copy(file, new)
    elif kind == "resave":
        Image.open(file).save(new.with_suffix(".jpg"), quality=80)
        if file.exists() and number % 2:
            file.unlink()
    elif kind == "swap":
        contents = other.read_bytes(), file.read_bytes()
        file.write_bytes(contents[0])
        other.write_bytes(contents[1])


@settings(max_examples=30)
@given(_EDITS)
def test_no_trained_image_reaches_validation(edits):
    with tempfile.TemporaryDirectory() as folder:
        root = photos(Path(folder, "data"), [f"{'ab'[n % 2]}/{n}x.png" for n in range(20)])
        first = opened(root)
        trained, scored = (set(_scenes_in(first, split)) for split in ("training", "validation"))
        run = _stored(root, Path(folder, "run"))
        for step, (kind, number) in enumerate(edits):
            _edit(root, kind, number, step)
        root = root.rename(Path(folder, "moved"))
        same, further = opened(root, split_from=run), opened(root, init_checkpoint=run)
        (unseen := opened(root, split_from=run)).score_all_new()
        for data in (same, further, unseen):
            assert trained.isdisjoint(_scenes_in(data, "validation"))
        assert scored.isdisjoint(_scenes_in(further, "training"))


def test_renamed_and_moved_files_are_the_same_data_in_the_same_order(tmp_path):
    root = photos(tmp_path / "data", [f"{'ab'[n % 2]}/{n}x.png" for n in range(20)])
    before = [_scenes_in(opened(root), split) for split in ("training", "validation")]
    run = _stored(root, tmp_path / "run")
    for n, file in enumerate(sorted(root.glob("*/*"), reverse=True)):
        file.rename(file.with_name(f"photo {n:02}.png"))
    data = opened(root.rename(tmp_path / "moved"), split_from=run)
    assert [_scenes_in(data, split) for split in ("training", "validation")] == before
    assert not data.changes()


_MASK = np.tri(24, 32, dtype=np.uint8)
_POINTS = {"categories": [{"name": "tube", "keypoints": ["head"]}]}


@pytest.mark.parametrize(
    ("task", "files", "edit", "change"),
    [
        ("classification", {"x/a.png": None, "y/b.png": None}, {"x/a.png": _MASK}, "other pixels"),
        ("classification", {"x/a.png": None, "y/b.png": None}, {"x/c.png": None}, "are new"),
        (
            "detection",
            {"a.png": None, "a.txt": "0 .5 .5 .5 .5"},
            {"a.txt": "0 .5 .51 .5 .5"},
            "other labels",
        ),
        (
            "segmentation",
            {"images/a.png": None, "masks/a.png": _MASK},
            {"masks/a.png": _MASK[::-1]},
            "other labels",
        ),
        *(
            (
                task,
                {"a.png": None, "a.json": coco("a.png", segmentation=[[8, 6, 24, 6, 8, 18]])},
                {"a.json": coco("a.png", segmentation=[[8, 6, 24, 6, 24, 18]])},
                "other labels",
            )
            for task in ("segmentation", "instance_segmentation")
        ),
        (
            "keypoints",
            {"a.png": None, "a.json": coco("a.png", keypoints=[9, 9, 2], **_POINTS)},
            {"a.json": coco("a.png", keypoints=[9, 10, 2], **_POINTS)},
            "other labels",
        ),
    ],
)
def test_each_kind_of_change_is_named(tmp_path, task, files, edit, change):
    root = write(tmp_path / "data", files)
    run = _stored(root, tmp_path / "run", task)
    assert not opened(root, task, split_from=run).changes()
    (found,) = opened(write(root, edit), task, split_from=run).changes()
    assert change in found


def test_a_digest_never_changes(tmp_path):
    """Stored runs depend on it."""
    (tmp_path / "a.pgm").write_bytes(b"P5 32 24 255 " + bytes(32 * 24))
    labels = coco("a.pgm", segmentation=[[8, 6, 24, 6, 8, 18]], keypoints=[9, 9, 2], **_POINTS)
    write(tmp_path, {"a.json": labels})
    tasks = "detection", "segmentation", "instance_segmentation", "keypoints"
    image = hashlib.sha256((tmp_path / "a.pgm").read_bytes()).hexdigest()[:16]
    of_labels = ["db918e2228c81225", "f36a0c28212d8a26", "feb6a007926dfeda", "8d58b01002cdbe8a"]
    found = [opened(tmp_path, task).split_file().images[0].digest for task in tasks]
    assert found == [f"{image}-{each}" for each in of_labels]


def test_old_images_keep_their_split_when_an_export_deals_them_anew(tmp_path):
    names = [f"{'ab'[n % 2]}/{n}x.png" for n in range(20)]
    old = photos(
        tmp_path / "old", [f"{'val' if n < 4 else 'train'}/{x}" for n, x in enumerate(names)]
    )
    run = _stored(old, tmp_path / "run")
    for n, name in enumerate([*names, "a/20x.png", "b/21x.png"]):
        toy.save(tmp_path / "new" / ("val" if n > 15 else "train") / f"{name}.jpg", scene(n))
    data = opened(tmp_path / "new", init_checkpoint=run)
    assert sorted(_scenes_in(data, "validation")) == [0, 1, 2, 3, 20, 21]
    assert sorted(_scenes_in(data, "training")) == list(range(4, 20))


def _twenty(root, first=0, name="{n}x.png", change=lambda picture: picture):
    for n in range(first, first + 20):
        toy.save(root / "ab"[n % 2] / name.format(n=n), change(scene(n)))
    return root


def _held_numbers(path, **keys):
    return {int(re.search(r"\d+", file)[0]) for file in held(divided(path, **keys))}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *(("z{n}z.jpg", operator.methodcaller("transpose", turn)) for turn in Image.Transpose),
        ("{n}x_png.rf.0a.jpg", operator.methodcaller("rotate", 35)),
        ("{n}x_aug.jpg", operator.methodcaller("crop", (30, 20, 90, 70))),
    ],
)
def test_altered_copies_keep_the_split_of_an_original_that_is_gone(tmp_path, name, change):
    old, new = _twenty(tmp_path / "old"), _twenty(tmp_path / "new", 0, name, change)
    run = _stored(old, tmp_path / "run")
    assert _held_numbers(new, init_checkpoint=run, validation_seed=5) == _held_numbers(old)


def test_other_photos_of_the_same_names_are_new(tmp_path):
    run = _stored(_twenty(tmp_path / "old"), tmp_path / "run")
    new = photos(tmp_path / "new", [f"{'ab'[n % 2]}/{n}x.png" for n in range(20)], 20)
    (data := opened(new, split_from=run)).score_all_new()
    assert len(data.members("validation")) == 20


def test_an_export_knows_trained_images_that_are_saved_again(tmp_path):
    first = opened(_twenty(tmp_path / "old"))
    first.split_file().without_names().write(tmp_path)
    again = _twenty(tmp_path / "new", name="z{n}z.jpg")
    (pooled := opened(again, split_from=tmp_path)).score_all_new()
    apart = opened(tmp_path / "old", split_from=tmp_path, **{"validation_data.input_path": again})
    for data in (pooled, apart):
        assert sorted(_scenes_in(data, "validation")) == sorted(_scenes_in(first, "validation"))


def test_a_run_remembers_what_its_ancestors_trained_on(tmp_path):
    old, new = _twenty(tmp_path / "old"), _twenty(tmp_path / "new", 20)
    second = _stored(new, tmp_path / "second", init_checkpoint=_stored(old, tmp_path / "first"))
    renamed = _twenty(tmp_path / "renamed", name="w{n}w.png")
    found = _held_numbers([renamed, new], init_checkpoint=second, validation_seed=5)
    assert found == _held_numbers(old) | _held_numbers(new)


def test_a_public_run_does_not_list_a_private_ancestors_images(tmp_path):
    privacy = {"clipping_norm": 1, "noise_multiplier": 1, "delta": 1e-5}
    keys = {"differential_privacy_config": privacy, "model.norm_activation.norm": "group"}
    first = _stored(_twenty(tmp_path / "old"), tmp_path / "first", **keys)
    second = _stored(_twenty(tmp_path / "new", 20), tmp_path / "second", init_checkpoint=first)
    assert len(split_file.read(second).seen()) == 20


@pytest.mark.parametrize("has_old_images", [True, False])
def test_new_images_of_an_old_patient_keep_that_patients_split(tmp_path, has_old_images):
    def patients(files):
        return {file.split("/")[1].split("_")[0] for file in files}

    names = [f"{'ab'[n % 2]}/p{n % 10}_{n}x.png" for n in range(40)]
    old, rule = photos(tmp_path / "old", names[:20]), r"^(p\d+)_"
    run, scored = _stored(old, tmp_path / "run", group_by=rule), held(divided(old, group_by=rule))
    new = photos(old if has_old_images else tmp_path / "new", names[20:], 20)
    second = opened(new, init_checkpoint=run, validation_seed=5).split_file()
    assert patients(entry.file for entry in second.of("validation")) == patients(scored)
    assert second.group_by == rule


@pytest.mark.parametrize("rule", [r"^(p\d+)_", "folder"])
def test_a_runs_rule_need_not_fit_other_data(tmp_path, rule):
    old = photos(tmp_path / "old", [f"{'ab'[n % 2]}/{n % 10}/p{n % 10}_{n}.png" for n in range(20)])
    run, new = _stored(old, tmp_path / "run", group_by=rule), _twenty(tmp_path / "new", 20)
    (data := opened(new, split_from=run, group_by=rule)).score_all_new()
    assert len(data.members("validation")) == 20
    assert len(held(divided(new, init_checkpoint=run))) == 4


def test_old_test_images_stay_test_images_in_pooled_data(tmp_path):
    photos(
        tmp_path / "old",
        [f"{'test' if n < 4 else 'train'}/{'ab'[n % 2]}/{n}.png" for n in range(9)],
    )
    run, pooled = _stored(tmp_path / "old", tmp_path / "run"), _twenty(tmp_path / "new")
    second = _stored(pooled, tmp_path / "second", init_checkpoint=run)
    assert sorted(_scenes_in(opened(pooled, split_from=second), "test")) == [0, 1, 2, 3]


def test_a_split_that_scores_what_the_first_weights_saw_is_refused(tmp_path):
    root = _twenty(tmp_path / "data")
    run, other = (_stored(root, tmp_path / str(seed), validation_seed=seed) for seed in (0, 7))
    assert divided(root, init_checkpoint=run, split_from=run) == divided(root)
    with pytest.raises(UserError, match=r"were trained on, .* Remove task\.split_from"):
        divided(root, init_checkpoint=run, split_from=other)


def test_images_that_a_stored_split_does_not_list_are_counted(tmp_path, caplog):
    run = _stored(_twenty(tmp_path / "data"), tmp_path / "run")
    stored = opened(_twenty(tmp_path / "data", 20), split_from=run).split_file()
    assert (len(stored.images), stored.notes[0][:24]) == (20, "20 image(s) are not used")
    assert "task.split_from=null" in warned(caplog)


def test_trained_images_are_left_out_of_other_validation_data(tmp_path, caplog):
    root = photos(tmp_path / "data", [f"{'ab'[n % 2]}/{n}x.png" for n in range(4)])
    run = _stored(root, tmp_path / "run", validation_fraction=0)
    other = photos(tmp_path / "other", ["a/seen.png", "b/unseen.png"], 3)
    data = opened(root, split_from=run, **{"validation_data.input_path": other})
    assert _scenes_in(data, "validation") == [4]
    assert "trained on 1 of the validation images" in warned(caplog)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 1, "ima', "damaged"),
        ("[]", "damaged"),
        (json.dumps({"format_version": 1, "images": [{"file": "a"}]}), "damaged"),
        (json.dumps({"format_version": 9}), "later release"),
        (None, "has no split.json"),
    ],
)
def test_a_split_that_cannot_be_read_is_named(tmp_path, text, message):
    root = write(tmp_path / "data", "x/a.png y/b.png")
    write(tmp_path, {"split.json": text} if text else {})
    with pytest.raises(UserError, match=message):
        opened(root, split_from=tmp_path).every()
