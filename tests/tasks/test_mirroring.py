"""Training mirrors no images where that would change their class."""

import string

import numpy as np
import pytest

import hedgerow
from hedgerow import loader, versions
from hedgerow.tasks import mirroring
from tests import toy
from tests.data.reading import Read, labelme, write


@pytest.mark.parametrize(
    "sided",
    [
        ["turnLeft"],
        ["Pfeil_links", "Pfeil_rechts"],
        ["flècheGauche", "flècheDroite"],
        ["налево", "направо"],
        ["左转", "右转"],
        ["←", "→"],
        ["shoe_L", "shoe_R"],
        ["clockwise", "counter-clockwise"],
        list(string.digits),
        list(string.ascii_lowercase),
    ],
)
def test_sides_arrows_and_characters_are_found(sided):
    assert mirroring.sided_classes(["other", *sided]) == sided


@pytest.mark.parametrize(
    "names",
    [
        ["leftovers", "bright", "chain links", "sol"],
        ["S", "M", "L"],
        ["лев", "правда"],
        list("猫狗鱼鸟马牛羊猪鸡鸭"),
        [str(number) for number in range(80)],
    ],
)
def test_other_names_are_not(names):
    assert mirroring.sided_classes(names) == []


@pytest.mark.parametrize(("names", "mirrors"), [("←→", False), ("↑↓", True)])
def test_the_names_decide_the_default(names, mirrors, tmp_path):
    for number in range(8):
        toy.save(
            tmp_path / names[number % 2] / f"{number}.png",
            toy.scene(number)[0].repeat(4, 0).repeat(4, 1),
        )
    config = loader.load("mobile_classification")
    config.task.train_data.input_path, config.task.init_checkpoint = str(tmp_path), None
    assert hedgerow.resolve(config).task.train_data.aug_rand_hflip is mirrors


@pytest.mark.parametrize(
    ("names", "flips"),
    [
        ("back_left_door hood back_right_door", (2, 1, 0)),
        ("hood trunk", (0, 1)),
        ("left_door right_light", None),
        ("L R", None),
        ("left_door right_door ← →", None),
    ],
)
def test_classes_swap_only_if_each_sided_one_has_its_partner(names, flips):
    assert mirroring.class_flips(tuple(names.split())) == flips


@pytest.mark.parametrize("starter", ["detection", "segmentation"])
def test_a_left_door_is_a_right_door_in_a_mirror(starter, tmp_path):
    left, right = (
        ("left_door", "rectangle", [[1, 4], [12, 20]]),
        ("right_door", "rectangle", [[20, 4], [31, 20]]),
    )
    picture = np.zeros((24, 32), np.uint8)
    picture[:, :16] = 255
    write(tmp_path, {"a.png": picture, "a.json": labelme("a.png", left, right)})
    block = "task.train_data.parser" if starter == "detection" else "task.train_data"
    keys = f"{block}.aug_scale_min=1,{block}.aug_scale_max=1,task.model.input_size=[96,128,3]"
    read = Read(starter, tmp_path, "", keys)
    (record,), seen = read.records("train"), set()
    for seed in range(8):
        random = np.random.default_rng(seed)
        example = read.task.training_example(read.config.task.train_data, record, random)
        seen.add(bool(example["image"][48, 24, 0] > 128))
        if starter == "segmentation":
            on_the_left = example["mask"][48, 24]
        else:
            boxes, classes = read.task.head.taught(example)
            on_the_left = classes[boxes[:, 0].argmin()]
        assert read.names[on_the_left] == "left_door"
    assert seen == {False, True}
    former = Read(starter, tmp_path, "", keys, f"{block}.swap_sided_classes=false").config.task
    assert getattr(former.train_data, "parser", former.train_data).aug_rand_hflip is False


def test_a_stored_run_swaps_no_classes_and_learns_no_hidden_point():
    stored = loader.load("keypoints").as_dict() | {"experiment": "keypoints", versions.KEY: 4}
    task = versions.CONFIG.upgrade(stored, "params.yaml")["task"]
    assert task["train_data"]["parser"]["swap_sided_classes"] is False
    assert task["losses"]["hidden_point_weight"] == 0
