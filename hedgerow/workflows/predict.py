"""Runs a model on image files."""

import dataclasses
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hedgerow.data.readers import layout
from hedgerow.errors import UserError
from hedgerow.inference import images
from hedgerow.inference.resizing import Resizing
from hedgerow.inference.results import Classification, Result, Segmentation
from hedgerow.io import files
from hedgerow.workflows import predictors

logger = logging.getLogger(__name__)

PREDICTIONS = "predictions.jsonl"


@dataclasses.dataclass(frozen=True)
class Outcome:
    path: Path
    predicted: int
    unreadable: list[str]


def predict(model: Path, source: Path, output: Path, checkpoint: str | None = None) -> Outcome:
    """Writes a line for each image at or below `source`, and any pictures, into `output`."""
    names = _find_images(source, output)
    _check_output(output)
    _, predictor = predictors.open_model(model, checkpoint=checkpoint)
    codec = predictor.task.codec
    unreadable: list[str] = []
    stems = _picture_names(list(names.values()))
    if not (output / PREDICTIONS).exists():
        # It marks the pictures as ours, should this stop halfway.
        files.write_text(output / PREDICTIONS, "")
    with files.replacing(output / PREDICTIONS) as draft, draft.open("w") as lines:
        for file, image in _readable(list(names), codec.resizing, unreadable):
            outputs = predictor.run(codec.encode(image)[np.newaxis])
            prediction = {key: value[0] for key, value in outputs.items()}
            line = _stored(codec.decode(prediction, image), output, stems[names[file]])
            lines.write(json.dumps({"file": names[file].as_posix(), **line}) + "\n")
        if len(unreadable) == len(names):
            raise UserError(f"no image in {source} can be read. Give JPEG or PNG files.")
    return Outcome(output / PREDICTIONS, len(names) - len(unreadable), unreadable)


def _stored(result: Result, output: Path, name: Path) -> dict[str, Any]:
    """A line of `predictions.jsonl`. Pictures go below `output`, under the relative `name`."""
    if not isinstance(result, Classification):
        with files.replacing(output / "overlays" / f"{name}.jpg") as draft:
            result.draw().save(draft, quality=90)
    if not isinstance(result, Segmentation):
        return result.as_dict()
    relative = Path("masks", f"{name}.png")
    with files.replacing(output / relative) as draft:
        depth = np.uint8 if len(result.names) <= 256 else np.uint16
        Image.fromarray(result.mask.astype(depth)).save(draft)
    return {"mask": relative.as_posix()}


def _find_images(source: Path, output: Path) -> dict[Path, Path]:
    """Each image, and its name relative to `source`."""
    source = layout.existing(source, "--input")
    if source.is_file():
        return {source: Path(source.name)}
    # An earlier prediction's pictures may lie inside the input.
    ours = [(output / folder).resolve() for folder in ("masks", "overlays")]
    ours = ours if (output / PREDICTIONS).exists() else []
    found = layout.files_below(source)
    found = [file for file in found if not any(map(file.resolve().is_relative_to, ours))]
    if not found:
        raise UserError(f"{source} holds no images. Give an image or a folder of them as --input.")
    return {file: file.relative_to(source) for file in found}


def _check_output(output: Path) -> None:
    if output.is_file():
        raise UserError(f"{output} is a file. Give a folder as --output.")
    taken = [name for name in ("masks", "overlays") if any((output / name).glob("*"))]
    if taken and not (output / PREDICTIONS).exists():
        raise UserError(f"{output / taken[0]} holds other files. Give another --output.")


def _picture_names(names: list[Path]) -> dict[Path, Path]:
    """Each name without its suffix, unless another, such as a.png beside a.jpg, would clash."""
    counts: dict[str, int] = {}
    for name in names:
        key = str(name.with_suffix("")).casefold()
        counts[key] = counts.get(key, 0) + 1
    return {
        n: n if counts[str(n.with_suffix("")).casefold()] > 1 else n.with_suffix("") for n in names
    }


def _readable(
    paths: list[Path], resizing: Resizing, unreadable: list[str]
) -> Iterator[tuple[Path, Image.Image]]:
    for path in paths:
        try:
            image = resizing.load(images.File(str(path)))
        except images.UNREADABLE as error:
            logger.warning("Skipping %s: %s.", path, images.reason(error))
            unreadable.append(str(path))
        else:
            yield path, image
