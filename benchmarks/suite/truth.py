"""Reads the sets' labels without hedgerow, so that a fault in its readers cannot flatter it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from defusedxml import ElementTree
from PIL import Image

Coco = dict[str, Any]
"""A COCO annotation file whose `file_name`s are whole paths."""
Box = tuple[str, list[float]]
"""A class, and the left, top, width and height."""


def yolo(root: Path, split: str) -> Coco:
    names = yaml.safe_load((root / "data.yaml").read_text())["names"]

    def boxes(image: Path) -> Iterator[Box]:
        path = root / split / "labels" / f"{image.stem}.txt"
        for line in filter(str.strip, path.read_text().splitlines() if path.exists() else ()):
            number, *shares = line.split()
            x, y, width, height = np.float64(shares) * np.tile(_size(image), 2)
            yield names[int(number)], [x - width / 2, y - height / 2, width, height]

    return _as_coco({image: boxes(image) for image in sorted((root / split).glob("images/*"))})


def voc(root: Path, split: str) -> Coco:
    def boxes(stem: str) -> Iterator[Box]:
        for each in ElementTree.parse(root / "Annotations" / f"{stem}.xml").iter("object"):
            corners = ("xmin", "ymin", "xmax", "ymax")
            left, top, right, bottom = (float(each.findtext(f"bndbox/{key}")) for key in corners)
            yield each.findtext("name"), [left, top, right - left, bottom - top]

    stems = (root / "ImageSets" / "Main" / f"{split}.txt").read_text().split()
    return _as_coco({root / "JPEGImages" / f"{stem}.jpg": boxes(stem) for stem in stems})


def coco(root: Path, split: str) -> Coco:
    (path,) = *root.glob(f"annotations/*_{split}.json"), *root.glob(f"{split}/*.json")
    labels = json.loads(path.read_bytes())
    for image in labels["images"]:
        image["file_name"] = str(root / split / Path(image["file_name"]).name)
    return labels


def class_folders(root: Path, split: str) -> dict[Path, str]:
    return {path: path.parent.name for path in sorted((root / split).glob("*/*"))}


def masks(root: Path, split: str) -> dict[Path, Path]:
    """From `images` and `masks` in the split's folder, or from CamVid's pair of folders."""
    images, labels = root / split / "images", root / split / "masks"
    if not images.is_dir():
        images, labels = root / split, root / f"{split}annot"
    return {path: labels / f"{path.stem}.png" for path in sorted(images.iterdir())}


def _size(path: Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size


def _as_coco(by_image: dict[Path, Iterable[Box]]) -> Coco:
    images, annotations, ids = [], [], dict[str, int]()
    for number, (path, boxes) in enumerate(by_image.items(), 1):
        width, height = _size(path)
        images.append({"id": number, "file_name": str(path), "width": width, "height": height})
        for name, box in boxes:
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "iscrowd": 0, "bbox": box}
                | {"category_id": ids.setdefault(name, len(ids) + 1), "area": box[2] * box[3]}
            )
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    return {"images": images, "annotations": annotations, "categories": categories}
