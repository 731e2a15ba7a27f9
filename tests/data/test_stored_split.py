"""A stored split finds its images again, and never validates on one that was trained on."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hedgerow import UserError
from tests import toy
from tests.data.reading import coco, warned, write
from tests.data.scenery import opened, photos, scene

_EDITS = st.lists(
    st.tuples(
        st.sampled_from(["add", "remove", "rename", "relabel", "copy", "resave", "swap"]),
        st.integers(0, 999),
    ),
    max_size=25,
)


def _stored(data, folder, task="classification", **keys):
    opened(data, task, **keys).split_file().write(folder)
    return write(folder, {"params.yaml": "format_version: 1"})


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
        trained, held = (set(_scenes_in(first, split)) for split in ("training", "validation"))
        run = _stored(root, Path(folder, "run"))
        for step, (kind, number) in enumerate(edits):
            _edit(root, kind, number, step)
        root = root.rename(Path(folder, "moved"))
        same, further = opened(root, split_from=run), opened(root, init_checkpoint=run)
        (unseen := opened(root, split_from=run)).scores_all_new = True
        for data in (same, further, unseen):
            assert trained.isdisjoint(_scenes_in(data, "validation"))
        assert held.isdisjoint(_scenes_in(further, "training"))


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
