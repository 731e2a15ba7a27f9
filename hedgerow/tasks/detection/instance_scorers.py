"""COCO's AP of masks and of keypoints, with that of the boxes beside it."""

import abc
import json
from typing import Any

import hotcoco
import numpy as np

from hedgerow.configs.detection import COCO_LIMIT
from hedgerow.data.records import Objects
from hedgerow.inference import images
from hedgerow.inference.codecs import InstanceCodec, KeypointCodec, Prediction
from hedgerow.inference.thresholds import Thresholds
from hedgerow.tasks.detection.scorer import Annotation, DetectionScorer

_KEYPOINT_LIMIT = 20


class _InstanceScorer(abc.ABC):
    """Scores masks or keypoints, and the boxes too, which give thresholds and confusion matrix.

    Its table holds the bytes of a JSON line for each image, since masks differ in length.
    """

    def __init__(self, boxes: DetectionScorer) -> None:
        self._boxes, self._lines = boxes, bytearray()

    def fix_thresholds(self, thresholds: Thresholds) -> None:
        self._boxes.fix_thresholds(thresholds)

    def add(self, index: int, prediction: Prediction) -> None:
        found = self._found(prediction, self._boxes.records[index].size)
        line = [self._boxes.rows_of(index, prediction).tolist(), found]
        self._lines += json.dumps(line).encode() + b"\n"

    def rows(self) -> np.ndarray:
        return np.array(self._lines, np.uint8)

    def result(self, rows: np.ndarray) -> dict[str, Any]:
        lines = sorted(map(json.loads, rows.tobytes().splitlines()), key=lambda line: line[0][0][0])
        table = np.array([row for own, _ in lines for row in own]).reshape(-1, 7)
        extras = (each for _, found in lines for each in found)
        results = [
            {"image_id": int(image), "category_id": int(number), "score": score, **own}
            for (image, *_, score, number), own in zip(table[table[:, 6] > 0], extras, strict=True)
        ]
        truth = hotcoco.COCO(self._boxes.ground_truth(table, self._labelled))
        of_boxes = self._boxes.box_figures(truth, table)
        beside = {"box_AP": of_boxes["AP"], "box_AP50": of_boxes["AP50"]}
        beside |= self._boxes.thresholds(table)
        return self._figures(truth, truth.load_res(results)) | beside

    @abc.abstractmethod
    def _found(self, prediction: Prediction, size: images.Size) -> list[Annotation]:
        """Returns each detection's mask or keypoints, as COCO's results hold them."""

    @abc.abstractmethod
    def _labelled(self, objects: Objects, row: int) -> Annotation:
        """Returns a labelled object's mask or keypoints, as COCO's annotations hold them."""

    @abc.abstractmethod
    def _figures(self, truth: hotcoco.COCO, results: hotcoco.COCO) -> dict[str, Any]: ...


class MaskScorer(_InstanceScorer):
    def __init__(self, boxes: DetectionScorer, codec: InstanceCodec) -> None:
        super().__init__(boxes)
        self._codec = codec

    def _found(self, prediction: Prediction, size: images.Size) -> list[Annotation]:
        return [{"segmentation": m.encoded(size)} for m in self._codec.masks(prediction, size)]

    def _labelled(self, objects: Objects, row: int) -> Annotation:
        assert objects.masks is not None
        return {"segmentation": objects.masks[row].encoded()}

    def _figures(self, truth: hotcoco.COCO, results: hotcoco.COCO) -> dict[str, Any]:
        return self._boxes.figures(hotcoco.COCOeval(truth, results, "segm"), COCO_LIMIT)


class KeypointScorer(_InstanceScorer):
    def __init__(self, boxes: DetectionScorer, codec: KeypointCodec, sigmas: np.ndarray) -> None:
        super().__init__(boxes)
        self._codec, self._sigmas = codec, sigmas

    def _found(self, prediction: Prediction, size: images.Size) -> list[Annotation]:
        return [{"keypoints": p.ravel().tolist()} for p in self._codec.keypoints(prediction, size)]

    def _labelled(self, objects: Objects, row: int) -> Annotation:
        assert objects.keypoints is not None
        points = objects.keypoints[row]
        return {"keypoints": points.ravel().tolist(), "num_keypoints": int(sum(points[:, 2] > 0))}

    def _figures(self, truth: hotcoco.COCO, results: hotcoco.COCO) -> dict[str, Any]:
        evaluation = hotcoco.COCOeval(truth, results, "keypoints")
        params = evaluation.params
        params.kpt_oks_sigmas = self._sigmas.tolist()
        # COCO has no figures for small objects' points, and other data needs them.
        of_boxes = hotcoco.Params("bbox")
        params.area_rng, params.area_rng_lbl = of_boxes.area_rng, of_boxes.area_rng_lbl
        evaluation.params = params
        return self._boxes.figures(evaluation, _KEYPOINT_LIMIT)
