"""Reads COCO's JSON annotations."""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from hedgerow.data import classes, guesses, keypoints
from hedgerow.data.keypoints import JoinedSkeletons
from hedgerow.data.readers import annotated, instances, markup, outlines, split_names
from hedgerow.data.readers.boxes import MAX_RELATIVE, Annotation, Box
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.layout import Tree
from hedgerow.data.readers.outlines import Polygons
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Outline, Parts, Skeleton, Subset, UnlabelledError
from hedgerow.errors import UserError

Id = Annotated[int | str, pydantic.Field(union_mode="left_to_right")]
_Name = Annotated[str, pydantic.Field(coerce_numbers_to_str=True, min_length=1)]
_OTHER_TASKS = ("captions", "panoptic", "stuff", "image_info")
_MOST_CHECKED = 1000
_NAMES = pydantic.TypeAdapter(list[_Name])
_LINKS = pydantic.TypeAdapter(list[tuple[int, int]])
_SIGMAS: pydantic.TypeAdapter[list[float] | None] = pydantic.TypeAdapter(list[float] | None)


@pydantic.dataclasses.dataclass(slots=True)
class _Image:
    id: Id
    file_name: _Name
    width: int | None = None
    height: int | None = None


@pydantic.dataclasses.dataclass(slots=True)
class _Object:
    image_id: Id
    category_id: int
    id: Any = None
    bbox: list[float] | None = None
    segmentation: Any = None
    iscrowd: bool | None = False
    area: float | None = None
    attributes: Any = None
    keypoints: Any = None


@pydantic.dataclasses.dataclass(slots=True)
class _Category:
    id: Annotated[int, pydantic.Field(gt=-(2**31), lt=2**63)]
    name: _Name
    supercategory: Any = None
    keypoints: Any = None
    skeleton: Any = None
    sigmas: Any = None


class _File(pydantic.BaseModel):
    images: list[_Image]
    annotations: list[_Object] | None = None
    categories: list[_Category] = []


@dataclasses.dataclass(frozen=True)
class Content:
    """A parsed COCO file."""

    files: dict[Id, str]
    """Each image's file name by its id."""
    annotations: dict[Id, Annotation]
    classes: dict[int, str]
    skeleton: Skeleton | None = None


def find(request: Request) -> Parts:
    """Finds a JSON file, or those in a folder, in its `annotations` or in its split folders."""
    tree, path = request.tree, request.path

    def is_coco(file: Path) -> bool:
        if file == path:
            return not markup.has_key(file, "imagePath")
        # COCO's keypoint files repeat some of the objects of its `instances` files.
        kinds = ("person_keypoints", "instances")
        twin = file.name.replace(*(kinds[::-1] if request.wants == "keypoints" else kinds))
        is_other = file.name.startswith(_OTHER_TASKS) or (
            twin != file.name and tree.file(file.parent, twin)
        )
        return not is_other and markup.has_key(file, "annotations", "file_name")

    files = split_names.annotation_files(tree, path, (".json",), is_coco)
    subsets = {split: [file] for split, file in files.items()}
    if (train := files.get("train")) and _subset_folder(tree, train):
        # As in CVAT's XML, a project's subsets that are named after no split are trained on.
        spare = (f for f in tree.files(train.parent, ".json") if not split_names.split_in(f.stem))
        others = (f for f in spare if f != train and _subset_folder(tree, f) and is_coco(f))
        subsets["train"] += map(tree.use, others)
    return {split: functools.partial(_read, request, own, split) for split, own in subsets.items()}


def _subset_folder(tree: Tree, file: Path) -> Path | None:
    """Finds `images/NAME` for `annotations/instances_NAME.json`, as CVAT lays out a project."""
    home = tree.subfolder(file.parent.parent, "images")
    name = file.stem.removeprefix("instances_").removeprefix("person_keypoints_")
    return tree.subfolder(home, name) if home and name != file.stem else None


