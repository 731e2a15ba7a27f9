"""COCO's JSON annotations."""

import functools
import json
import re
from pathlib import Path
from typing import Annotated

import pydantic

from hedgerow.data import classes
from hedgerow.data.readers import boxes, layout
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.records import WHOLE, Dataset, Parts
from hedgerow.errors import UserError, some

Id = Annotated[int | str, pydantic.Field(union_mode="left_to_right")]
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")


@pydantic.dataclasses.dataclass(slots=True)
class _Image:
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None


@pydantic.dataclasses.dataclass(slots=True)
class _Object:
    image_id: Id
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False
    area: float | None = None


@pydantic.dataclasses.dataclass(slots=True)
class _Category:
    id: int
    name: Annotated[str, pydantic.Field(coerce_numbers_to_str=True, min_length=1)]


class _File(pydantic.BaseModel):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def find(path: Path, image_dir: Path | None) -> Parts:
    """A JSON file, or those in a folder, in its `annotations` or in its split folders."""
    if path.is_file():
        return {WHOLE: functools.partial(read, path, image_dir)} if _is_json(path) else {}
    homes = [
        path,
        layout.child(path, "annotations"),
        *layout.by_split(layout.subfolders(path)).values(),
    ]
    files = [file for home in homes if home and home.is_dir() for file in layout.entries(home)]
    groups: dict[str, list[Path]] = {}
    for file in filter(_is_json, files):
        if not file.name.startswith(_OTHER_TASKS) and b'"annotations"' in layout.read_bytes(file):
            words = [
                *re.split(r"[-_.]", file.stem),
                file.parent.name if file.parent != path else "",
            ]
            groups.setdefault(next(filter(None, map(layout.split_name, words)), WHOLE), []).append(
                file
            )
    if "train" in groups:
        groups.pop(WHOLE, None)
    for found in groups.values():
        if len(found) > 1:
            raise UserError(
                f"{path} has several JSON files: {some(found)}. Give the COCO one's path."
            )
    return {split: functools.partial(read, found[0], image_dir) for split, found in groups.items()}


def read(path: Path, image_dir: Path | None) -> Dataset:
    names, by_id, classes_by_id = parse(path)
    folders = [image_dir] if image_dir else _likely_folders(path)
    annotations = []
    for image_id, name in names.items():
        file = layout.locate(name, folders) or layout.locate(re.split(r"[/\\]", name)[-1], folders)
        if file is None:
            raise UserError(
                f"{path} names the image {name}, which is not in {some(folders, 3)}. Give the "
                "images' folder as image_dir."
            )
        annotations.append((str(file), by_id[image_id]))
    if len(dict(annotations)) < len(annotations):
        raise UserError(f"{path} lists one image file under two ids. Join their annotations.")
    return boxes.from_files(str(path), annotations, classes_by_id)


def parse(path: Path) -> tuple[dict[Id, str], dict[Id, Annotation], dict[int, str]]:
    """Each image's file name and annotation by its id, and each category's name by its id."""
    content = _validated(path)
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
    for place, item in enumerate(content.annotations):
        if item.image_id not in annotations or item.category_id not in categories:
            key = "category_id" if item.image_id in annotations else "image_id"
            raise UserError(
                f"{path}: annotations.{place} has the {key} {getattr(item, key)}, which the file "
                "does not list. Add it, or remove the annotation."
            )
        x, y, width, height = item.bbox
        box = Box(
            (x, y, x + width, y + height), item.category_id, bool(item.iscrowd), area=item.area
        )
        annotations[item.image_id].boxes.append(box)
    return {image.id: image.file_name for image in content.images}, annotations, categories


def _validated(path: Path) -> _File:
    try:
        return _File.model_validate(json.loads(layout.read_bytes(path)))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}. Mend the JSON there.") from None
    except (UnicodeDecodeError, RecursionError):
        raise UserError(f"{path} is not readable JSON. Save it as UTF-8, in COCO's form.") from None
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the top level"
        raise UserError(f"{path}: {place}: {fault['msg']}. Give it COCO's form.") from None


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _likely_folders(path: Path) -> list[Path]:
    """Beside the file or one level up, bare or under `images`, and under the split's name."""
    split = path.stem.rpartition("_")[2]
    homes = [path.parent, path.parent.parent]
    folders = [
        home / sub for home in homes for sub in (split, f"images/{split}", "images", "data", "")
    ]
    return [folder for folder in folders if folder.is_dir()]
