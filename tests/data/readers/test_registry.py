import json
import re
from pathlib import Path

import numpy as np
import pytest

from hedgerow import Sample, UserError, register_reader
from hedgerow.data.readers import registry
from tests.data.reading import BOX, Read, warned, write


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_READERS", {t: [*r] for t, r in registry._READERS.items()})


def test_a_registered_reader_gets_what_the_built_in_ones_do(tmp_path, caplog):
    @register_reader("classification")
    def read_prefixes(path):
        for file in sorted(path.glob("*/*.*.jpg")):
            yield Sample(file, labels=[file.name.partition(".")[0]])

    write(tmp_path, "a/train/cat.1.jpg a/train/dog.1.jpg a/val/dog.2.jpg a/val/stray.jpg")
    read = Read("classification", tmp_path, "a")
    assert read.train == {"a/train/cat.1.jpg": "cat", "a/train/dog.1.jpg": "dog"}
    assert read.validation == {"a/val/dog.2.jpg": "dog"}
    assert "stray.jpg" in warned(caplog)
    assert Read("classification", write(tmp_path, "b/x/1.png b/y/1.png"), "b").names == ["x", "y"]


def test_the_manuals_reader_works(tmp_path):
    page = (Path(__file__).parents[3] / "docs/reference/api.md").read_text()
    exec(re.search(r"### A data format.*?```python\n(.*?)```", page, re.DOTALL)[1], {})
    line = json.dumps({"file": "a.png", "names": ["cat"], "corners": [BOX]})
    read = Read("detection", write(tmp_path, {"a.png": None, "a.jsonl": line}), "a.jsonl")
    assert read.train == {"a.png": [("cat", BOX)]}


def test_boxes_and_masks(tmp_path):
    mask = np.eye(24, 32, dtype=np.uint8)
    write(tmp_path, {"A.png": None, "b.png": None, "m.png": mask, "my.format": ""})
    boxes = [
        Sample("a", labels=["cat"], boxes=np.array([BOX]), split="train"),
        Sample("b", split="val"),
    ]
    register_reader("detection")(lambda path: boxes)
    register_reader("segmentation")(lambda path: [Sample("a", mask="m.png")])
    read = Read("detection", tmp_path, "my.format")
    assert (read.train, read.validation) == ({"A.png": [("cat", BOX)]}, {"b.png": []})
    np.testing.assert_array_equal(Read("segmentation", tmp_path).train["A.png"] == "1", mask)


@pytest.mark.parametrize(
    ("task", "sample", "message"),
    [
        ("classification", Sample("a", labels="cat"), "`labels` is a list of names"),
        ("classification", ("a", "cat"), "give a hedgerow.Sample"),
        ("classification", Sample("a", labels=["x"], boxes=[BOX]), "no use for `boxes`"),
        ("classification", Sample("z", labels=["x"], place="row 7"), "row 7: there is no image"),
        ("detection", Sample("a", boxes=[BOX]), "four numbers and one label"),
        ("segmentation", Sample("a"), "has no mask"),
        ("pose", None, "unknown task 'pose'"),
    ],
)
def test_a_readers_slip_is_named(tmp_path, task, sample, message):
    with pytest.raises(UserError, match=message):
        register_reader(task)(lambda path: [sample])
        Read(task, write(tmp_path, "a.png"))
