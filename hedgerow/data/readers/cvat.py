"""Reads CVAT's own XML, in its form for images."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from hedgerow.data import poses
from hedgerow.data.readers import drawn, markup, outlines, split_names, user_files
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Outline, Parts
from hedgerow.errors import UserError

_KINDS: dict[str, drawn.Kind] = {
    **dict.fromkeys(("box", "cuboid"), "box"),
    **dict.fromkeys(("polygon", "ellipse", "mask"), "outline"),
    **dict.fromkeys(("points", "skeleton"), "points"),
    "polyline": "line",
}
_CUBOID = ("tl1", "bl1", "tr1", "br1", "tl2", "bl2", "tr2", "br2")
# The first element, after any declaration and comments.
_ROOT = re.compile(r"<(?![?!])(?:\w+:)?(\w+)")


def find(request: Request) -> Parts:
    """Finds an XML file, or those in a folder, in its `annotations` or in its split folders."""
    is_ours = functools.partial(_is_for, request)
    files = split_names.annotation_files(request.tree, request.path, (".xml",), is_ours)
    drawings = [each for split, file in files.items() for each in _drawings(request, file, split)]
    return drawn.parts(request, drawings) if drawings else {}


def is_cvat(path: Path) -> bool:
    root = _ROOT.search(user_files.preview(path))
    return root is not None and root[1].lower() == "annotations"


def _is_for(request: Request, path: Path) -> bool:
    text = user_files.preview(path)
    has_tags, has_shapes = "<tag " in text, any(f"<{tag} " in text for tag in _KINDS)
    return is_cvat(path) and drawn.are_for(request, has_tags, has_shapes)


def _drawings(request: Request, path: Path, split: str) -> Iterator[drawn.Drawing]:
    root = markup.read_xml(path)
    pictures = root.findall("image")
    if root.find("track") is not None or not pictures:
        raise UserError(f"{path} has tracks, or no <image>. Export it as `CVAT for images`.")
    splits = _splits(path, pictures, split)

    @functools.cache
    def finder(subset: str) -> ImageFinder:
        homes = [path.parent / "images" / subset] if subset else []
        return ImageFinder(request, path, splits[subset], homes)

    for picture in pictures:
        name, subset = picture.get("name", ""), picture.get("subset", "")
        place = f"{path}: image {name}"
        width, height = (round(_number(picture, side, place, "0")) for side in ("width", "height"))
        layers = sorted(enumerate(picture, 1), key=lambda s: _number(s[1], "z_order", place, "0"))
        shapes, tags, skipped = [], [], []
        for number, shape in layers:
            if shape.tag == "tag" and request.task == "classification":
                tags.append(shape.get("label", ""))
            elif not drawn.serves(_KINDS.get(shape.tag), request):
                skipped.append(shape.tag)
            elif not markup.is_true(shape.get("outside")):
                shapes.append(_shape(shape, f"{place}, shape {number}"))
        image = finder(subset).find(name, str(path))
        yield drawn.Drawing(splits[subset], image, place, (width, height), shapes, tags, skipped)


def _splits(path: Path, pictures: list[Element], of_file: str) -> dict[str, str]:
    """Maps each `subset` that the images of a CVAT project have to its split."""
    found = {each: split_names.split_in(each) for each in {p.get("subset", "") for p in pictures}}
    # Tasks that were put in no subset are trained on.
    rest = "train" if any(found.values()) and of_file == WHOLE else of_file
    return {subset: split or rest for subset, split in found.items()}


def _shape(shape: Element, place: str) -> drawn.Area | poses.Pose:
    label, group = shape.get("label", ""), shape.get("group_id", "").lstrip("0") or None
    if shape.tag == "points":
        return poses.plain(_points(shape, place), _visibility(shape), label, place, group)
    if shape.tag == "skeleton":
        own = shape.findall("points")
        rows = [(p.get("label", ""), (*_points(p, place)[0], _visibility(p))) for p in own]
        return poses.Pose(dict(rows), label, place, group)
    flags = [each.get("name", "") for each in shape if markup.is_true(each.text)]
    degrees, is_box = _number(shape, "rotation", place, "0"), _KINDS[shape.tag] == "box"
    outline, is_rotated = _outline(shape, degrees, place), is_box and degrees % 180 != 0
    return drawn.Area(outline, label, place, group, flags, is_box, is_rotated)


def _visibility(point: Element) -> int:
    is_outside, is_occluded = (markup.is_true(point.get(key)) for key in ("outside", "occluded"))
    return 0 if is_outside else 1 if is_occluded else 2


def _points(shape: Element, place: str) -> list[list[float]]:
    pairs = (point.partition(",")[::2] for point in shape.get("points", "").split(";"))
    return [[markup.number(n, place, "a value of `points`") for n in pair] for pair in pairs]


def _outline(shape: Element, degrees: float, place: str) -> Outline:
    def numbers(*keys: str) -> list[float]:
        return [_number(shape, key, place) for key in keys]

    if shape.tag == "box":
        return outlines.rectangle(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    if shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return outlines.ellipse((x - rx, y - ry, x + rx, y + ry), degrees)
    if shape.tag == "cuboid":
        corners = [numbers(f"x{at}", f"y{at}") for at in _CUBOID]
        return outlines.rectangle(outlines.polygons([corners], place).corners())
    if shape.tag == "polygon":
        return outlines.polygons([_points(shape, place)], place)
    if shape.tag == "polyline":
        return outlines.line(_points(shape, place), place)
    left, top, width, height = map(round, numbers("left", "top", "width", "height"))
    cells = re.split("[,;]", shape.get("rle", ""))
    runs = [round(markup.number(cell, place, "a value of `rle`")) for cell in cells]
    return outlines.from_rows(runs, (width, height), (left, top), place)


def _number(element: Element, key: str, place: str, default: str | None = None) -> float:
    return markup.number(element.get(key, default), place, f"`{key}` of a <{element.tag}>")
