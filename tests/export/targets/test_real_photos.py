"""Other runtimes agree with `hedgerow.load` on photos that are wide, tall and stored sideways."""

import dataclasses
import functools
import json

import numpy as np
import pytest
from PIL import Image

import hedgerow
from tests import toy
from tests.export import photos

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("task", toy.TASKS)]

LEAST = {"classification": 1, "segmentation": 0.98, "detection": 0.9}
_ON_PHOTO = "np.array(Image.fromarray({}.astype('u1')).crop((0, 0, *size)).resize(photo.size, 0))"
_BOX = "(np.array({}) / scale).clip(0, photo.size * 2)"
FROM_OUTPUTS = {
    "classification": "{'label': labels[outputs['probabilities'].argmax()]}",
    "segmentation": "{'mask': " + _ON_PHOTO.format("outputs['mask'][0]") + "}",
    "detection": "{'detections': [{'label': labels[number], 'box': "
    + _BOX.format("box")
    + "} for box, number in zip(outputs['boxes'][0], outputs['classes'][0])]}",
}
FROM_MEDIAPIPE = {
    "classification": "{'label': label}",
    "segmentation": "{'mask': mask}",
    "detection": "{'detections': [{'label': c.category_name, 'box': "
    "np.cumsum([[b.origin_x, b.origin_y], [b.width, b.height]], 0).ravel()"
    "} for d in detections for b in [d.bounding_box] for c in d.categories]}",
}


@pytest.fixture(scope="module")
def run_of(shared, tmp_path_factory):
    @functools.cache
    def get(task):
        folder = tmp_path_factory.mktemp(task)
        size = [48, 48, 3] if task == "classification" else [96, 128, 3]
        more = f"task.model.input_size={size}", "trainer.validation_interval=100%"
        hedgerow.run_experiment(
            toy.config(task, shared / photos.DATA[task], *more, steps=150), folder
        )
        return folder

    return get


@pytest.fixture(scope="module")
def export_of(run_of, tmp_path_factory):
    @functools.cache
    def get(task, target):
        folder = tmp_path_factory.mktemp(target)
        hedgerow.export_model(run_of(task), folder, target=target, max_drop=100)
        return folder

    return get


@pytest.fixture
def paths(task, shared, tmp_path):
    return photos.write(shared, task, tmp_path / "photos")


@pytest.fixture
def agrees(task, paths, cli, tmp_path):
    def check(found, export, rounding=None):
        expected = hedgerow.load(export).predict(paths)
        cli("predict", "--model", export, "--input", paths[0].parent, "--output", tmp_path / "p")
        lines = map(json.loads, (tmp_path / "p" / "predictions.jsonl").read_text().splitlines())
        for line, path, ours in zip(lines, paths, expected, strict=True):
            if task == "segmentation":
                np.testing.assert_array_equal(Image.open(tmp_path / "p" / line["mask"]), ours.mask)
            else:
                assert line == {"file": path.name, **ours.as_dict()}
        if rounding:
            expected = [dataclasses.replace(each, boxes=rounding(each.boxes)) for each in expected]
        shares = photos.agreement(task, found, expected)
        print(f"{task}: the least of {len(shares)} is {shares.min():.4f}")
        assert len(shares) >= 20
        assert shares.min() >= LEAST[task]

    return check


def test_mediapipe(task, targets_python, export_of, paths, agrees, tmp_path):
    export, words = export_of(task, "mediapipe"), ("exif_transpose", "import mediapipe")
    found = photos.by_the_docs(targets_python, words, FROM_MEDIAPIPE[task], export, paths, tmp_path)
    agrees(found, export, _in_whole_pixels if task == "detection" else None)


def _in_whole_pixels(boxes):
    """MediaPipe rounds a box's corner and its size down."""
    corners, sizes = np.floor(boxes[:, :2]), np.floor(boxes[:, 2:] - boxes[:, :2])
    return np.hstack([corners, corners + sizes])


@pytest.mark.parametrize("module", ["cv2", "openvino"])
def test_opencv_and_openvino(task, module, targets_python, export_of, paths, agrees, tmp_path):
    export, words = export_of(task, "opencv"), ("exif_transpose", f"import {module}")
    result = FROM_OUTPUTS[task]
    agrees(photos.by_the_docs(targets_python, words, result, export, paths, tmp_path), export)


def test_chromium(task, chromium, export_of, paths, agrees):
    export = export_of(task, "web")
    agrees(photos.in_chromium(export, paths), export)
