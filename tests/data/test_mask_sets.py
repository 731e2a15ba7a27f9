"""What a mask's values mean is decided over all the masks."""

import numpy as np
import pytest
from PIL import Image

from hedgerow import UserError
from hedgerow.data.dataset import DataSet
from tests.data.reading import Read, warned, write
from tests.data.scenery import opened, store

SHAPE = np.eye(24, 32, dtype=np.uint8)
BLACK, RED, GREEN = (0, 0, 0), (255, 0, 0), (0, 255, 0)
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncrack:255,0,0::\n"


def paletted(values, *colors):
    image = Image.fromarray(values).convert("P")
    image.putpalette(sum(colors, ()))
    return image


def pairs(root, first, second, homes=(".", ".")):
    for home, name, mask in zip(homes, "ab", (first, second), strict=True):
        write(root / home, {f"images/{name}.png": None, f"masks/{name}.png": mask})
    return root


def assert_all_show(read, name):
    for mask in (*read.train.values(), *read.validation.values()):
        np.testing.assert_array_equal(mask == name, SHAPE)
    assert len(read.train) + len(read.validation) == 2


@pytest.mark.parametrize("homes", [(".", "."), ("train", "val")])
def test_0_and_1_beside_0_and_255(tmp_path, caplog, homes):
    pairs(tmp_path, SHAPE, SHAPE * 255, homes)
    with pytest.raises(UserError, match=r"a.png holds 0 and 1, and .*b.png 0 and 255"):
        Read("segmentation", tmp_path)
    assert_all_show(Read("segmentation", tmp_path, "", "task.mask_values=[0,255]"), "255")
    with pytest.raises(UserError, match=r"task.mask_values=\[0,255\]"):
        Read("segmentation", tmp_path, "", "task.class_names=[sky,bird]")
    stored = Read("segmentation", tmp_path, "", "task.confirm=[mask_values_are_ids]")
    assert "-" in list((stored.train | stored.validation).values())[1]
    assert "taken for pixels to ignore" in warned(caplog)


def test_255_beside_1_in_one_mask_marks_unlabelled_pixels(tmp_path, caplog):
    pairs(tmp_path, SHAPE + 255 * SHAPE[::-1], SHAPE * 255)
    assert set(Read("segmentation", tmp_path).train["images/b.png"].flat) == {"0", "-"}
    assert not warned(caplog)
    with pytest.raises(UserError, match=r"a.png has the value 1"):
        Read("segmentation", tmp_path, "", "task.mask_values=[0,255]")


@pytest.mark.parametrize("homes", [(".", "."), ("train", "val")])
@pytest.mark.parametrize(
    "second", [paletted(1 - SHAPE, RED, BLACK), paletted(2 * SHAPE, BLACK, GREEN, RED)]
)
def test_palettes_that_disagree(tmp_path, second, homes):
    pairs(tmp_path, paletted(SHAPE, BLACK, RED), second, homes)
    with pytest.raises(UserError, match="their palettes disagree"):
        Read("segmentation", tmp_path, "", "task.model.num_classes=3")
    write(tmp_path, {"colors.txt": LABELMAP})
    assert_all_show(
        Read("segmentation", tmp_path, "", f"task.color_table={tmp_path}/colors.txt"), "crack"
    )


def test_one_palette_may_show_two_classes_alike(tmp_path):
    pairs(tmp_path, *(paletted(n * SHAPE, BLACK, RED, RED) for n in (1, 2)))
    assert Read("segmentation", tmp_path).names == ["0", "1", "2"]


@pytest.mark.parametrize("mask", [np.uint8([BLACK, RED])[SHAPE], paletted(1 - SHAPE, RED, BLACK)])
def test_cvats_labelmap_is_found(tmp_path, caplog, mask):
    write(tmp_path, "JPEGImages/a.png JPEGImages/b.png")
    write(tmp_path, {f"SegmentationClass/{name}.png": mask for name in "ab"})
    write(tmp_path, {"labelmap.txt": LABELMAP, "ImageSets/Segmentation/default.txt": "a\nb"})
    read = Read("segmentation", tmp_path)
    assert read.config.task.mask_colors == ["#000000 background", "#ff0000 crack"]
    assert_all_show(read, "crack")
    assert not warned(caplog)


def _colored(root, color, has_table=True):
    """Two images, named after `root`, whose cracks have `color` and whose moss the other one."""
    other = GREEN if color == RED else RED
    lines = "background:0,0,0::\ncrack:{},{},{}::\nmoss:{},{},{}::".format(*color, *other)
    for name in (f"{root.name}{end}.png" for end in "ab"):
        write(root, {f"images/{name}": None, f"masks/{name}": np.uint8([BLACK, color])[SHAPE]})
    return write(root, {"labelmap.txt": lines} if has_table else {})


