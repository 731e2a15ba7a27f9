"""Reads LabelMe's JSON files, one for each image."""

import base64
import functools
import io
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from hedgerow.data import poses
from hedgerow.data.readers import drawn, markup, outlines, user_files
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Outline, Parts
from hedgerow.errors import UserError
from hedgerow.inference import images

_ROTATED = ("oriented_rectangle", "rotation")
_KINDS: dict[str | None, drawn.Kind] = {
    **dict.fromkeys(("rectangle", *_ROTATED), "box"),
    **dict.fromkeys(("line", "linestrip"), "line"),
    **dict.fromkeys(("point", "points"), "points"),
}


class _Shape(pydantic.BaseModel):
    label: Annotated[str, pydantic.Field(coerce_numbers_to_str=True)]
    points: list[tuple[pydantic.FiniteFloat, pydantic.FiniteFloat]]
    shape_type: str | None = None
    group_id: Any = None
    mask: str | None = None
    flags: Any = None


class _File(pydantic.BaseModel):
    shapes: list[_Shape]
    flags: Any = None
    image: str = pydantic.Field(alias="imagePath")
    width: int | None = pydantic.Field(None, alias="imageWidth")
    height: int | None = pydantic.Field(None, alias="imageHeight")


def find(request: Request) -> Parts:
    """Finds the JSON files in a folder, at any depth."""
    tree = request.tree
    candidates = tree.files_below(request.path, ".json")
    ours = {file for file in candidates if markup.has_key(file, "shapes", "imagePath")}
    if not ours:
        return {}
    contents = {
        file: markup.read_json(file, _File, "LabelMe")
        for file in candidates
        # One that is named as an image is read even if it is broken, to report that.
        if file in ours or tree.folder(file.parent).images_called(file.stem)
    }
    has_flags = any(_ticked(content.flags) for content in contents.values())
    if not drawn.are_for(request, has_flags, any(each.shapes for each in contents.values())):
        return {}
    finder = functools.cache(lambda folder: ImageFinder(request, folder, first=[folder]))
    drawings = []
    for file, content in contents.items():
        shapes, skipped = [], []
        for number, shape in enumerate(content.shapes):
            if drawn.serves(kind := _KINDS.get(shape.shape_type, "outline"), request):
                shapes.append(_shape(shape, kind, f"{file}: shapes.{number}"))
            else:
                skipped.append(shape.shape_type or "polygon")
        image = _image(request, finder(file.parent), tree.use(file), content.image)
        size, tags = (content.width, content.height), _ticked(content.flags)
        drawings.append(drawn.Drawing(WHOLE, image, str(file), size, shapes, tags, skipped))
    return drawn.parts(request, drawings)


def _ticked(flags: Any) -> list[str]:
    return [name for name in flags if markup.is_true(flags[name])] if type(flags) is dict else []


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


def _shape(shape: _Shape, kind: drawn.Kind, place: str) -> drawn.Area | poses.Pose:
    group, flags = None if shape.group_id is None else str(shape.group_id), _ticked(shape.flags)
    if kind == "points":
        return poses.plain(shape.points, 1 if "occluded" in flags else 2, shape.label, place, group)
    outline, is_rotated = _outline(shape, place), shape.shape_type in _ROTATED
    return drawn.Area(outline, shape.label, place, group, flags, kind == "box", is_rotated)


def _outline(shape: _Shape, place: str) -> Outline:
    kind, points = shape.shape_type or "polygon", shape.points
    if _KINDS.get(kind) == "line":
        return outlines.line(points, place)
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
