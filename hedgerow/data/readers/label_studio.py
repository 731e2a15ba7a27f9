"""Reads Label Studio's JSON, JSON-MIN and CSV: its shapes, its keypoints and its choices."""

import cmath
import functools
import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, Json, RootModel, ValidationError

from hedgerow.data import classes, keypoints
from hedgerow.data.readers import annotated, markup, outlines, samples, split_names, table
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.instances import box_of
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Parts, UnlabelledError
from hedgerow.errors import UserError, some
from hedgerow.inference import images
from hedgerow.inference.images import Size
from hedgerow.io import text

logger = logging.getLogger(__name__)

_KEYS = "from_name|lead_time|annotation_id|file_upload|(rectangle|polygon|keypoint)labels"
_OF_JSON = re.compile(rf'(?s)[^{{[]*\[.*"({_KEYS})"\s*:')
_OF_A_TABLE = re.compile(r'(?is)(?=.*\bannotation.?id\b).*\blead.?time\b|.*labels"":')
_NO_CHOICE = re.compile("(annotation)?id|annotator|(cre|upd)atedat|leadtime|agreement|split|image")
_NOT_READ = {"rle", "imageDataURL", "vertices", "sequence"}
_PLACE_KEYS = {
    "rectanglelabels": ("x", "y", "width", "height"),
    "ellipselabels": ("x", "y", "radiusX", "radiusY"),
    "keypointlabels": ("x", "y"),
}


class _Region(BaseModel):
    """In percent of the image's sides. x and y are a rectangle's corner, or an ellipse's centre."""

    x: FiniteFloat = 0
    y: FiniteFloat = 0
    width: FiniteFloat = 0
    height: FiniteFloat | None = None
    radius_x: FiniteFloat = Field(0, alias="radiusX")
    radius_y: FiniteFloat | None = Field(None, alias="radiusY")
    rotation: FiniteFloat | None = 0
    points: tuple[tuple[FiniteFloat, FiniteFloat], ...] | None = None
    id: Any = Field(None, exclude=True)
    parent: Any = Field(None, alias="parentID", exclude=True)
    names: list[str] = Field([], exclude=True)

    @property
    def is_point(self) -> bool:
        return self.height is None and self.radius_y is None and self.points is None


class _Annotation(BaseModel):
    result: list[dict[str, Any]]
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _Row(BaseModel, extra="allow"):
    """A task. In JSON-MIN it has neither key, but one for each field and for each control."""

    data: dict[str, Any] | None = None
    annotations: list[_Annotation] = []


class _Task(NamedTuple):
    place: str
    data: dict[str, Any]
    results: list[dict[str, Any]] | None
    """Each result's value, joined with its other keys. None if the task is not annotated."""
    rank: tuple[bool, str] = (False, "")
    """Of several annotations of an image, the ground truth counts, or else the latest."""


_Tasks = dict[tuple[str, Path], _Task]
"""By split and image."""


def find(request: Request, suffixes: tuple[str, ...] = (".json",)) -> Parts:
    """Finds an export, or one for each split. One with no labels for the task gives nothing."""
    files = split_names.annotation_files(request.tree.unused(), request.path, suffixes, _is_ours)
    by_file = split_names.read_labelled(files, lambda file, split: _located(request, file, split))
    tasks = {key: task for each in by_file.values() for key, task in each.items()}
    if found := (_choices if request.task == "classification" else _objects)(request, tasks):
        request.tree.used.update(by_file)
    # Other readers would fail on the JSON, or take a table's cells of it for classes.
    elif files and (request.task != "classification" or suffixes == table.SUFFIXES):
        lack = "choices" if request.task == "classification" else "regions"
        raise UnlabelledError(f"{some(by_file)} has no {lack}", "Choose another task.")
    return found


find_table = functools.partial(find, suffixes=table.SUFFIXES)


def _is_ours(file: Path) -> bool:
    pattern = _OF_JSON if file.suffix.lower() == ".json" else _OF_A_TABLE
    return bool(pattern.match(text.opening(file)))


