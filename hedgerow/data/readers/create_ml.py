"""Reads Create ML's JSON of boxes: one file for each split, or for each image as from LabelImg."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, RootModel

from hedgerow.data.readers import markup, outlines, samples, split_names
from hedgerow.data.readers.request import Request
from hedgerow.data.readers.samples import Sample
from hedgerow.data.records import WHOLE, Parts
from hedgerow.io import text


class _Coordinates(BaseModel):
    x: FiniteFloat
    y: FiniteFloat
    width: FiniteFloat
    height: FiniteFloat


class _Object(BaseModel):
    label: str = Field(coerce_numbers_to_str=True)
    coordinates: _Coordinates


class _Image(BaseModel):
    name: str = Field(validation_alias=AliasChoices("image", "imagefilename"))
    objects: list[_Object] = Field(validation_alias=AliasChoices("annotations", "annotation"))


def find(request: Request) -> Parts:
    """Finds a JSON file, those of a folder's splits, or one that is named after each image."""
    tree, path = request.tree, request.path
    own = [
        f for f in tree.files_below(path, ".json") if tree.folder(f.parent).images_called(f.stem)
    ]
    if any(map(_is_ours, own)):
        files = [(WHOLE, tree.use(file)) for file in own]
    else:
        files = list(split_names.annotation_files(tree, path, (".json",), _is_ours).items())
    return samples.parts(request, {file: _samples(file, split) for split, file in files})


def _is_ours(file: Path) -> bool:
    return bool(re.match(r'(?s)[^{[]*\[(?=.*"annotations?").*"coordinates"', text.opening(file)))


def _samples(file: Path, split: str) -> Iterator[Sample]:
    for image in markup.read_json(file, RootModel[list[_Image]], "Create ML").root:
        labels, place = [each.label for each in image.objects], f"{file}: image {image.name}"
        boxes = [outlines.centred(**dict(each.coordinates)) for each in image.objects]
        yield Sample(image.name, labels=labels, boxes=boxes, split=split, place=place)
