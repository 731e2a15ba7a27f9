"""Where a record says that each of its objects was read."""

import pytest

from tests.data.reading import YOLO_BOX, Read, coco, cvat, labelme, voc, write

_BOX = '<box label="cat" xtl="8" ytl="6" xbr="24" ybr="18"/>'
_TABLE = "file,class,xmin,ymin,xmax,ymax\na.png,cat,8,6,24,18\na.png,cat,1,1,5,5"


@pytest.mark.parametrize(
    ("file", "content", "places"),
    [
        # The first box is empty, and so is dropped.
        ("a.txt", f"0 0.5 0.5 0 0\n\n0 {YOLO_BOX}", ["a.txt:3"]),
        ("a.csv", _TABLE, ["a.csv:2", "a.csv:3"]),
        ("a.xml", voc(), ["a.xml: object 1"]),
        ("a.xml", cvat(_BOX), ["a.xml: image a.png, shape 1"]),
        ("a.json", coco("a.png"), ["a.json: annotations.0"]),
        (
            "a.json",
            labelme("a.png", ("cat", "rectangle", [[8, 6], [24, 18]])),
            ["a.json: shapes.0"],
        ),
    ],
)
def test_each_box_knows_its_place_in_its_file(file, content, places, tmp_path):
    write(tmp_path, {"a.png": None, file: content})
    (record,) = Read("mobile_detection", tmp_path).records("train")
    assert record.objects.places.tolist() == [f"{tmp_path}/{place}" for place in places]
    assert record.label_place.startswith(f"{tmp_path}/{file}")
