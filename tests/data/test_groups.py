"""What belongs together stays in one split, and nothing else is joined."""

import collections
import hashlib
import itertools
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from hedgerow import UserError
from hedgerow.data import file_names
from tests import toy
from tests.data.reading import coco, warned, write
from tests.data.scenery import divided, held, opened, pan, photos, scene


def _families(entries, key):
    """The splits that the files of each key are in."""
    found = collections.defaultdict(set)
    for file, entry in entries.items():
        found[key(file)].add(entry.split)
    return found


def _count_groups(entries):
    return len({entry.group for entry in entries.values()})


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("cat7_jpg.rf.0a1b2c", "cat7"),
        ("cat_JPEG.rf.0a1b2c", "cat"),
        ("cat7_png_jpg.rf.0a1b", "cat7_png"),
        ("cat7_jpg.rf.ff_jpg.rf.00", "cat7"),
        ("cats_original_7.jpg_6f1d2a9c-0b1e-4c7a-9d3f-5e8b7a6c4d21", "7"),
        ("IMG_0042_aug_3", "IMG_0042"),
        ("IMG_0042_rot90_flip", "IMG_0042"),
        ("IMG_0042 - Copy (2)", "IMG_0042"),
        ("aug2_IMG_0042", "IMG_0042"),
        *((name, name) for name in ("cat (2)", "black_rot_12", "crop_7", "2024_august_3")),
    ],
)
def test_a_name_tells_its_original(name, original):
    assert file_names.original(name) == original


def _tinted(seed):
    tint = np.random.default_rng(seed).uniform(0.3, 1, 3)
    return Image.fromarray((np.asarray(scene(seed)) * tint).astype(np.uint8))


@pytest.mark.parametrize("name", ["2024_aug_{n:03}", "{c}2024_crop_{n:03}", "1_aug_{n}_jpg.rf.{n}"])
def test_unrelated_photos_that_sound_augmented_stay_apart(tmp_path, name):
    for n in range(40):
        toy.save(tmp_path / "ab"[n % 2] / f"{name.format(c='ab'[n % 2], n=n)}.png", _tinted(n))
    assert _count_groups(divided(tmp_path)) == 40


def test_many_siblings_of_like_colors_need_no_original(tmp_path):
    for n, k in itertools.product(range(20), range(6)):
        sibling = _tinted(n).rotate(25 * k).crop((24, 12, 72, 60))
        toy.save(tmp_path / "ab"[n % 2] / f"IMG_{n}_aug_{k}.png", sibling)
    assert _count_groups(divided(tmp_path)) == 20


def test_too_few_groups_to_hold_one_out_are_noted(tmp_path):
    photos(tmp_path, [f"{c}/{c}_jpg.rf.{n}.png" for c in "ab" for n in range(9)])
    assert "18 images make only 2 group(s)" in opened(tmp_path).split_file().notes[0]


@pytest.mark.parametrize(
    ("first", "second", "numbers"),
    [
        ("frame_0001_cam1", "frame_0002_cam1", (1, 2)),
        ("clip_frame9_t4.50", "clip_frame10_t5.00", (9, 10)),
        ("frame_0001_1700000000", "frame_0002_1700000040", (1, 2)),
        ("yard_0001_cam1_640x480", "yard_0002_cam1_640x480", (1, 2)),
        ("frame_3_0012", "frame_3_0013", (12, 13)),
    ],
)
def test_a_frames_number_need_not_come_last(first, second, numbers):
    frames = file_names.frame(first), file_names.frame(second)
    assert frames[0].series == frames[1].series
    assert (frames[0].number, frames[1].number) == numbers


def test_roboflows_siblings_stay_together_whatever_they_show(tmp_path):
    names = [f"{'ab'[n % 2]}/p{n}_jpg.rf.{k}f{n}.png" for n in range(20) for k in range(3)]
    entries = divided(photos(tmp_path, names))
    families = _families(entries, lambda file: file.partition(".rf.")[0])
    assert collections.Counter(map(tuple, families.values())) == {
        ("train",): 16,
        ("validation",): 4,
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: image.resize((192, 144)),
        lambda image: ImageEnhance.Brightness(ImageOps.mirror(image)).enhance(0.8),
        lambda image: image.crop((4, 1, 95, 69)),
        lambda image: image.rotate(90, expand=True),
    ],
)
def test_altered_copies_are_found_by_their_pixels(tmp_path, change):
    for n in range(20):
        for picture, name in ((scene(n), f"{n}x.png"), (change(scene(n)), f"y{7 * n % 20}z.jpg")):
            toy.save(tmp_path / "ab"[n % 2] / name, picture)
    entries = divided(tmp_path)
    assert _count_groups(entries) == 20
    for n in range(20):
        one, other = (entries[f"{'ab'[n % 2]}/{x}"] for x in (f"{n}x.png", f"y{7 * n % 20}z.jpg"))
        assert (one.group, one.split) == (other.group, other.split)


