"""Training mirrors no images where that would change their class."""

import string

import pytest

import hedgerow
from hedgerow import loader
from hedgerow.tasks import mirroring
from tests import toy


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
