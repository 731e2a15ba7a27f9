"""Input past a stated limit is refused before the work that the limit is there to prevent."""

import gzip
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from pycocotools import mask as reference

from hedgerow import UserError
from hedgerow.configs import yaml_text
from hedgerow.data.readers import outlines, user_files
from tests.data.reading import YOLO_BOX, Read, coco, cvat, write


@pytest.mark.parametrize("text", ["a: [" + "1," * 990_000 + "]", "[" * 500], ids=["wide", "deep"])
def test_too_much_yaml_is_refused_before_it_is_built(text, monkeypatch):
    monkeypatch.setattr(yaml_text._Loader, "get_node", None)
    with pytest.raises(UserError, match="over the limit of 32 levels or 200,000 values"):
        yaml_text.parse(text, "a.yaml")


def test_yaml_at_the_limit_is_read(monkeypatch):
    monkeypatch.setattr(yaml_text, "MAX_VALUES", 5)
    assert yaml_text.parse("{a: 1, b: [2, 3]}", "a.yaml").value == {"a": 1, "b": [2, 3]}


@pytest.mark.parametrize(
    "line", ["  b:_1", "  b_: 1", "__b: 1", "  -_1", "  b: _1", " {a: 1, b:_1}"]
)
def test_a_no_break_space_in_yaml_is_named(line):
    with pytest.raises(UserError, match=r"a.yaml:2: there is a no-break space"):
        yaml_text.parse(f"a:\n{line}\n".replace("_", "\u00a0"), "a.yaml")


def test_a_no_break_space_within_a_value_stays():
    assert yaml_text.parse("- a\u00a0b # c:\u00a0d", "a.yaml").value == ["a\u00a0b"]


def _npz_that_claims_3_gib(path):
    header = {"descr": "|u1", "fortran_order": False, "shape": (3 * 2**20, 32, 32)}
    with zipfile.ZipFile(path, "w") as archive, archive.open("images.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)


def _idx_that_claims_3_gib(path):
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 3 * 2**20, 32, 32)))
    path.with_name("train-labels-idx1-ubyte").touch()


def _sparse_files_of_3_gib(path):
    for name in ("data_batch_1.bin", "data_batch_2.bin"):
        with path.with_name(name).open("wb") as file:
            file.truncate(3 * 2**29)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.npz", _npz_that_claims_3_gib),
        ("train-images-idx3-ubyte.gz", _idx_that_claims_3_gib),
        ("data_batch_1.bin", _sparse_files_of_3_gib),
    ],
)
def test_too_large_an_array_is_refused_unread(tmp_path, name, make):
    make(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="over the limit of 2,147,483,648 bytes"):
            Read("classification", tmp_path, name if name.endswith("npz") else "")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_the_limit_is_on_the_unpacked_size(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", images=np.zeros((2, 512, 512), "B"), labels=[0, 1])
    monkeypatch.setattr(user_files, "MAX_FILE_BYTES", 10 * (tmp_path / "a.npz").stat().st_size)
    with pytest.raises(UserError, match="over the limit"):
        Read("classification", tmp_path, "a.npz")


_HUGE_PATCH = "<mask label='a' left='0' top='0' width='99999' height='99999' rle='0, 9999800001'/>"


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco("a.png", segmentation={"size": [99_999] * 2, "counts": [9_999_800_001]})},
        {"a.xml": cvat(_HUGE_PATCH)},
        {"a.txt": "".join(f"{n} {YOLO_BOX}\n" for n in range(10_001))},
        {"a.txt": "2000000 0 0 1 0 1 1"},
        {"a_mask.tif": np.full((24, 32), 2_000_000, np.int32)},
    ],
)
def test_limits_on_masks_objects_and_classes(tmp_path, files):
    with pytest.raises(UserError, match="over the limit"):
        Read("segmentation", write(tmp_path, {"a.png": None} | files))


def _zigzag(points):
    return np.resize([0, 0, 320, 240], 2 * points).tolist()


def _many(count, **keys):
    content = coco("a.png", **keys)
    return content | {"annotations": count * content["annotations"]}


@pytest.mark.parametrize("task", ["segmentation", "instance_segmentation"])
@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (_many(1, segmentation=[_zigzag(20_000)]), "1,000,000"),
        (_many(1, segmentation=40 * [_zigzag(100)]), "1,000,000"),
        (_many(21, segmentation=[_zigzag(3000)]), "20,000,000"),
        (_many(1, segmentation={"size": [24, 32], "counts": "0" * 1_000_001}), "1,000,000"),
    ],
    ids=["points", "rings", "objects", "runs"],
)
def test_too_long_outlines_are_refused_undrawn(tmp_path, monkeypatch, task, content, limit):
    monkeypatch.setattr(outlines, "coco_mask", None)
    with pytest.raises(UserError, match=f"a.json: .* over the limit of {limit}"):
        Read(task, write(tmp_path, {"a.png": None, "a.json": content}))


def test_many_points_and_rings_are_drawn_as_pycocotools_draws_them():
    turn, size = np.linspace(0, 2 * np.pi, 20_000), (400, 300)
    rings = [200 + 90 * np.column_stack([np.cos(turn), np.sin(turn)])]
    rings += list(np.random.default_rng(0).random((1100, 1, 2)) * 290 + [(0, 0), (6, 0), (0, 6)])
    outline = outlines.polygons(rings, "")
    outlines.check_lengths([outline], size, "")
    encoded = reference.frPyObjects([ring.ravel().tolist() for ring in rings], 300, 400)
    wanted = reference.decode(reference.merge(encoded))
    np.testing.assert_array_equal(outline.patch(size).whole(size), wanted)