def _located(request: Request, file: Path, of_file: str) -> _Tasks:
    every = list(_of_json(file) if file.suffix.lower() == ".json" else _of_table(file))
    if not (done := [task for task in every if task.results is not None]):
        raise UnlabelledError(f"{file} has no annotated task", "Submit some, and export again.")
    finder = ImageFinder(request, file, of_file, [file.parent])
    field = table.normalized(getattr(request.params, "file_column", "")) or "image"
    found: _Tasks = {}
    for task in done:
        named = list(filter(_is_image, task.data.values()))
        if not (address := named[0] if len(named) == 1 else task.data.get(field)):
            raise UserError(f"{task.place} has no image, or several. Call its field `image`.")
        split = samples.split_of(str(task.data.get("split", of_file)), task.place)
        key = split, finder.find(_path(address), task.place)
        found[key] = max(task, found.get(key, task), key=lambda each: each.rank)
    if len(found) < len(every):
        message = "%s: leaving out %d task(s) with no annotation, and %d older annotation(s)."
        logger.warning(message, file, len(every) - len(done), len(done) - len(found))
    return found


def _of_json(file: Path) -> Iterator[_Task]:
    rows = markup.read_json(file, RootModel[list[_Row]], "Label Studio").root
    for number, row in enumerate(rows):
        others = row.model_extra or {}
        place = f"{file}: task {others.get('id', number)}"
        if row.data is None:
            yield _of_flat(place, others)
            continue
        if all(each.was_cancelled for each in row.annotations):
            yield _Task(place, row.data, None)
        for each in (each for each in row.annotations if not each.was_cancelled):
            results = [r | r["value"] for r in each.result if isinstance(r.get("value"), dict)]
            yield _Task(place, row.data, results, (bool(each.ground_truth), each.updated_at or ""))


def _of_table(file: Path) -> Iterator[_Task]:
    content = table.read(file)
    for line, cells in content.rows:
        try:
            values = [RootModel[Json](c).root if re.match(r'\[?\{"', c) else c for c in cells]
        except ValidationError:
            raise UserError(f"{file}:{line}: a cell's JSON is broken. Export it again.") from None
        yield _of_flat(f"{file}:{line}", dict(zip(content.header, values, strict=False)))


def _of_flat(place: str, given: dict[str, Any]) -> _Task:
    """Converts a row of JSON-MIN or CSV, where a single choice is bare text, as the data is."""
    row, results = {table.normalized(key): value for key, value in given.items()}, []
    for name, cell in given.items():
        for value in cell if isinstance(cell, list) else [cell]:
            if isinstance(value, dict):
                results.append(value | {"from_name": name})
            elif value and not (_NO_CHOICE.fullmatch(table.normalized(name)) or _is_image(value)):
                results.append({"choices": [value], "from_name": name})
    is_done = row.get("annotationid", "unstated") not in (None, "")
    return _Task(place, row, results if is_done else None, (False, str(row.get("updatedat"))))


def _path(address: object) -> str:
    """Removes a URL's query. Local storage is served as `/data/local-files/?d=PATH`."""
    return re.sub(r"^.*\?d=|\?.*", "", str(address))


def _is_image(address: object) -> bool:
    return _path(address).lower().endswith(images.SUFFIXES)


def _is_region(result: dict[str, Any]) -> bool:
    return not result.keys().isdisjoint({"x", "y", "points", *_NOT_READ})


def _choices(request: Request, tasks: _Tasks) -> Parts:
    """Reads one control's choices for whole images."""
    every = [result for task in tasks.values() for result in task.results or ()]
    names = {str(r.get("from_name")) for r in every if "choices" in r and not _is_region(r)}
    if not names:
        return {}
    is_clear = len(names) == 1 and not any(map(_is_region, every))
    usual = names if is_clear else names & {"choice", *table.LABEL_HEADINGS}
    stated = request.params.label_column
    if len(fitting := names & {stated} if stated else usual) != 1:
        raise UserError(f"{request.path}: name one of {some(sorted(names))} in label_column.")
    made = []
    for (split, image), task in tasks.items():
        own = (r for r in task.results or () if r.get("from_name") in fitting and not _is_region(r))
        labels = [name for result in own for name in _listed(result, "choices")]
        made.append(samples.Sample(image, labels=labels, split=split, place=task.place))
    return samples.parts(request, {request.path: made})


def _listed(result: dict[str, Any], ending: str) -> list[str]:
    lists = (value for key, value in result.items() if key.endswith(ending))
    return [str(name) for each in lists if isinstance(each, list) for name in each]


