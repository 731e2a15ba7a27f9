"""Reads CVAT's own XML, in its form for images."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from hedgerow.data import classes
from hedgerow.data.readers import annotated, boxes, markup, outlines, split_names, user_files
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Outline, Parts
from hedgerow.errors import UserError

_SHAPES = ("box", "polygon", "ellipse", "mask")
# The first element, after any declaration and comments.
_ROOT = re.compile(r"<(?![?!])(?:\w+:)?(\w+)")


def find(request: Request) -> Parts:
    """Finds an XML file, or those in a folder, in its `annotations` or in its split folders."""
    files = split_names.annotation_files(request.tree, request.path, (".xml",), _is_cvat)
    names = classes.Collector()
    entries = [
        entry for split, file in files.items() for entry in _entries(request, file, split, names)
    ]
    return annotated.parts(request, entries, names)


def _is_cvat(path: Path) -> bool:
    root = _ROOT.search(user_files.preview(path))
    return root is not None and root[1].lower() == "annotations"


def _entries(
    request: Request, path: Path, split: str, names: classes.Collector
) -> Iterator[tuple[str, Path, Annotation]]:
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
        objects = _objects(request, picture, place, names)
        annotation = Annotation(place, objects, (width, height), is_layered=True)
        yield splits[subset], finder(subset).find(name, str(path)), annotation
    others = (shape.tag for picture in pictures for shape in picture if shape.tag not in _SHAPES)
    annotated.warn_of_skipped(path, others)


def _splits(path: Path, pictures: list[Element], of_file: str) -> dict[str, str]:
    """Maps each `subset` that the images of a CVAT project have to its split."""
    found = {each: split_names.split_in(each) for each in {p.get("subset", "") for p in pictures}}
    # Tasks that were put in no subset are trained on.
    rest = "train" if any(found.values()) and of_file == WHOLE else of_file
    return {subset: split or rest for subset, split in found.items()}


def _objects(request: Request, picture: Element, place: str, names: classes.Collector) -> list[Box]:
    shapes = [(n, shape) for n, shape in enumerate(picture, 1) if shape.tag in _SHAPES]
    shapes.sort(key=lambda each: _number(each[1], "z_order", place, "0"))
    if request.wants != "masks":
        return [_box(shape, f"{place}, shape {number}", names) for number, shape in shapes]
    found = []
    for number, shape in shapes:
        box, group = _box(shape, f"{place}, shape {number}", names), shape.get("group_id", "0")
        outline = None if shape.tag == "box" else box.outline
        found.append((box._replace(outline=outline), None if group == "0" else group))
    return boxes.grouped(found)


def _box(shape: Element, place: str, names: classes.Collector) -> Box:
    degrees = _number(shape, "rotation", place, "0")
    outline = _outline(shape, degrees, place)
    is_rotated = shape.tag == "box" and degrees % 180 != 0
    class_id = names.id_of(shape.get("label", ""), place)
    return Box(outline.corners(), class_id, outline=outline, is_rotated=is_rotated, place=place)


def _outline(shape: Element, degrees: float, place: str) -> Outline:
    def numbers(*keys: str) -> list[float]:
        return [_number(shape, key, place) for key in keys]

    def listed(key: str) -> list[float]:
        return [
            markup.number(n, place, f"a value of `{key}`")
            for n in re.split("[,;]", shape.get(key, ""))
        ]

    if shape.tag == "box":
        return outlines.rectangle(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    if shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return outlines.ellipse((x - rx, y - ry, x + rx, y + ry), degrees)
    if shape.tag == "polygon":
        points = [point.split(",") for point in shape.get("points", "").split(";")]
        return outlines.polygons([points if {len(p) for p in points} == {2} else []], place)
    left, top, width, height = map(round, numbers("left", "top", "width", "height"))
    return outlines.from_rows(list(map(round, listed("rle"))), (width, height), (left, top), place)


def _number(element: Element, key: str, place: str, default: str | None = None) -> float:
    return markup.number(element.get(key, default), place, f"`{key}` of a <{element.tag}>")