def test_numbered_photos_and_a_fixed_cameras_parts_stay_apart(tmp_path):
    assert (
        _count_groups(divided(photos(tmp_path / "a", [f"{n % 2}/IMG_{n}.png" for n in range(40)])))
        == 40
    )
    for n in range(40):
        (bench := scene(999)).paste(scene(n, (20, 20)), (38, 26))
        toy.save(tmp_path / "b" / str(n % 2) / f"part{n}.png", bench)
    assert _count_groups(divided(tmp_path / "b")) >= 38


@pytest.mark.parametrize(
    "name", ["{v}_{n:04}", "clip{v}/{n}", "{v}_mp4-{n}_jpg.rf.{n}a", "{hashed}"]
)
def test_videos_stay_whole(tmp_path, name):
    video_of = {}
    for video in range(10):
        for n, frame in enumerate(pan(video, 14, step=2)):
            hashed = hashlib.md5(f"{video} {n}".encode()).hexdigest()
            file = f"{'ab'[video % 2]}/{name.format(v=video, n=n, hashed=hashed)}.png"
            video_of[file] = video
            toy.save(tmp_path / file, frame)
    splits = sorted(map(tuple, _families(divided(tmp_path), video_of.get).values()))
    assert splits == [("train",)] * 8 + [("validation",)] * 2


def test_one_video_is_held_out_in_stretches(tmp_path, caplog):
    for n, frame in enumerate(pan(0, 100)):
        toy.save(tmp_path / ("day" if n < 50 else "night") / f"{n}.png", frame)
    entries = sorted(divided(tmp_path).values(), key=lambda entry: int(file_names.stem(entry.file)))
    splits = [entry.split for entry in entries]
    assert (splits[:50].count("validation"), splits[50:].count("validation")) == (10, 10)
    assert sum(a != b for a, b in itertools.pairwise(splits)) <= 8
    assert "another one may score far lower" in warned(caplog)


def _patients(root):
    return photos(root, [f"{'ab'[n % 2]}/p{n % 10}/p{n % 10}_{n}.png" for n in range(40)])


@pytest.mark.parametrize("rule", ["folder", r"^(p\d+)_", r"p\d+", "Patient ID"])
def test_the_users_groups_stay_whole(tmp_path, rule):
    files = [file.relative_to(tmp_path) for file in _patients(tmp_path).rglob("*.png")]
    rows = "".join(f"{file.name};{file.parent.name}\r\n" for file in files)
    write(tmp_path, {"meta.csv": f"file;patient_id\r\n{rows}"})
    entries = divided(tmp_path, group_by=rule)
    assert (_count_groups(entries), len(held(entries))) == (10, 8)
    assert all(len(each) == 1 for each in _families(entries, lambda f: f.split("/")[1]).values())


def test_a_table_may_give_another_suffix_and_counts_as_used(tmp_path, caplog):
    rows = (f"{file.stem}.jpg,{file.parent.name}" for file in _patients(tmp_path).rglob("*.png"))
    write(tmp_path, {"meta.csv": "\n".join(["file,patient", *rows])})
    (data := opened(tmp_path, group_by="patient")).review()
    assert data.split_file().summary()["groups"] == 10
    assert not warned(caplog)


@pytest.mark.parametrize(
    ("rule", "whole"), [(r"^(p[01])_", r"^(p[01])_|$"), ("patient", "patient")]
)
def test_a_rule_must_account_for_the_images_that_it_gives_no_group(tmp_path, rule, whole):
    files = sorted(_patients(tmp_path).rglob("*.png"), key=lambda file: file.name)
    rows = ["file,patient", *(f"{file.name},{file.parent.name}" for file in files[:8])]
    write(tmp_path, {"meta.csv": "\n".join(rows)})
    with pytest.raises(UserError, match="misses 32 of the 40 images"):
        divided(tmp_path, group_by=rule)
    write(tmp_path, {"meta.csv": "\n".join([*rows, *(f"{file.name}," for file in files[8:])])})
    stored = opened(tmp_path, group_by=whole).split_file()
    assert stored.summary()["groups"] == 2 + 32
    assert "gives 32 of 40 images no group" in stored.notes[0]


def test_stray_characters_in_a_cell_make_no_other_group(tmp_path):
    files = sorted(_patients(tmp_path).rglob("*.png"))
    spellings = itertools.cycle(["José {}", "JOSÉ  {}\0", " josé\t{}"])
    rows = (f"{file.name},{next(spellings).format(file.parent.name)}" for file in files)
    write(tmp_path, {"meta.csv": "\n".join(["file,patient", *rows])})
    assert _count_groups(divided(tmp_path, group_by="patient")) == 10