def _assert_validation_shows(data, name):
    for record in data.every()["validation"].records:
        ids = data.labels.class_ids(record, data.class_names)
        np.testing.assert_array_equal(ids == data.class_names.index(name), SHAPE)


def _on_new_data(first, run, root):
    keys = {"train_data": {"input_path": str(root)}, "split_from": str(run)}
    data = DataSet(first.config.replace(**keys))
    data.score_all_new()
    return data


@pytest.mark.parametrize(("color", "has_table"), [(GREEN, True), (RED, False)])
def test_other_masks_go_by_their_own_table_or_else_by_the_runs(tmp_path, color, has_table):
    first = opened(_colored(tmp_path / "old", RED), "segmentation")
    run, new = store(first, tmp_path / "run"), _colored(tmp_path / "new", color, has_table)
    (tmp_path / "old/labelmap.txt").unlink()
    _assert_validation_shows(_on_new_data(first, run, new), "crack")
    apart = first.config.replace(validation_data={"input_path": str(new)})
    _assert_validation_shows(DataSet(apart), "crack")


def test_a_run_on_masks_of_0_and_1_is_scored_on_masks_of_0_and_255(tmp_path):
    first = opened(pairs(tmp_path / "old", SHAPE, SHAPE), "segmentation")
    new = write(tmp_path / "new", {"images/c.png": None, "masks/c.png": 255 * SHAPE})
    _assert_validation_shows(_on_new_data(first, store(first, tmp_path / "run"), new), "1")


def test_masks_with_a_table_can_move(tmp_path):
    first = opened(_colored(tmp_path / "old", RED), "segmentation", validation_fraction=0.5)
    run, moved = store(first, tmp_path / "run"), (tmp_path / "old").rename(tmp_path / "new")
    config = first.config.replace(train_data={"input_path": str(moved)})
    assert opened(moved, "segmentation", validation_fraction=0.5).config == config
    _assert_validation_shows(DataSet(config.replace(split_from=str(run))), "crack")


def test_each_sources_table_counts_as_used(tmp_path, caplog):
    opened(
        [_colored(tmp_path / "x", RED), _colored(tmp_path / "y", GREEN)], "segmentation"
    ).review()
    assert not warned(caplog)


@pytest.mark.parametrize("row", ["crack 255 0 0 7", "255 0 0 crack 0 255 0 moss", '"crack,255,0,0'])
def test_a_colour_tables_broken_row_is_no_class(tmp_path, row):
    mask = np.uint8([BLACK, RED])[SHAPE]
    write(pairs(tmp_path, mask, mask), {"colors": f"wall 0 0 0\n{row}"})
    with pytest.raises(UserError, match="colors:2: "):
        Read("segmentation", tmp_path, "", f"task.color_table={tmp_path}/colors")


def roboflow(root, split, mask, *names):
    rows = "".join(f"\n{value}, {name}" for value, name in enumerate(names))
    files = {f"{split}_jpg.rf.1f.jpg": None, f"{split}_jpg.rf.1f_mask.png": mask}
    write(
        root,
        {
            f"{split}/{n}": c
            for n, c in (files | {"_classes.csv": f"Pixel Value, Class{rows}"}).items()
        },
    )


def test_roboflows_masks_are_matched_by_name(tmp_path, caplog):
    roboflow(tmp_path, "train", SHAPE, "unlabeled", "crack", "moss")
    roboflow(tmp_path, "valid", 2 * SHAPE, "unlabeled", "moss", "crack")
    read = Read("segmentation", tmp_path)
    assert read.names == ["unlabeled", "crack", "moss"]
    assert_all_show(read, "crack")
    assert not warned(caplog)


def test_a_run_that_knew_roboflows_masks_by_number_keeps_its_classes(tmp_path):
    roboflow(tmp_path, "train", SHAPE, "background", "crack")
    keys = f"task.train_data.mask_path={tmp_path}/train,task.class_names=['0','1']"
    (mask,) = Read("segmentation", tmp_path, "train", keys).train.values()
    np.testing.assert_array_equal(mask == "1", SHAPE)


def test_a_value_that_the_class_table_lacks_is_named(tmp_path):
    roboflow(tmp_path, "train", 3 * SHAPE, "background", "crack")
    with pytest.raises(UserError, match=r"mask.png has the value 3"):
        Read("segmentation", tmp_path)


def test_a_value_beyond_mask_values_is_to_be_added_there(tmp_path):
    pairs(tmp_path, SHAPE * 100, SHAPE * 200)
    with pytest.raises(UserError, match=r"200, beyond the 2 classes of task.mask_values. Add it"):
        Read("segmentation", tmp_path, "", "task.mask_values=[0,100]")
