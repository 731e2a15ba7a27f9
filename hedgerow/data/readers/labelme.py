"""Reads LabelMe's JSON files, one for each image."""

import base64
import functools
import io
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from hedgerow.data import classes
from hedgerow.data.readers import annotated, boxes, markup, outlines, user_files
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Outline, Parts
from hedgerow.errors import UserError
from hedgerow.inference import images

_NO_AREA = ("point", "points", "line", "linestrip")
_ROTATED = ("oriented_rectangle", "rotation")
_IGNORED = "__ignore__"


class _Shape(pydantic.BaseModel):
    label: Annotated[str, pydantic.Field(coerce_numbers_to_str=True)]
    points: list[tuple[pydantic.FiniteFloat, pydantic.FiniteFloat]]
    shape_type: str | None = None
    group_id: Any = None
    mask: str | None = None


class _File(pydantic.BaseModel):
    shapes: list[_Shape]
    image: str = pydantic.Field(alias="imagePath")
    width: int | None = pydantic.Field(None, alias="imageWidth")
    height: int | None = pydantic.Field(None, alias="imageHeight")


def find(request: Request) -> Parts:
    """Finds the JSON files in a folder, at any depth."""
    tree, path = request.tree, request.path
    candidates = tree.files_below(path, ".json")
    ours = {file for file in candidates if markup.has_key(file, "shapes", "imagePath")}
    if not ours:
        return {}
    names, entries, skipped = classes.Collector(), [], []
    finder = functools.cache(lambda folder: ImageFinder(request, folder, first=[folder]))
    for file in candidates:
        # One that is named as an image is read even if it is broken, to report that.
        if file in ours or tree.folder(file.parent).images_called(file.stem):
            content = markup.read_json(tree.use(file), _File, "LabelMe")
            image = _image(request, finder(file.parent), file, content.image)
            skipped += [str(s.shape_type) for s in content.shapes if s.shape_type in _NO_AREA]
            entries.append((WHOLE, image, _annotation(request, file, content, names)))
    annotated.warn_of_skipped(path, skipped)
    return annotated.parts(request, entries, names)


def _image(request: Request, finder: ImageFinder, file: Path, stated: str) -> Path:
    """Finds a JSON file's image: by `imagePath`, or by its own stem if the files were renamed."""
    folder, name = request.tree.folder(file.parent), stated.replace("\\", "/").rpartition("/")[2]
    alike = folder.images_called(file.stem)
    place, stem = str(file), user_files.stem(name)
    is_anothers = stem != file.stem and folder.named(f"{stem}.json")
    if folder.named(name) and not (alike and is_anothers):
        return finder.find(name, place)
    if alike:
        return finder.find(file.stem, place)
    found = finder.lookup(stated, place) or finder.lookup(file.stem, place)
    return found or finder.find(stated, place)


def _annotation(
    request: Request, file: Path, content: _File, names: classes.Collector
) -> Annotation:
    shapes = [
        (n, shape) for n, shape in enumerate(content.shapes) if shape.shape_type not in _NO_AREA
    ]
    wants_masks, found = request.wants == "masks", []
    # A crowd region needs a class, though none is learnt from it.
    stand_in = next((shape.label for _, shape in shapes if shape.label != _IGNORED), None)
    for number, shape in shapes:
        place, is_crowd = f"{file}: shapes.{number}", wants_masks and shape.label == _IGNORED
        if (label := stand_in if is_crowd else shape.label) is None:
            continue
        outline = _outline(shape, place)
        is_bare = wants_masks and shape.shape_type in ("rectangle", *_ROTATED)
        box = Box(
            outline.corners(),
            names.id_of(label, place),
            crowd=is_crowd,
            outline=None if is_bare else outline,
            is_rotated=shape.shape_type in _ROTATED,
            place=place,
        )
        found.append((box, None if is_crowd or request.task != "detection" else shape.group_id))
    size = content.width, content.height
    return Annotation(str(file), boxes.grouped(found), size, is_layered=True)


def _outline(shape: _Shape, place: str) -> Outline:
    kind, points = shape.shape_type or "polygon", shape.points
    if kind in ("polygon", *_ROTATED) or (kind == "rectangle" and len(points) == 4):
        return outlines.polygons([points], place)
    if kind not in ("rectangle", "circle", "mask") or len(points) != 2:
        raise UserError(
            f"{place} is a {kind!r} of {len(points)} points. Draw a polygon, a rectangle, a circle "
            "or a mask."
        )
    (x, y), (u, v) = points
    if kind == "rectangle":
        return outlines.rectangle((x, y, u, v))
    if kind == "circle":
        radius = math.hypot(u - x, v - y)
        return outlines.ellipse((x - radius, y - radius, x + radius, y + radius))
    try:
        with images.open_encoded(io.BytesIO(base64.b64decode(shape.mask or ""))) as patch:
            return outlines.from_patch(np.asarray(patch.convert("L")) > 0, (int(x), int(y)))
    except images.UNREADABLE:
        raise UserError(f"{place}: `mask` is not an image in base64. Draw it again.") from None
