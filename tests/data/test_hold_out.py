import collections

from hypothesis import given
from hypothesis import strategies as st

from hedgerow.data import hold_out
from tests.data.reading import warned, write
from tests.data.scenery import divided, held, opened, photos


def _drawn(contents, fraction):
    """`contents` has each group's images, as the classes that each shows."""
    groups = [
        hold_out.Group(
            len(images),
            collections.Counter(name for shown in images for name in shown or [None]),
            bytes([37 * number % 256]),
        )
        for number, images in enumerate(contents)
    ]
    hold_out.draw(groups, fraction)
    return groups


def _count(groups, is_held):
    return sum((g.classes for g in groups if bool(g.is_held) == is_held), collections.Counter())


def test_it_takes_its_share_of_each_class():
    groups = _drawn([["a"]] * 100 + [["b"]] * 20 + [["c"]], 0.25)
    assert _count(groups, True) == {"a": 25, "b": 5}


def test_a_rare_class_among_common_ones_gets_its_share():
    groups = _drawn([["a"]] * 70 + [["ab"]] * 20 + [["abc"]] * 5 + [[""]] * 5, 0.2)
    assert _count(groups, True) == {"a": 19, "b": 5, "c": 1, None: 1}


def test_of_two_videos_the_shorter_is_held_out():
    assert [bool(group.is_held) for group in _drawn([["a"] * 60, ["a"] * 40], 0.1)] == [False, True]


_IMAGES = st.lists(st.sets(st.sampled_from("abcdefgh"), max_size=3), min_size=1, max_size=6)


@given(st.lists(_IMAGES, min_size=1, max_size=40), st.sampled_from([0.1, 0.2, 0.5, 0.9]))
def test_every_class_keeps_a_training_example(contents, fraction):
    groups = _drawn(contents, fraction)
    assert _count(groups, False).keys() >= _count(groups, True).keys()


def test_classes_with_one_box_each_are_all_trained_on(tmp_path):
    labels = {f"{n}x.txt": f"{min(n, 12)} .5 .5 .5 .5" for n in range(40)}
    write(photos(tmp_path, [f"{n}x.png" for n in range(40)]), labels)
    numbers = [int(file[:-5]) for file in held(divided(tmp_path, "detection"))]
    assert len(numbers) in (6, 7, 8) and min(numbers) >= 12


def test_the_seed_picks_it_and_one_more_file_hardly_moves_it(tmp_path):
    photos(tmp_path, [f"{'ab'[n % 2]}/{n}x.png" for n in range(50)])
    first = held(divided(tmp_path))
    assert first != held(divided(tmp_path, validation_seed=1))
    assert len(set(first) & set(held(divided(photos(tmp_path, ["a/new.png"], 99))))) >= 9


def test_a_class_that_only_validation_has_is_named(tmp_path, caplog):
    photos(tmp_path, ["train/images/a.png", "val/images/b.png"])
    labels = {"train/labels/a.txt": "0 .5 .5 .5 .5", "val/labels/b.txt": "1 .5 .5 .5 .5"}
    write(tmp_path, labels | {"data.yaml": "train: train\nval: val\nnames: [cat, lynx]"})
    opened(tmp_path, "detection").review()
    assert "Only the validation or test data has lynx" in warned(caplog)
