"""Runs the checks that suit the data and the model."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterable, Iterator

import numpy as np

from hedgerow.auditing import labels, masks, objects, outliers, pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.auditing.judge import Judge
from hedgerow.auditing.reading import Data
from hedgerow.data import copies, groups, neighbours
from hedgerow.features.extraction import Features
from hedgerow.inference.model import Model
from hedgerow.predicting.predict import OnProgress

logger = logging.getLogger(__name__)

Found = dict[str, list[Finding]]
"""The findings of each kind that was looked for. A check that was declined has no entry."""

_MOST_PATCHES = 200
_LEAST_PIXELS = 6e6
"""Of all images together. Tiny ones are judged better if enlarged, which a small set can afford."""


def run(
    data: Data, model: Model | None, held_out: np.ndarray, on_progress: OnProgress
) -> tuple[Judge | None, Found]:
    """Returns the labels' judge if there is one, and each check's findings, the likeliest first.

    `held_out` says whether the model is known not to have been trained on each image.
    """
    pairs = copies.pairs(data.thumbnails)
    # The first of each set of copies stands for them all.
    sets = groups.components(len(data.items), (pair[:2] for pair in pairs))
    originals = np.unique(sets, return_index=True)[1][sets]
    counted = _with_progress(data.items, on_progress)
    judge: Judge | None = None
    found: Found = {}
    if data.kind.readers == "classification":
        vectors = _features_of(data, counted)
        judge, doubts = _of_labels(data, vectors, originals, model)
        found = _by_kind(judge, doubts, ["label"])
        found["outlier"] = list(outliers.findings(data.items, vectors, originals, data.names))
    elif model is None:
        logger.info("Give --model to have the labels checked too.")
    elif data.kind.readers == "segmentation":
        judge, doubts = _of_masks(data, counted, model, held_out)
        found = _by_kind(judge, doubts, ["mask"])
    else:
        results = ((item, item.seen_by(model)) for item in counted)
        judge, doubts = objects.findings(results, data.names, held_out)
        kinds = ["misnamed_box", "missing_box", "stray_box"]
        if model.task == "instance_segmentation":
            kinds.append("mask")
        found = _by_kind(judge, doubts, kinds)
    found["duplicate"] = [_duplicate(data.items, pair) for pair in pairs]
    if data.kind.readers != "segmentation":
        found["lone_class"] = list(outliers.lone_classes(data.items, originals, data.names))
    found["unreadable"] = [
        Finding("unreadable", file, 1, {"reason": why}) for file, why in data.unreadable.items()
    ]
    return judge, {kind: sorted(each, key=lambda f: -f.score) for kind, each in found.items()}


def _by_kind(judge: Judge, doubts: list[Finding], kinds: list[str]) -> Found:
    if judge.declines_all:
        return {}
    return {kind: [each for each in doubts if each.kind == kind] for kind in kinds}


def _duplicate(items: list[Item], pair: copies.Pair) -> Finding:
    first, second = items[pair.first], items[pair.second]
    details = {"other": second.file, "splits": [first.split, second.split]}
    draw = functools.partial(pictures.whole, first, second)
    return Finding("duplicate", first.file, pair.score, details, draw)


def _features_of(data: Data, items: Iterable[Item]) -> np.ndarray:
    features = Features()
    typical = np.median([item.record.size for item in data.items], axis=0)
    zoom = max(1, math.sqrt(_LEAST_PIXELS / len(data.items) / typical.prod()))
    width, height = (zoom * typical).round().astype(int).tolist()
    size = features.input_size((width, height), _MOST_PATCHES)
    rows = features.of_images((item.load(max(size)) for item in items), size)
    return neighbours.unit(np.stack([*rows]))


def _of_labels(
    data: Data, vectors: np.ndarray, originals: np.ndarray, model: Model | None
) -> tuple[Judge, list[Finding]]:
    check = labels.of_several_each if data.items[0].record.label is None else labels.of_one_each
    judge, suspects = check(data.items, vectors, originals, data.names)
    if model:
        # Beside the finding and not in its score, since the model may have learned the wrong label.
        items = {item.file: item for item in data.items}
        said = (", ".join(items[each.file].seen_by(model).labels) for each in suspects)
        suspects = [
            dataclasses.replace(each, details={**each.details, "model": text})
            for each, text in zip(suspects, said, strict=True)
        ]
    return judge, suspects


def _of_masks(
    data: Data, items: Iterable[Item], model: Model, held_out: np.ndarray
) -> tuple[Judge, list[Finding]]:
    def masks_of(item: Item) -> tuple[np.ndarray, np.ndarray]:
        assert data.read_mask is not None
        return data.read_mask(item.record), item.seen_by(model).mask

    return masks.findings(items, masks_of, data.names, held_out)


def _with_progress(items: list[Item], on_progress: OnProgress) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        on_progress(done, len(items))
