"""Runs the checks that suit the data and the model."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterable, Iterator

import numpy as np

from hedgerow.auditing import labels, masks, objects, outliers, pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.auditing.reading import Data
from hedgerow.data import copies, groups, neighbours
from hedgerow.features.extraction import Features
from hedgerow.inference.model import Model
from hedgerow.predicting.predict import OnProgress

logger = logging.getLogger(__name__)

Found = dict[str, list[Finding]]
"""The findings of each kind that was looked for."""

_MOST_PATCHES = 200
_LEAST_PIXELS = 6e6
"""Of all images together. Tiny ones are judged better if enlarged, which a small set can afford."""


def run(data: Data, model: Model | None, on_progress: OnProgress) -> Found:
    """Returns the findings of each check, the most suspect first."""
    pairs = copies.pairs(data.thumbnails)
    # The first of each set of copies stands for them all.
    sets = groups.components(len(data.items), (pair[:2] for pair in pairs))
    originals = np.unique(sets, return_index=True)[1][sets]
    counted = _with_progress(data.items, on_progress)
    if data.kind.readers == "classification":
        found = _of_labels(data, _features_of(data, counted), originals, model)
    elif model is None:
        logger.info("Give --model to have the labels checked too.")
        found = {}
    elif data.kind.readers == "segmentation":
        found = _of_masks(data, counted, model)
    else:
        found = _of_objects(counted, model)
    found["duplicate"] = [_duplicate(data.items, pair) for pair in pairs]
    if data.kind.readers != "segmentation":
        found["lone_class"] = list(outliers.lone_classes(data.items, originals, data.names))
    found["unreadable"] = [
        Finding("unreadable", file, 1, {"reason": why}) for file, why in data.unreadable.items()
    ]
    return {kind: sorted(each, key=lambda f: -f.score) for kind, each in found.items()}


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
) -> Found:
    given = data.items, vectors, originals, data.names
    has_several = data.items[0].record.label is None
    suspects = list(labels.of_several_each(*given) if has_several else labels.of_one_each(*given))
    if model:
        # Beside the finding and not in its score, since the model may have learned the wrong label.
        items = {item.file: item for item in data.items}
        said = (", ".join(items[each.file].seen_by(model).labels) for each in suspects)
        suspects = [
            dataclasses.replace(each, details={**each.details, "model": text})
            for each, text in zip(suspects, said, strict=True)
        ]
    return {"label": suspects, "outlier": list(outliers.findings(*given))}


def _of_masks(data: Data, items: Iterable[Item], model: Model) -> Found:
    def masks_of(item: Item) -> tuple[np.ndarray, np.ndarray]:
        assert data.read_mask is not None
        return data.read_mask(item.record), item.seen_by(model).mask

    return {"mask": list(masks.findings(items, masks_of, data.names))}


def _of_objects(items: Iterable[Item], model: Model) -> Found:
    found: Found = {"misnamed_box": [], "missing_box": [], "stray_box": []}
    if model.task == "instance_segmentation":
        found["mask"] = []
    for item in items:
        seen = item.seen_by(model)
        for finding in (*objects.box_findings(item, seen), *objects.mask_findings(item, seen)):
            found[finding.kind].append(finding)
    return found


def _with_progress(items: list[Item], on_progress: OnProgress) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        on_progress(done, len(items))
