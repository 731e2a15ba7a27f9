"""Every text format reads the same in each encoding that Windows and spreadsheets save."""

import json

import pytest

from tests.data.reading import BOX, YOLO_BOX, Read, coco, cvat, voc, write

NAME = "piñón"
_BOX_TAG = f'<box label="{NAME}" xtl="8" ytl="6" xbr="24" ybr="18"/>'
_DECLARATION = "<?xml version='1.0' encoding='{encoding}'?>"
FORMATS = {
    "table": {"a.csv": f"file,xmin,ymin,xmax,ymax,class\né.png,8,6,24,18,{NAME}"},
    "coco": {"a.json": json.dumps(coco("é.png", categories=[NAME]), ensure_ascii=False)},
    "darknet": {"classes.txt": NAME, "é.txt": f"0 {YOLO_BOX}"},
    "yolo": {"data.yaml": f"train: .\nnames: [{NAME}]", "é.txt": f"0 {YOLO_BOX}"},
    "voc": {"é.xml": _DECLARATION + voc(NAME)},
    "cvat": {"a.xml": _DECLARATION + cvat(_BOX_TAG, "é.png")},
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("files", FORMATS.values(), ids=FORMATS)
def test_names_with_accents_are_read(tmp_path, files, encoding):
    saved = {k: v.replace("{encoding}", encoding).encode(encoding) for k, v in files.items()}
    assert Read("detection", write(tmp_path, saved | {"é.png": None})).train == {
        "é.png": [(NAME, BOX)]
    }
