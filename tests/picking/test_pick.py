"""`hedgerow pick`, with models whose answers are known."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from tests import toy

# The detector's score is a box's width over 40, and this class's threshold is 0.4.
WIDTHS = {"sure.png": 39, "less sure.png": 30, "deep/unsure.png": 17}


@pytest.fixture
def photos(paint, tmp_path):
    for place, (name, width) in enumerate(WIDTHS.items()):
        pixels = paint((64, 48), (1, (4 + 9 * place, 4 + 12 * place, 4 + 9 * place + width, 44)))
        blotches = np.random.default_rng(place).integers(0, 30, (6, 8, 1), np.uint8)
        is_grey = (pixels == 120).all(axis=-1, keepdims=True)
        toy.save(tmp_path / "in" / name, pixels + is_grey * blotches.repeat(8, 0).repeat(8, 1))
    return tmp_path / "in"


@pytest.fixture
def pick(cli, tmp_path):
    def run(model, source, count, *flags, output=tmp_path / "out"):
        given = {"model": model, "input": source, "count": count, "output": output}
        done = cli("pick", *(f"--{flag}={value}" for flag, value in given.items()), *flags)
        if (listed := output / "picked.txt").exists():
            done.files = list(map(Path, listed.read_text().splitlines()))
        return done

    return run


def test_the_boxes_nearest_their_threshold_are_picked_and_pre_labelled(
    pick, exact, photos, tmp_path
):
    assert pick(exact(), photos, 2).files == [photos / "deep/unsure.png", photos / "less sure.png"]
    labels = COCO(tmp_path / "out" / "coco.json")
    widths = {
        Path(labels.imgs[each["image_id"]]["file_name"]).name: each["bbox"][2]
        for each in labels.anns.values()
    }
    assert widths == {"unsure.png": 17, "less sure.png": 30}


def test_copies_and_damaged_files_are_not_picked(pick, exact, photos):
    Image.open(photos / "deep/unsure.png").resize((128, 96)).save(photos / "large.jpg", quality=95)
    shutil.copy(photos / "sure.png", photos / "again.png")
    (photos / "broken.jpg").write_bytes(b"no picture")
    done = pick(exact(), photos, 10)
    assert len(done.files) == len(WIDTHS)
    assert "broken.jpg" in done.err
    assert "Only 3 images" in done.err


@pytest.mark.parametrize("label_format", ["coco", "yolo", "labelme", "csv"])
def test_an_output_among_the_photos_is_not_picked_from(pick, exact, photos, label_format):
    model, flag = exact(), f"--format={label_format}"
    first, second = (pick(model, photos, 9, flag, output=photos / "next") for _ in range(2))
    assert sorted(first.files) == sorted(photos / name for name in WIDTHS)
    assert (second.status, second.files) == (0, first.files)


def test_corrected_labels_are_not_replaced(pick, exact, photos, tmp_path):
    pick(model := exact(), photos, 2)
    (labels := tmp_path / "out" / "coco.json").write_text("corrected")
    assert pick(model, photos, 1).status == 2
    assert labels.read_text() == "corrected"


@pytest.mark.parametrize("task", ["instance_segmentation", "keypoints", "segmentation"])
def test_every_task_is_picked_for(pick, exact, photos, tmp_path, task):
    assert len(pick(exact(task), photos, 2).files) == 2
    assert len(COCO(tmp_path / "out" / "coco.json").imgs) == 2


def test_a_run_is_not_offered_its_own_images_and_a_classifier_writes_a_table(
    pick, cli, toy_data, tmp_path
):
    data, run = toy_data["classification"], tmp_path / "run"
    keys = f"--params_override={toy.overrides('classification', data, 2)}"
    assert cli("train", "--experiment=classification", f"--model_dir={run}", keys).status == 0
    photos = shutil.copytree(data / "train", tmp_path / "in")
    refused = pick(run, photos, 5)
    assert refused.status == 2
    assert "Give new images" in refused.err
    toy.save(photos / "new.png", toy.scene(500)[0])
    assert pick(run, photos, 5).files == [photos / "new.png"]
    (table,) = (tmp_path / "out").glob("*.csv")
    _, row = csv.reader(table.read_text("utf-8-sig").splitlines())
    assert row[0].endswith("new.png")
    assert row[1] in toy.NAMES


def test_bad_input_is_refused_and_nothing_is_written(pick, exact, photos, tmp_path):
    model = exact("keypoints")
    for done, cause in (
        (pick(model, photos, 0), "count"),
        (pick(model, photos, 1, "--format=csv"), "cannot hold"),
        (pick(model, photos / "sure.png", 1), "folder"),
        (pick(model, tmp_path / "absent", 1), "absent"),
    ):
        assert done.status == 2
        assert cause in done.err
    assert not (tmp_path / "out").exists()