def parse(path: Path, with_outlines: bool = False, with_keypoints: bool = False) -> Content:
    """Reads and checks a COCO file, without looking for its images."""
    content = markup.read_json(path, _File, "COCO")
    if content.annotations is None:
        raise UnlabelledError(f"{path} has no `annotations`", "Give a file that has.")
    categories = {category.id: classes.clean(category.name) for category in content.categories}
    annotations = {
        image.id: Annotation(f"{path}: image {image.id}", [], (image.width, image.height))
        for image in content.images
    }
    if len(annotations) < len(content.images) or len(categories) < len(content.categories):
        raise UserError(f"{path} gives two images or two categories one id. Make the ids unique.")
    files = {image.id: image.file_name for image in content.images}
    points = _skeletons(path, content.categories, content.annotations) if with_keypoints else None
    for number, item in enumerate(content.annotations):
        place = f"{path}: annotations.{number}"
        if item.image_id not in annotations or item.category_id not in categories:
            key = "category_id" if item.image_id in annotations else "image_id"
            raise UserError(
                f"{place} has the {key} {getattr(item, key)}, which the file does not list. Add "
                "it, or remove the annotation."
            )
        if (with_outlines or with_keypoints) and item.id is not None:
            place += f" (id {item.id}, in {files[item.image_id]})"
        box = _box(item, place, with_outlines, _keypoints(item, points, place) if points else None)
        if number % (1 + len(content.annotations) // _MOST_CHECKED) == 0:
            # A broken outline is reported by the tasks that need it.
            with contextlib.suppress(UserError):
                if (outline := _outline(item, place)) and not getattr(outline, "relative", False):
                    box = box._replace(span=outline.corners())
        annotations[item.image_id].boxes.append(box)
    if (parent := _empty_parent(content.categories, content.annotations)) is not None:
        del categories[parent]
    return Content(files, annotations, categories, points.skeleton if points else None)


def _read(request: Request, paths: list[Path], split: str) -> Subset:
    contents = [parse(path, request.wants_outlines, request.wants == "keypoints") for path in paths]
    first, entries = contents[0], []
    for path, content in zip(paths, contents, strict=True):
        if (content.classes, content.skeleton) != (first.classes, first.skeleton):
            raise UserError(f"{paths[0]} and {path} have other categories. Give each as a --data.")
        own = _subset_folder(request.tree, path)
        finder = ImageFinder(request, path, split, [own] if own else [])
        for image, name in content.files.items():
            annotation = content.annotations[image]
            entries.append((finder.find(name, annotation.place), annotation))
    if request.task == "detection":
        every = [(box, each.size) for _, each in entries for box in each.boxes]
        stated = [guesses.StatedBox(b.place, b.corners, b.span, size) for b, size in every]
        request.guesses.extend(guesses.about_boxes(stated))
    return annotated.dataset(request, str(paths[0]), entries, first.classes, None, first.skeleton)


def _outline(item: _Object, place: str) -> Outline | None:
    outline = outlines.from_coco(item.segmentation, place)
    # Converters from YOLO scale the box to pixels, and forget the polygon.
    is_in_pixels = max(item.bbox or [0]) > 2 * MAX_RELATIVE
    if isinstance(outline, Polygons) and is_in_pixels and max(outline.corners()) <= MAX_RELATIVE:
        return Polygons(outline.rings, relative=True)
    return outline


def _box(item: _Object, place: str, with_outline: bool, points: np.ndarray | None) -> Box:
    outline = _outline(item, place) if with_outline or not item.bbox else None
    attributes = item.attributes if isinstance(item.attributes, dict) else {}
    degrees = 0.0
    if item.bbox and len(item.bbox) == 4:
        x, y, width, height = item.bbox
        corners = x, y, x + width, y + height
        # CVAT writes a rotated box as it was before it was turned.
        degrees = markup.number(str(attributes.get("rotation") or 0), place, "the rotation")
    elif not item.bbox and (around := instances.box_of(outline, points)):
        corners = around
    else:
        raise UserError(f"{place} needs a `bbox` of x, y, width and height. Give it those four.")
    # CVAT, which gives every shape `occluded`, sets `iscrowd` on each mask that was brushed.
    is_brushed = isinstance(item.segmentation, dict) and "occluded" in attributes
    box = Box(
        corners,
        item.category_id,
        bool(item.iscrowd) and not is_brushed,
        area=item.area,
        outline=outline,
    )
    has_more = bool(item.segmentation or item.keypoints)
    return box._replace(keypoints=points, place=place, has_more=has_more).rotated(degrees)


def _skeletons(path: Path, categories: list[_Category], objects: list[_Object]) -> JoinedSkeletons:
    pointed = (o for o in reversed(objects) if isinstance(o.keypoints, list) and o.keypoints)
    counts = {o.category_id: len(o.keypoints) // 3 for o in pointed}
    own = {
        each.id: _skeleton(each, counts.get(each.id, 0), f"{path}: the category {each.name}")
        for each in categories
    }
    return JoinedSkeletons(own, path)


def _keypoints(item: _Object, joined: JoinedSkeletons, place: str) -> np.ndarray:
    count = len(joined.places[item.category_id])
    own = instances.parse_keypoints(item.keypoints or [0] * 3 * count, count, place)
    return joined.spread(item.category_id, own)


def _skeleton(category: _Category, count: int, place: str) -> Skeleton:
    """Builds a category's skeleton. If it names no points, it gets `count` numbered ones."""
    try:
        given = _NAMES.validate_python(category.keypoints or list(range(count)))
        links = np.array(_LINKS.validate_python(category.skeleton or []), int).reshape(-1, 2)
        sigmas = _SIGMAS.validate_python(category.sigmas or None)
    except (pydantic.ValidationError, OverflowError):
        raise UserError(
            f"{place}: give `keypoints` as names, `skeleton` as pairs of numbers, and any `sigmas` "
            "as numbers."
        ) from None
    # COCO counts from 1, and some tools from 0.
    links -= 0 if 0 in links else 1
    return keypoints.skeleton(list(map(classes.clean, given)), place, links.tolist(), None, sigmas)


def _empty_parent(categories: list[_Category], objects: list[_Object]) -> int | None:
    """Finds the unused category that Roboflow adds as the `supercategory` of all the others."""
    used = {item.category_id for item in objects}
    for candidate in categories:
        others = (each for each in categories if each is not candidate)
        is_parent = len(categories) > 1 and all(e.supercategory == candidate.name for e in others)
        if is_parent and candidate.id not in used:
            return candidate.id
    return None
