"""Writes predictions as COCO JSON: a data set for a labelling tool, and results for a scorer."""

import contextlib
import json
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from hedgerow.inference import patches
from hedgerow.inference.codecs import Codec, KeypointCodec
from hedgerow.inference.results import Detections, Result, Segmentation
from hedgerow.io import outputs
from hedgerow.predicting.coco_ids import CocoIds
from hedgerow.predicting.prediction_folder import COCO_FILES, PredictionFolder

LABELS, RESULTS = COCO_FILES
_VISIBLE = 0.5

Entry = dict[str, Any]


class CocoWriter:
    """Streams the objects to disk, since a detector gives a hundred for each image."""

    def __init__(self, ids: CocoIds, labels: IO[str], results: IO[str]) -> None:
        self._ids, self._labels, self._results = ids, _Array(labels), _Array(results)
        self._images: list[Entry] = []

    def add(self, name: Path, result: Result) -> None:
        image = self._ids.images[name]
        size = {"width": result.image.width, "height": result.image.height}
        self._images.append({"id": image, "file_name": name.as_posix(), **size})
        if isinstance(result, Detections):
            every, sure = (each.as_dict()["detections"] for each in (result, result.confident()))
        else:
            assert isinstance(result, Segmentation)
            every = sure = list(_regions(result, self._ids.categories))
        for found in sure:
            own = {"id": self._labels.count + 1, "iscrowd": 0, "area": _area(found)}
            self._labels.add(own | self._entry(image, found))
        if name in self._ids.listed:
            for found in every:
                self._results.add(self._entry(image, found))

    def finish(self, codec: Codec) -> None:
        points = _points_of(codec)
        categories = [{"id": n, "name": name, **points} for name, n in self._ids.categories.items()]
        rest = json.dumps({"categories": categories, "images": self._images})
        self._labels.close(f', "licenses": [], {rest[1:-1]}')
        self._results.close("\n")

    def _entry(self, image: int | str, found: Entry) -> Entry:
        x0, y0, x1, y1 = found["box"]
        entry = {
            "image_id": image,
            "category_id": self._ids.categories[found["label"]],
            "bbox": [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)],
            "score": found["score"],
        }
        if "mask" in found:
            entry["segmentation"] = found["mask"]
        if points := list(found.get("keypoints", {}).values()):
            # COCO's 1 is a point that is placed but hidden.
            marked = ((x, y, 2 if score >= _VISIBLE else 1) for x, y, score in points)
            entry["keypoints"] = [value for point in marked for value in point]
            entry["num_keypoints"] = len(points)
        return entry


@contextlib.contextmanager
def writing(folder: PredictionFolder, ids: CocoIds, codec: Codec) -> Iterator[CocoWriter]:
    """Yields a writer whose files appear only once whole, since a part would score badly."""
    with folder.draft(LABELS).open("w") as labels, folder.draft(RESULTS).open("w") as results:
        labels.write('{"annotations": ')
        writer = CocoWriter(ids, labels, results)
        yield writer
        writer.finish(codec)
    with folder.draft(LABELS).open("r+b") as file:
        file.write(outputs.prediction_stamp(file.read()))
    for name in files_for(ids):
        folder.keep(name)


def files_for(ids: CocoIds) -> tuple[str, ...]:
    """Names the files to keep. Results need the annotations' image ids to be scored by."""
    return (LABELS, RESULTS) if ids.listed else (LABELS,)


class _Array:
    """Writes a JSON array an entry at a time."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self.count = file, 0
        file.write("[")

    def add(self, entry: Entry) -> None:
        self._file.write(f"{',' if self.count else ''}\n{json.dumps(entry)}")
        self.count += 1

    def close(self, ending: str) -> None:
        self._file.write(f"\n]{ending}")


def _regions(result: Segmentation, wanted: Container[str]) -> Iterator[Entry]:
    """Yields all the pixels of each wanted class as one detection."""
    for number in np.unique(result.mask).tolist():
        if (label := result.names[number]) not in wanted:
            continue
        inside = result.mask == number
        x, y = (np.flatnonzero(inside.any(axis)).tolist() for axis in (0, 1))
        mask = patches.Patch(inside, 0, 0).encoded(result.image.size)
        yield {"label": label, "score": 1, "box": [x[0], y[0], x[-1] + 1, y[-1] + 1], "mask": mask}


def _area(found: Entry) -> float:
    if "mask" in found:
        return int(patches.runs_of(found["mask"]["counts"])[1::2].sum())
    x0, y0, x1, y1 = found["box"]
    return round((x1 - x0) * (y1 - y0), 2)


def _points_of(codec: Codec) -> Entry:
    if not isinstance(codec, KeypointCodec):
        return {}
    links = [[first + 1, second + 1] for first, second in codec.skeleton]
    return {"keypoints": list(codec.keypoint_names), "skeleton": links}
