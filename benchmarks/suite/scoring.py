"""Scores a model's predictions on the original photos, by pycocotools and scikit-learn."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

from hedgerow.inference.model import Model

from .truth import Coco

# For points that are not COCO's, and whose data states no tolerance.
_SIGMA = 0.1


def accuracy(model: Model, labels: dict[Path, str]) -> float:
    return metrics.accuracy_score([*labels.values()], [model.predict(p).label for p in labels])


def mean_iou(model: Model, masks: dict[Path, Path], classes: int) -> float:
    """Pixels of any id beyond `classes` are left out."""
    counts = np.zeros((classes, classes), int)
    for image, path in masks.items():
        with Image.open(path) as truth:
            pair = np.ravel(truth), model.predict(image).mask.ravel()
        counts += metrics.confusion_matrix(*pair, labels=range(classes))
    return np.mean(counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal()))


def average_precision(model: Model, labels: Coco, kind: str = "bbox", most: int = 100) -> float:
    """COCO's AP of that `kind`, over at most `most` detections of a class in an image."""
    ids = {category["name"]: category["id"] for category in labels["categories"]}
    found = [
        {"image_id": image["id"], "category_id": ids[each["label"]], "score": each["score"]}
        | _geometry(each, kind)
        for image in labels["images"]
        for each in model.predict(image["file_name"], min_score=0.001).as_dict()["detections"]
        if each["label"] in ids
    ]
    if not found:
        return 0.0
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | labels
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(found), kind)
        scorer.params.maxDets, scorer.params.areaRng = [most], scorer.params.areaRng[:1]
        if kind == "keypoints":
            scorer.params.kpt_oks_sigmas = np.full(len(found[0]["keypoints"]) // 3, _SIGMA)
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"]
    return precision[precision >= 0].mean()


def _geometry(detection: dict[str, Any], kind: str) -> dict[str, Any]:
    if kind == "segm":
        return {"segmentation": detection["mask"]}
    if kind == "keypoints":
        return {"keypoints": np.ravel([*detection["keypoints"].values()]).tolist()}
    left, top, right, bottom = detection["box"]
    return {"bbox": [left, top, right - left, bottom - top]}
