"""Random labels are written in each format, and read back by hedgerow and by other programs."""

import csv
import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest
import supervision
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask
from scipy import ndimage

from hedgerow import loader
from hedgerow.configs import kinds
from hedgerow.data import keypoints, masks
from hedgerow.data.dataset import DataSet
from hedgerow.data.records import Mask, Objects, Record
from hedgerow.data.writers import conversion, registry, shapes, tracing
from hedgerow.data.writers.schema import ClassIds, Schema
from hedgerow.errors import UserError
from hedgerow.inference import images
from hedgerow.inference.patches import Patch

NAMES = ["=1+1", "'-x", 'é, "y"', "off"]
POINTS = ["left_eye", "nose", "right_eye"]
COUNTS = {"train": 7, "validation": 3, "test": 2}
CASES = [(name, task) for name, writer in registry.WRITERS.items() for task in writer.tasks]


def _photo(random, path):
    """A file of noise, which may be stored turned."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = int(random.choice([1, 1, 6, 8]))
    pixels = random.integers(256, size=(*random.integers(24, 60, 2), 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, exif=tags)
    return Record(str(path), images.File(str(path)), *images.probe(images.File(str(path))))


def _blobs(random, size):
    """A mask in several pieces, with holes and lone pixels."""
    smooth = ndimage.gaussian_filter(random.normal(size=size[::-1]), 2) > 0
    return smooth ^ (random.random(size[::-1]) < 0.02)


def _objects(random, size, task, count):
    low = random.uniform(0, 0.5, (count, 2)) * size
    high = low + random.uniform(0.1, 0.5, (count, 2)) * size
    boxes, own, points = np.hstack([low, high]), None, None
    if task == "instance_segmentation":
        patches = [Patch(_blobs(random, (14, 12)), *corner) for corner in low.astype(int).tolist()]
        own = np.fromiter((shapes.mask_of(patch, size) for patch in patches), object)
        boxes = np.reshape([mask.outline.corners() for mask in own], (-1, 4))
    if task == "keypoints":
        flags = random.choice([0, 1, 2, 2], (count, len(POINTS), 1))
        places = random.uniform(low[:, None], high[:, None], (count, len(POINTS), 2))
        points = np.dstack([places * (flags > 0), flags])
        points[:, 1] = np.column_stack([low, np.full(count, 2)])
    unmarked = np.zeros(count, bool)
    classes = random.permutation(len(NAMES))[:count]
    return Objects(boxes, classes, unmarked, unmarked, np.ones(count), own, points)


def _labelled(random, record, schema, number):
    if schema.is_multilabel:
        return dataclasses.replace(record, labels=tuple(np.flatnonzero(random.random(4) < 0.5)))
    if schema.task == "classification":
        return dataclasses.replace(record, label=number % len(NAMES))
    if schema.task == "segmentation":
        ids = np.zeros(record.size[::-1], int)
        for each in range(1, len(schema.names)):
            ids[_blobs(random, record.size)] = each
        return dataclasses.replace(record, mask=Mask("", ClassIds(lambda: ids)))
    count = len(NAMES) if number == 0 else number % 4
    return dataclasses.replace(record, objects=_objects(random, record.size, schema.task, count))


def _written(tmp_path, label_format, task, seed=0, is_multilabel=False):
    """Writes random labels into `out`. The images of two folders have the same names."""
    random = np.random.default_rng(seed)
    names = ["background", *NAMES] if task == "segmentation" else NAMES
    skeleton = keypoints.skeleton(POINTS, "") if task == "keypoints" else None
    schema, splits = Schema(task, names, skeleton, is_multilabel), {}
    for split, count in COUNTS.items():
        files = [
            Path("ab"[n % 2], f"{split[:2]} {'classes,@'[n // 2 :]}.png") for n in range(count)
        ]
        photos = [_photo(random, tmp_path / "photos" / file) for file in files]
        splits[split] = [_labelled(random, each, schema, n) for n, each in enumerate(photos)]
    folder = conversion.folder_for(label_format, tmp_path / "out")
    with folder.filling():
        registry.get(label_format).add_to(folder, schema, splits)
    return schema, splits


def _opened(path, schema):
    keys = [f"task.train_data.input_path={path}"]
    if schema.is_multilabel:
        keys.append("task.train_data.is_multilabel=true")
    data = DataSet(loader.load(kinds.get(schema.task).starter, params_overrides=keys).task)
    data.settle()
    return data


def _assert_same(data, schema, splits):
    for split, records in splits.items():
        subset = data.get(data.given.params(split))
        found = {os.path.realpath(record.name): record for record in subset.records}
        assert found.keys() == {record.name for record in records}
        for record in records:
            back = found[record.name]
            names = [data.class_names[number] for number in back.class_ids()]
            expected = [schema.names[number] for number in record.class_ids()]
            assert (names == expected) if record.objects else (set(names) == set(expected))
            if record.mask:
                ids = data.labels.class_ids(back, data.class_names)
                truth = np.take(schema.names, masks.read(record))
                np.testing.assert_array_equal(np.take(data.class_names, ids), truth)
            if record.objects:
                _assert_same_objects(back.objects, record.objects, subset.skeleton)


def _assert_same_objects(back, objects, skeleton):
    np.testing.assert_allclose(back.boxes, objects.boxes, atol=1e-3)
    if objects.masks is not None:
        assert [each.encoded() for each in back.masks] == [each.encoded() for each in objects.masks]
    if objects.keypoints is not None:
        order = [skeleton.names.index(name) for name in POINTS]
        np.testing.assert_allclose(back.keypoints[:, order], objects.keypoints, atol=1e-3)
        assert skeleton.names[skeleton.flips[order[0]]] == "right_eye"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("label_format", "task"), CASES)
def test_random_labels_read_back_the_same(label_format, task, seed, tmp_path):
    schema, splits = _written(tmp_path, label_format, task, seed)
    _assert_same(_opened(tmp_path / "out", schema), schema, splits)


@pytest.mark.parametrize("label_format", ["csv", "labelme"])
def test_several_labels_for_an_image_read_back_the_same(label_format, tmp_path):
    schema, splits = _written(tmp_path, label_format, "classification", is_multilabel=True)
    _assert_same(_opened(tmp_path / "out", schema), schema, splits)


@pytest.mark.parametrize("label_format", ["coco", "yolo"])
def test_supervision_reads_the_same_boxes(label_format, tmp_path):
    records, out = _written(tmp_path, label_format, "detection")[1]["train"], tmp_path / "out"
    if label_format == "coco":
        theirs = supervision.DetectionDataset.from_coco(tmp_path / "photos", out / "train.json")
    else:
        places = out / "images/train", out / "labels/train", out / "data.yaml"
        theirs = supervision.DetectionDataset.from_yolo(*map(str, places))
    found = {os.path.realpath(file): each for file, each in theirs.annotations.items()}
    assert len(found) == len(records)
    for record in records:
        np.testing.assert_allclose(found[record.name].xyxy, record.objects.boxes, atol=1e-3)
        names = [theirs.classes[number] for number in found[record.name].class_id]
        assert names == [NAMES[number] for number in record.class_ids()]


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_no_cell_is_a_formula(is_multilabel, tmp_path):
    _written(tmp_path, "csv", "classification", is_multilabel=is_multilabel)
    with (tmp_path / "out/train.csv").open(encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_a_class_that_a_table_would_lose_is_refused(tmp_path):
    schema = Schema("classification", ["yes", "No"], is_multilabel=True)
    with pytest.raises(UserError, match="a column headed 'No'"):
        registry.get("csv").write(schema, {"train": []}, tmp_path)


@pytest.mark.parametrize("seed", range(20))
def test_pycocotools_draws_a_traced_mask_as_it_was(seed):
    random = np.random.default_rng(seed)
    patch = Patch(random.random((17, 23)) < random.uniform(0.1, 0.9), *random.integers(3, size=2))
    ring = tracing.joined(tracing.polygons(patch))
    drawn = coco_mask.decode(coco_mask.frPyObjects([ring.ravel().tolist()], 19, 25))[..., 0]
    np.testing.assert_array_equal(drawn, patch.whole((25, 19)))
