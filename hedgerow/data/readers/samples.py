"""Makes records of images that are given by name, with labels that are given by name."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from hedgerow.data import classes, records
from hedgerow.data.readers import annotated, split_names
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Dataset, Mask, Parts, Record
from hedgerow.errors import UserError
from hedgerow.inference import images


@dataclasses.dataclass(frozen=True, slots=True)
class Sample:
    """One image with its labels, as a reader gives it.

    Args:
        image: The image's file, which may be relative to the data's path and lack its suffix.
        labels: Class names: the image's own for classification, each box's for detection.
        boxes: For detection, `[x0, y0, x1, y1]` of each object, in the upright image's pixels.
        mask: For segmentation, the file that holds each pixel's class.
        split: `train`, `val` or `test`, if the format tells.
        place: Where it was read, such as `pets.jsonl:12`, for messages.

    Example:
        hedgerow.Sample("a.jpg", labels=["cat", "dog"], boxes=[[0, 0, 40, 30], [50, 10, 90, 60]])
    """

    image: str | Path
    _: dataclasses.KW_ONLY
    labels: Sequence[str] = ()
    boxes: Sequence[Sequence[float]] = ()
    mask: str | Path | None = None
    split: str | None = None
    place: str = ""


@dataclasses.dataclass(frozen=True, slots=True)
class _Found:
    sample: Sample
    place: str
    split: str
    image: Path
    mask: Path | None


def parts(
    request: Request,
    by_file: Mapping[Path, Iterable[Sample]],
    names: classes.Collector | None = None,
) -> Parts:
    """The splits of the samples that each file gave. `names` has what else is known of classes."""
    found = [each for file, given in by_file.items() for each in _located(request, file, given)]
    names = names or classes.Collector()
    if request.task == "detection":
        entries = [(each.split, each.image, _annotation(each, names)) for each in found]
        return annotated.parts(request, entries, names)
    if request.task == "segmentation":
        made, final = [(each.split, _with_mask(each)) for each in found], None
    else:
        made, final = _with_labels(request, found, names), names.classes()
    splits: dict[str, list[Record]] = {}
    for split, record in made:
        splits.setdefault(split, []).append(record)

    def read(split: str) -> Dataset:
        found = records.probed(request.source(split), splits[split], final)
        return dataclasses.replace(found, naming=names.naming)

    return {split: functools.partial(read, split) for split in splits}


def split_of(cell: str | None, place: str) -> str:
    """The split that a table's cell or a sample states."""
    split = WHOLE if cell is None or cell == WHOLE else split_names.split_in(cell)
    if split is None:
        raise UserError(f"{place}: the split is {cell!r}. Use train, val or test.")
    return split


def _located(request: Request, source: Path, given: Iterable[Sample]) -> Iterator[_Found]:
    home = source if source.is_dir() else source.parent

    @functools.cache
    def finder(split: str, key: str) -> ImageFinder:
        return ImageFinder(request, source, split, [home], key)

    def find(name: str | Path, split: str, key: str, place: str) -> Path:
        if isinstance(name, Path) and name.is_relative_to(home) and name.is_file():
            return name
        return finder(split, key).find(str(name), place)

    for number, sample in enumerate(given, 1):
        place = getattr(sample, "place", "") or f"{source}: sample {number}"
        _check(request, sample, place)
        split = split_of(sample.split, place)
        image = find(sample.image, split, "image_dir", place)
        mask = find(sample.mask, split, "mask_path", place) if sample.mask else None
        yield _Found(sample, place, split, image, mask)


def _check(request: Request, sample: Sample, place: str) -> None:
    if not isinstance(sample, Sample) or isinstance(sample.labels, str):
        raise UserError(f"{place}: give a hedgerow.Sample whose `labels` is a list of names.")
    unwanted = {
        "labels": request.task == "segmentation" and len(sample.labels),
        "boxes": request.task != "detection" and len(sample.boxes),
        "mask": request.task != "segmentation" and sample.mask,
    }
    if field := next(filter(unwanted.get, unwanted), None):
        raise UserError(f"{place}: {request.task} has no use for `{field}`. Leave it out.")


def _annotation(found: _Found, names: classes.Collector) -> Annotation:
    labels, corners = found.sample.labels, found.sample.boxes
    if len(labels) != len(corners) or any(np.shape(box) != (4,) for box in corners):
        raise UserError(f"{found.place}: give each box four numbers and one label.")
    ids = [names.id_of(str(label), found.place) for label in labels]
    return Annotation(found.place, [Box(*each) for each in zip(corners, ids, strict=True)])


def _with_mask(found: _Found) -> Record:
    if found.mask is None or found.mask == found.image:
        raise UserError(f"{found.place}: {found.image.name} has no mask. Give it one.")
    image, mask = str(found.image), str(found.mask)
    return Record(image, images.File(image), mask=Mask(mask, images.File(mask)))


def _with_labels(
    request: Request, found: list[_Found], names: classes.Collector
) -> list[tuple[str, Record]]:
    labels: dict[Path, dict[int, None]] = {}
    for each in found:
        own = labels.setdefault(each.image, {})
        own |= dict.fromkeys(names.id_of(str(label), each.place) for label in each.sample.labels)
        if request.is_multilabel:
            continue
        if not len(each.sample.labels):
            raise UserError(f"{each.place}: {each.image.name} has no label. Add one, or remove it.")
        if len(own) > 1:
            raise UserError(
                f"{each.place}: {each.image.name} is also labelled {names.name(next(iter(own)))}. "
                "Keep one label, or for several, set task.train_data.is_multilabel=true."
            )
    final = names.final_ids()

    def record(file: Path) -> Record:
        ids = sorted(final[number] for number in labels[file])
        if request.is_multilabel:
            return Record(str(file), images.File(str(file)), labels=tuple(ids))
        return Record(str(file), images.File(str(file)), label=ids[0])

    listed = [(each.split, each.image) for each in found]
    # With several labels, an image may have a line for each. With one, a repeat weighs it more.
    kept = dict.fromkeys(listed) if request.is_multilabel else listed
    return [(split, record(file)) for split, file in kept]
