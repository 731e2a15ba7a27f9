"""COCO's JSON annotations."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Any

import pydantic

from hedgerow.data import classes
from hedgerow.data.readers import annotated, markup, outlines, split_names
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Dataset, Parts, UnlabelledError
from hedgerow.errors import UserError

Id = Annotated[int | str, pydantic.Field(union_mode="left_to_right")]
_Name = Annotated[str, pydantic.Field(coerce_numbers_to_str=True, min_length=1)]
_OTHER_TASKS = ("captions", "panoptic", "stuff", "image_info")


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
    bbox: list[float] | None = None
    segmentation: Any = None
    iscrowd: bool | None = False
    area: float | None = None
    attributes: Any = None


@pydantic.dataclasses.dataclass(slots=True)
class _Category:
    id: Annotated[int, pydantic.Field(gt=-(2**31), lt=2**63)]
    name: _Name
    supercategory: Any = None


class _File(pydantic.BaseModel):
    images: list[_Image]
    annotations: list[_Object] | None = None
    categories: list[_Category] = []


@dataclasses.dataclass(frozen=True)
class Content:
    files: dict[Id, str]
    """Each image's file name by its id."""
    annotations: dict[Id, Annotation]
    classes: dict[int, str]


def find(request: Request) -> Parts:
    """A JSON file, or those in a folder, in its `annotations` or in its split folders."""
    tree, path = request.tree, request.path

    def is_coco(file: Path) -> bool:
        if file == path:
            return not markup.has_key(file, "imagePath")
        # COCO's keypoint files repeat some of the objects of its `instances` files.
        twin = file.name.replace("person_keypoints", "instances")
        is_other = file.name.startswith(_OTHER_TASKS) or (
            twin != file.name and tree.file(file.parent, twin)
        )
        return not is_other and markup.has_key(file, "annotations", "file_name")

    files = split_names.annotation_files(tree, path, (".json",), is_coco)
    return {split: functools.partial(_read, request, file, split) for split, file in files.items()}


def parse(path: Path, with_outlines: bool = False) -> Content:
    content = markup.read_json(path, _File, "COCO")
    if content.annotations is None:
        raise UnlabelledError(f"{path} has no `annotations`", "Give a file that has.")
    categories = {category.id: classes.clean(category.name) for category in content.categories}
    annotations = {
        image.id: Annotation(
            f"{path}: image {image.id}",
            [],
            (image.width, image.height) if image.width and image.height else None,
        )
        for image in content.images
    }
    if len(annotations) < len(content.images) or len(categories) < len(content.categories):
        raise UserError(f"{path} gives two images or two categories one id. Make the ids unique.")
    for number, item in enumerate(content.annotations):
        place = f"{path}: annotations.{number}"
        if item.image_id not in annotations or item.category_id not in categories:
            key = "category_id" if item.image_id in annotations else "image_id"
            raise UserError(
                f"{place} has the {key} {getattr(item, key)}, which the file does not list. Add "
                "it, or remove the annotation."
            )
        annotations[item.image_id].boxes.append(_box(item, place, with_outlines))
    if (parent := _empty_parent(content.categories, content.annotations)) is not None:
        del categories[parent]
    return Content({image.id: image.file_name for image in content.images}, annotations, categories)


def _read(request: Request, path: Path, split: str) -> Dataset:
    content = parse(path, with_outlines=request.task == "segmentation")
    finder = ImageFinder(request, path, split)
    entries = [
        (finder.find(name, content.annotations[image].place), content.annotations[image])
        for image, name in content.files.items()
    ]
    return annotated.dataset(request, str(path), entries, content.classes)


def _box(item: _Object, place: str, with_outline: bool) -> Box:
    outline = (
        outlines.from_coco(item.segmentation, place) if with_outline or not item.bbox else None
    )
    degrees = 0.0
    if item.bbox and len(item.bbox) == 4:
        x, y, width, height = item.bbox
        corners = x, y, x + width, y + height
        # CVAT writes a rotated box as it was before it was turned.
        if isinstance(item.attributes, dict) and item.attributes.get("rotation"):
            degrees = markup.number(str(item.attributes["rotation"]), place, "the rotation")
            corners = outlines.rectangle(corners, degrees).corners()
    elif outline and not item.bbox:
        corners = outline.corners()
    else:
        raise UserError(f"{place} needs a `bbox` of x, y, width and height. Give it those four.")
    crowd = bool(item.iscrowd)
    return Box(corners, item.category_id, crowd, False, item.area, outline, degrees % 180 != 0)


def _empty_parent(categories: list[_Category], objects: list[_Object]) -> int | None:
    """Roboflow adds a category with no object, which is the `supercategory` of all the others."""
    used = {item.category_id for item in objects}
    for candidate in categories:
        others = (each for each in categories if each is not candidate)
        is_parent = len(categories) > 1 and all(e.supercategory == candidate.name for e in others)
        if is_parent and candidate.id not in used:
            return candidate.id
    return None
