"""`hedgerow data --format`."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from hedgerow.data.writers.registry import WRITERS
from tests import toy
from tests.data.reading import Read, coco, write

FILES = [f"{name}.png" for name in "abcdefghij"]


@pytest.fixture
def boxes(tmp_path):
    labels = coco(*FILES, categories=["hen", "cat"])
    return write(tmp_path / "in", dict.fromkeys(FILES) | {"labels.json": labels})


@pytest.fixture
def convert(cli, tmp_path):
    def run(source, label_format, *flags, output=tmp_path / "out"):
        return cli("data", "--data", source, "--output", output, "--format", label_format, *flags)

    return run


def _contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_coco_has_the_split_and_the_datas_own_ids(boxes, convert, tmp_path):
    out = tmp_path / "out"
    written = convert(boxes, "coco", "--json").json()["label_files"]
    assert written == [str(out / "train.json"), str(out / "validation.json")]
    for split in ("train", "validation"):
        found = COCO(out / f"{split}.json")
        expected = {str(boxes / file) for file, own in toy.split_of(out).items() if own == split}
        assert {image["file_name"] for image in found.imgs.values()} == expected
        assert {(each["category_id"], *each["bbox"]) for each in found.anns.values()} == {
            (1, 8, 6, 16, 12)
        }


def test_an_experiments_data_is_converted_too(boxes, convert, tmp_path):
    assert convert(boxes, "csv", "--experiment=detection").status == 0
    read = Read("detection", tmp_path / "out")
    assert list((read.train | read.validation).values()) == [[("cat", [8, 6, 24, 18])]] * len(FILES)


@pytest.mark.parametrize("label_format", WRITERS)
def test_only_its_own_untouched_files_are_replaced(label_format, boxes, convert, tmp_path):
    out, originals = tmp_path / "out", _contents(boxes)
    assert [convert(boxes, name).status for name in ("yolo", label_format)] == [0, 0]
    assert (out / "data.yaml").exists() == (label_format == "yolo")
    listed = json.loads((out / ".converted.json").read_text())["files"]
    with (out / (name := next(n for n, _ in listed if not n.endswith(".png")))).open("a") as file:
        file.write("\n")
    before, done = _contents(out), convert(boxes, label_format)
    assert (done.status, f"wrote them: {name}." in done.err) == (2, True)
    assert (_contents(out), _contents(boxes)) == (before, originals)


@pytest.mark.parametrize("name", ["samples.png", "train.json"])
def test_a_users_file_is_in_the_way(name, boxes, convert, tmp_path):
    done = convert(boxes, "coco", output=write(tmp_path / "out", {name: "mine"}))
    assert (done.status, name in done.err) == (2, True)
    assert _contents(tmp_path / "out") == {tmp_path / "out" / name: b"mine"}


def test_a_conversion_never_replaces_its_own_source(boxes, convert, tmp_path):
    convert(boxes, "yolo")
    assert "is a part of the data" in convert(tmp_path / "out", "coco").err


@pytest.mark.parametrize("inside", ["", "converted"])
@pytest.mark.parametrize("label_format", WRITERS)
def test_a_conversion_inside_the_data_is_passed_over(label_format, inside, boxes, convert):
    before = Read("detection", boxes).train
    assert convert(boxes, label_format, output=boxes / inside).status == 0
    assert Read("detection", boxes).train == before


def test_a_task_that_the_format_cannot_hold_is_refused(toy_data, convert, tmp_path):
    done = convert(toy_data["segmentation"], "csv")
    assert (done.status, "Give one that can: coco, yolo, labelme." in done.err) == (2, True)
    assert "Did you mean labelme?" in convert(toy_data["segmentation"], "label_me").err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("label_format", ["coco", "labelme"])
def test_ignored_pixels_stay_ignored(label_format, convert, tmp_path):
    mask = np.zeros((24, 32), np.uint8)
    mask[2:20, 3:25], mask[5:9, 8:30] = 1, 255
    files = {f"images/{name}": None for name in FILES} | {f"masks/{name}": mask for name in FILES}
    assert convert(write(tmp_path / "in", files), label_format).status == 0
    found, *_ = Read("segmentation", tmp_path / "out").train.values()
    np.testing.assert_array_equal(found, np.take(["background", "1", "-"], mask.clip(0, 2)))


def test_outlines_of_numbered_classes_match_their_masks(convert, tmp_path):
    mask = np.pad(np.ones((8, 8), np.uint8), [(4, 12), (2, 22)])
    files = {f"images/{name}": None for name in FILES} | {f"masks/{name}": mask for name in FILES}
    convert(write(tmp_path / "in", files), "yolo")
    read = Read("segmentation", tmp_path / "out", "", '{"task": {"class_names": ["0", "1"]}}')
    np.testing.assert_array_equal(next(iter(read.train.values())), mask.astype(str))


@pytest.mark.parametrize("label_format", WRITERS)
def test_a_crowd_region_never_becomes_an_object(label_format, boxes, convert, tmp_path):
    labels = coco(*FILES)
    labels["annotations"] += [
        each | {"iscrowd": 1, "bbox": [0, 0, 9, 9]} for each in labels["annotations"]
    ]
    done = convert(write(boxes, {"labels.json": labels}), label_format)
    crowd = Read("detection", tmp_path / "out").records("train")[0].objects.crowd.tolist()
    is_kept = label_format in ("coco", "labelme")
    assert crowd == ([False, True] if is_kept else [False])
    assert ("10 crowd or ignored region(s) are left out" in done.err) != is_kept


@pytest.mark.parametrize("label_format", ["coco", "yolo", "labelme"])
def test_a_polygon_keeps_its_points(label_format, boxes, convert, tmp_path):
    ring = [8, 6, 24, 7.25, 20.5, 18]
    write(boxes, {"labels.json": coco(*FILES, segmentation=[ring])})
    convert(boxes, label_format, "--task=instance_segmentation")
    (mask,) = Read("instance_segmentation", tmp_path / "out").records("train")[0].objects.masks
    scale = mask.size if label_format == "yolo" else 1
    np.testing.assert_allclose((mask.outline.rings[0] * scale).ravel(), ring, atol=1e-6)


@pytest.mark.parametrize("label_format", ["csv", "labelme"])
def test_images_that_are_no_files_are_copied(label_format, convert, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(10, 8, 8, 3), dtype=np.uint8)
    np.savez(tmp_path / "in.npz", images=pixels, labels=np.arange(10) % 2)
    assert convert(tmp_path / "in.npz", label_format).status == 0
    read = Read("classification", tmp_path / "out")
    found = {
        Image.open(tmp_path / "out" / file).tobytes(): label
        for file, label in (read.train | read.validation).items()
    }
    assert found == {each.tobytes(): str(number % 2) for number, each in enumerate(pixels)}


@pytest.mark.parametrize("label_format", WRITERS)
def test_an_archives_images_outlast_the_cache(label_format, boxes, convert, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert convert(shutil.make_archive(tmp_path / "in", "zip", boxes), label_format).status == 0
    shutil.rmtree(tmp_path / "cache")
    read = Read("detection", tmp_path / "out")
    found = {(tmp_path / "out" / file).read_bytes() for file in read.train | read.validation}
    assert found == {(boxes / name).read_bytes() for name in FILES}


def test_where_links_cannot_be_made_the_bytes_are_copied(boxes, convert, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "symlink", refuse)
    assert convert(boxes, "yolo").status == 0
    copies = {file.name: content for file, content in _contents(tmp_path / "out/images").items()}
    assert copies == {name: (boxes / name).read_bytes() for name in FILES}
