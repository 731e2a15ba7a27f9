import numpy as np
import pytest
from PIL import Image

from hedgerow import UserError, loader, versions
from hedgerow.configs import stored
from hedgerow.configs.task import TaskConfig
from hedgerow.data import unlabelled
from hedgerow.data.records import Record, Subset
from hedgerow.feed.batches import PseudoLabelFeed
from hedgerow.feed.pseudo_labels import PseudoLabels
from hedgerow.inference import images
from tests import toy
from tests.data import scenery


def _split(folder, pictures):
    named = pictures.items() if isinstance(pictures, dict) else enumerate(pictures)
    files = [toy.save(folder / f"{name}.png", picture) for name, picture in named]
    return Subset(str(folder), [Record(str(file), images.File(str(file))) for file in files])


def _read(folder, keys=None, **labelled):
    config = TaskConfig().override(keys or {})
    dataset = unlabelled.read(str(folder), labelled, images.WHOLE_RANGE, config)
    return [record.name.rpartition("/")[2] for record in dataset.records]


def test_copies_of_labelled_images_are_left_out_and_counted(tmp_path, caplog):
    scenes = [toy.scene(number)[0] for number in range(12)]
    held, known = _split(tmp_path / "val", scenes[:5]), _split(tmp_path / "train", scenes[5:10])
    more, photo = tmp_path / "more", Image.fromarray(scenes[1])
    toy.save(more / "renamed.png", scenes[0])
    toy.save(more / "deep" / "larger.jpg", photo.resize((192, 128)), quality=90)
    toy.save_sideways(more / "sideways.png", scenes[2])
    toy.save(more / "known.png", scenes[5])
    toy.save(more / "new.png", scenes[11])
    (more / "cut.jpg").write_bytes((more / "deep" / "larger.jpg").read_bytes()[:900])
    assert _read(more, training=known, validation=held) == ["new.png"]
    assert "leaving out 1 in the training data, 3 in the validation data" in caplog.text
    assert "cut.jpg" in caplog.text


def test_what_is_made_from_a_scored_image_is_left_out_and_from_a_trained_one_is_not(tmp_path):
    splits = {}
    for seed, name in enumerate(("training", "validation", "test")):
        photo = scenery.scene(seed, (192, 144))
        splits[name] = _split(tmp_path / name, {f"{name}7": photo})
        cropped = photo.crop((8, 6, 186, 140))
        made = {
            f"{name}-a": cropped,
            f"{name}-b": cropped.rotate(3).transpose(Image.Transpose.FLIP_LEFT_RIGHT),
            f"{name}7_aug1": photo.rotate(40),
        }
        _split(tmp_path / "more", made)
    kept = _read(tmp_path / "more", **splits)
    assert kept == ["training-b.png", "training7_aug1.png"]
    assert (
        len(_read(tmp_path / "more", {"unlabelled_data": {"leave_out": "copies"}}, **splits)) == 6
    )


@pytest.mark.parametrize(("path", "left_out"), [("more", "copies"), ("", "related")])
def test_a_run_that_was_stored_before_keeps_its_unlabelled_images(path, left_out):
    config = loader.load("classification")
    before = config.as_dict() | {versions.KEY: 2}
    before["task"]["unlabelled_data"] = {"input_path": path}
    assert stored.read(before, config, "").task.unlabelled_data.leave_out == left_out


def test_a_frame_goes_with_the_nearest_labelled_frame(tmp_path):
    frames = {f"frame_{n:03}": frame for n, frame in enumerate(scenery.pan(0, 30, step=12))}
    trained, held = (
        _split(tmp_path / name, {name: frames.pop(name)}) for name in ("frame_005", "frame_025")
    )
    _split(tmp_path / "more", frames)
    kept = _read(tmp_path / "more", training=trained, validation=held)
    assert kept == [f"frame_{n:03}.png" for n in range(15) if n != 5]


def test_a_scored_patients_other_images_are_left_out(tmp_path):
    held = _split(tmp_path / "val", {"p1_left": scenery.scene(0)})
    more = scenery.photos(tmp_path / "more", ["p1_right.png", "p2_left.png"], first_seed=1)
    assert _read(more, {"group_by": r"^(p\d+)_"}, validation=held) == ["p2_left.png"]


def test_images_from_a_fixed_camera_are_not_taken_for_copies(tmp_path):
    random = np.random.default_rng(0)
    frames = list(random.integers(120, 128, (20, 32, 32, 3), dtype=np.uint8))
    _split(tmp_path / "more", frames[9:])
    assert len(_read(tmp_path / "more", test=_split(tmp_path / "test", frames[:10]))) == 10


def test_a_folder_with_nothing_to_learn_from_is_refused(tmp_path):
    held = _split(tmp_path / "val", [toy.scene(0)[0]])
    (more := tmp_path / "more").mkdir()
    for folder, message in (
        (more / "no", "not exist"),
        (more, "no images"),
        (held.source, "already"),
    ):
        with pytest.raises(UserError, match=message):
            _read(folder, validation=held)
    (more / "a.jpg").write_text("no image")
    with pytest.raises(UserError, match="cannot be read"):
        _read(more)


@pytest.mark.parametrize(
    ("taught", "hardness", "share"), [(4, 0.25, 0.25), (36, 0.5, 0.75), (4, 1, 1)]
)
def test_a_teachers_images_take_their_share_of_its_steps_and_each_comes_in_turn(
    taught, hardness, share
):
    def split(numbers):
        return Subset("", [Record("", None, label=number) for number in numbers])

    given = PseudoLabels(split(range(100, 100 + taught)), hardness, 1.0, range(2, 8))
    arguments = split(range(4)), 8, 0.0, 0, lambda record, _: {"label": np.array(record.label)}
    labels = np.array(
        [PseudoLabelFeed(*arguments, pseudo_labels=given).batch(n)["label"] for n in range(9)]
    )
    assert (labels >= 100).mean(1).tolist() == [0, 0, *[share] * 6, 0]
    for kind, count in (labels[labels >= 100], taught), (labels[labels < 100], 4):
        assert len(set(kind[:count])) == count