def _objects(request: Request, tasks: _Tasks) -> Parts:
    regions = {key: _regions(task) for key, task in tasks.items()}
    if not (every := [region for each in regions.values() for region in each]):
        return {}
    point_names = sorted({name for each in every if each.is_point for name in each.names})
    skeleton = keypoints.skeleton(point_names, request.path) if point_names else None
    # Beside named objects, one with no name is a slip, which the empty name reports.
    unnamed = "" if any(each.names for each in every if not each.is_point) else classes.UNNAMED
    names, entries = classes.Collector(), []
    for (split, image), task in tasks.items():
        own, place, size = regions[split, image], task.place, _size(task, image)
        shapes = [(r, name) for r in own if not r.is_point for name in r.names or [unnamed]]
        found = [_box(r, size, names.id_of(name, place), place) for r, name in shapes]
        if points := [each for each in own if each.is_point]:
            found = [box._replace(has_more=True) for box in found]
        if points and (request.wants == "keypoints" or not found):
            placed = _placed(points, [r.id for r, _ in shapes], found, point_names, size, place)
            found = found or [Box(box_of(None, placed[0]) or (), names.id_of(unnamed, place))]
            found = [box._replace(keypoints=p) for box, p in zip(found, placed, strict=True)]
        entries.append((split, image, Annotation(place, found, size, is_layered=True)))
    return annotated.parts(request, entries, names, skeleton)


def _regions(task: _Task) -> list[_Region]:
    """Joins the results that have one shape, since each control of a region gives its own."""
    by_shape: dict[str, _Region] = {}
    # A region's choices are its class only if it has no label.
    for result in sorted(filter(_is_region, task.results or ()), key=lambda r: "choices" in r):
        if result.keys() & _NOT_READ:
            raise UserError(
                f"{task.place} has a brush mask, a vector or a video's track, which are not read. "
                "For brush masks, choose the export `Brush labels to COCO`."
            )
        needed = (key for kind in _PLACE_KEYS.keys() & result for key in _PLACE_KEYS[kind])
        if lacking := [key for key in needed if result.get(key) is None]:
            raise UserError(f"{task.place}: a region has no {some(lacking)}. Export it again.")
        try:
            region = _Region.model_validate(result)
        except ValidationError:
            raise UserError(f"{task.place}: a region's place is not in numbers. Mend it.") from None
        region = by_shape.setdefault(region.model_dump_json(), region)
        labels = list(dict.fromkeys(region.names + _listed(result, "labels")))
        region.names = labels or _listed(result, "choices")
    return list(by_shape.values())


def _size(task: _Task, image: Path) -> Size:
    """Returns the size that the regions were drawn at. Imported ones may not state it."""
    for result in task.results or ():
        width, height = result.get("original_width"), result.get("original_height")
        if isinstance(width, int) and isinstance(height, int) and min(width, height) > 1:
            return width, height
    try:
        return images.probe(images.File(str(image)))[0]
    except images.UNREADABLE:
        return 100, 100  # The image is reported later, and left out.


def _box(shape: _Region, size: Size, class_id: int, place: str) -> Box:
    scale, degrees = np.divide(size, 100), shape.rotation or 0
    x, y = scale * (shape.x, shape.y)
    if shape.points is not None:
        outline = outlines.polygons([np.reshape(shape.points, (-1, 2)) * scale], place)
    elif shape.radius_y is not None:
        width, height = 2 * scale * (shape.radius_x, shape.radius_y)
        outline = outlines.ellipse(outlines.centred(x, y, width, height), degrees)
    else:
        width, height = scale * (shape.width, shape.height)
        # A rectangle turns about its corner.
        centre = complex(x, y) + complex(width, height) * cmath.rect(0.5, math.radians(degrees))
        corners = outlines.centred(centre.real, centre.imag, width, height)
        return Box(corners, class_id).rotated(degrees)
    return Box(outline.corners(), class_id, outline=outline)


def _placed(
    points: list[_Region], ids: list[Any], boxes: list[Box], names: list[str], size: Size, at: str
) -> np.ndarray:
    """Gives each point to its parent, the only object, or else the only box that it lies in."""
    found = np.zeros((max(len(boxes), 1), len(names), 3))
    corners = np.reshape([box.corners for box in boxes], (-1, 2, 2))
    for point in points:
        xy = np.divide(size, 100) * (point.x, point.y)
        parents = [row for row, own in enumerate(ids) if own and own == point.parent]
        around = np.flatnonzero(((corners[:, 0] <= xy) & (xy <= corners[:, 1])).all(axis=1))
        rows = parents or ([0] if len(found) == 1 else around.tolist())
        columns = [names.index(name) for name in point.names]
        if len(rows) != 1 or not columns or found[rows[0], columns].any():
            raise UserError(
                f"{at}: it is not clear whose keypoint {some(point.names)!r} is. Label it, "
                "and drag it under its object's rectangle in the list of regions."
            )
        found[rows[0], columns] = *xy, 2
    return found
