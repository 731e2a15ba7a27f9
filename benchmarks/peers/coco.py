"""Times COCO evaluation, from predictions in memory to the twelve figures."""

import contextlib
import io
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from official.vision.evaluation import coco_evaluator

from hedgerow.data.records import Objects, Record
from hedgerow.tasks.detection.scorer import DetectionScorer

# A fifth of COCO's validation images, with its classes and its usual counts.
IMAGES, CLASSES, OBJECTS, DETECTIONS, SIDE = 1000, 80, 7, 100, 640


def seconds() -> dict[str, float]:
    random = np.random.default_rng(0)
    starts = random.uniform(0, SIDE / 2, (IMAGES, OBJECTS, 2))
    boxes = np.dstack([starts, starts + random.uniform(10, SIDE / 2, starts.shape)]).astype("f")
    classes = random.integers(CLASSES, size=(IMAGES, OBJECTS))
    near = np.arange(DETECTIONS) % OBJECTS
    found = (boxes[:, near] + random.normal(0, 2, (IMAGES, DETECTIONS, 4))).astype("f")
    guessed = random.integers(CLASSES, size=(IMAGES, DETECTIONS))
    guessed[:, :OBJECTS] = classes
    scores = random.random((IMAGES, DETECTIONS), "f")
    areas = np.prod(boxes[..., 2:] - boxes[..., :2], -1)
    none = np.zeros((IMAGES, OBJECTS), bool)

    def ours() -> float:
        objects = map(Objects, boxes, classes, none, none, areas)
        records = [Record("", None, (SIDE, SIDE), objects=each) for each in objects]
        names = list(map(str, range(CLASSES)))
        scorer = DetectionScorer(records, names, lambda prediction, _: prediction)
        for index, prediction in enumerate(zip(found, scores, guessed, strict=True)):
            scorer.add(index, prediction)
        return scorer.result(scorer.rows())["AP"]

    def gardens() -> float:
        def each(value: int) -> np.ndarray:
            return np.full(IMAGES, value)

        evaluator = coco_evaluator.COCOEvaluator(None, False, need_rescale_bboxes=False)
        ids, rows_first = {"source_id": np.arange(IMAGES) + 1}, [1, 0, 3, 2]
        truth = {"height": each(SIDE), "width": each(SIDE), "num_detections": each(OBJECTS)}
        truth |= {"boxes": boxes[..., rows_first], "classes": classes + 1, "areas": areas}
        made = {"detection_boxes": found[..., rows_first], "detection_classes": guessed + 1}
        made |= {"detection_scores": scores, "num_detections": each(DETECTIONS)}
        both = ids | truth | {"is_crowds": none}, ids | made
        evaluator.update_state(*tf.nest.map_structure(tf.constant, both))
        with contextlib.redirect_stdout(io.StringIO()):
            return evaluator.result()["AP"]

    (our_seconds, our_ap), (their_seconds, their_ap) = _timed(ours), _timed(gardens)
    np.testing.assert_allclose(our_ap, their_ap, atol=1e-4)
    return {"hedgerow": our_seconds, "Garden": their_seconds}


def _timed(score: Callable[[], float]) -> tuple[float, float]:
    started = time.perf_counter()
    ap = score()
    return time.perf_counter() - started, ap