def test_an_empty_column_is_refused(tmp_path):
    rows = (f"{file.name},,40" for file in _patients(tmp_path).rglob("*.png"))
    write(tmp_path, {"meta.csv": "\n".join(["file,patient,age", *rows])})
    with pytest.raises(UserError, match="no column of a table or COCO file with values"):
        divided(tmp_path, group_by="patient")


def test_a_coco_images_key_is_a_column(tmp_path):
    labels = coco(*(names := [f"{n}.png" for n in range(20)]))
    for image in labels["images"]:
        image["camera"] = image["id"] % 5
    write(photos(tmp_path, names), {"all.json": labels})
    entries = divided(tmp_path, "detection", group_by="camera")
    assert len({int(file_names.stem(file)) % 5 for file in held(entries)}) == 1
    assert len(held(entries)) == 4


@pytest.mark.parametrize(
    ("rule", "message"),
    [("patinet", "no column"), ("(", "no column"), ("png", "no column"), (r"\.png$", "1 group")],
)
def test_a_rule_that_cannot_serve_is_refused(tmp_path, rule, message):
    with pytest.raises(UserError, match=message):
        divided(_patients(tmp_path), group_by=rule)


def test_training_copies_of_given_splits_are_left_out_and_counted(tmp_path):
    photos(tmp_path, [f"train/{'ab'[n % 2]}/{n}x.png" for n in range(20)])
    toy.save(tmp_path / "val/a/small.jpg", ImageOps.mirror(scene(0)).resize((80, 60)), quality=90)
    toy.save(tmp_path / "val/a/next.png", pan(99, 2)[1])
    toy.save(tmp_path / "train/a/2x.png", pan(99, 2)[0])
    toy.save(tmp_path / "test/b/same.png", scene(1))
    photos(
        tmp_path, ["test/b/q_jpg.rf.1.png", "train/b/q_jpg.rf.2.png", "train/a/q_jpg.rf.3.png"], 50
    )
    stored = opened(tmp_path).split_file()
    left_out = {entry.file for entry in stored.left_out}
    assert left_out == {"train/a/0x.png", "train/b/1x.png", "train/b/q_jpg.rf.2.png"}
    assert stored.summary()["copies_left_out"] == 3
    assert [len(stored.of(split)) for split in ("train", "validation", "test")] == [19, 2, 2]
    assert "1 of the 2 validation images share a video, burst or group" in stored.notes[1]


def test_names_that_are_merely_reused_do_not_drain_the_training_data(tmp_path):
    for n in range(40):
        sibling = _tinted(n).rotate(30, Image.BILINEAR).crop((24, 16, 72, 56))
        toy.save(tmp_path / f"val/{'ab'[n % 2]}/p{n}_jpg.rf.1.png", _tinted(n))
        own = sibling if n < 10 else _tinted(100 + n)
        toy.save(tmp_path / f"train/{'ab'[n % 2]}/p{n}_jpg.rf.2.png", own)
    left_out = [
        int(re.search(r"p(\d+)", e.file)[1]) for e in opened(tmp_path).split_file().left_out
    ]
    assert set(range(10)) <= set(left_out) and len(left_out) < 18


def test_validation_that_repeats_the_training_data_gives_way_to_a_hold_out(tmp_path):
    photos(tmp_path, [f"train/{'ab'[n % 2]}/{n}x.png" for n in range(20)])
    shutil.copytree(tmp_path / "train", tmp_path / "val")
    entries = divided(tmp_path)
    assert (len(entries), len(held(entries))) == (20, 4)
    assert all(file.startswith("train/") for file in entries)


def test_the_reported_roboflow_export(shared):
    entries = divided(shared / "reported/roboflow-augmented-copies")
    families = _families(entries, lambda file: file.partition(".rf.")[0])
    assert held(entries) and all(len(splits) == 1 for splits in families.values())


def test_camvids_drives_are_found_among_pooled_frames(shared, tmp_path):
    frames = sorted((shared / "camvid").glob("*/*.jpg"), key=lambda frame: frame.name)
    (tmp_path / "all.json").write_text(json.dumps(coco(*(frame.name for frame in frames))))
    for frame in frames:
        (tmp_path / frame.name).symlink_to(frame)
    entries = divided(tmp_path, "detection")
    assert sorted(map(len, _families(entries, lambda file: file[:6]).values())) == [1] * 4
    assert 70 < len(held(entries)) < 280


@pytest.mark.parametrize(
    ("name", "task"), [("flowers", "classification"), ("bccd", "detection"), ("steel", "detection")]
)
def test_few_unrelated_images_are_joined(shared, name, task):
    sizes = collections.Counter(entry.group for entry in divided(shared / name, task).values())
    assert sum(size for size in sizes.values() if size > 1) < 0.02 * sizes.total()
