"""`Sample`, which tables and users' own readers give, and its conversion into records."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.data import classes, keypoints, records
from hedgerow.data.readers import annotated, instances, outlines, split_names
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.image_finder import ImageFinder
from hedgerow.data.readers.request import Request
from hedgerow.data.records import WHOLE, Mask, Outline, Parts, Record, Subset
from hedgerow.errors import UserError
from hedgerow.inference import images


@dataclasses.dataclass(frozen=True, slots=True)
class Sample:
    """One image with its labels, as a reader gives it.

    Args:
        image: The image's file, which may be relative to the data's path and lack its suffix.
        labels: Class names: the image's own for classification, each box's for detection.
        boxes: For detection, `[x0, y0, x1, y1]` of each object, in the upright image's pixels.
        outlines: For instance masks, each object's polygon as `[[x, y], ...]`, its `segmentation`
            as COCO has it, or a boolean array of the image's size. They can stand in for `boxes`.
        keypoints: For each object, its labelled points by name: `[x, y]`, or `[x, y, visibility]`
            with 1 for hidden and 2 for visible. They too can stand in for `boxes`.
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
    outlines: Sequence[Any] = ()
    keypoints: Sequence[Mapping[str, Sequence[float]]] = ()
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
    """Finds each sample's files, and groups the samples by split. `names` has known classes."""
    found = [each for file, given in by_file.items() for each in _located(request, file, given)]
    names = names or classes.Collector()
    if request.task == "detection":
        points = list(dict.fromkeys(n for f in found for each in f.sample.keypoints for n in each))
        skeleton = keypoints.skeleton(list(map(str, points)), next(iter(by_file), request.path))
        entries = [(each.split, each.image, _annotation(each, names, points)) for each in found]
        return annotated.parts(request, entries, names, skeleton)
    if request.task == "segmentation":
        made, final = [(each.split, _with_mask(each)) for each in found], None
    else:
        made, final = _with_labels(request, found, names), names.classes()
    splits: dict[str, list[Record]] = {}
    for split, record in made:
        splits.setdefault(split, []).append(record)

    def read(split: str) -> Subset:
        found = records.probed(request.source(split), splits[split], final)
        return dataclasses.replace(found, naming=names.naming)

    return {split: functools.partial(read, split) for split in splits}


def split_of(cell: str | None, place: str) -> str:
    """Returns the split that a table's cell or a sample states, or raises if it names none."""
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
        "outlines": request.task != "detection" and len(sample.outlines),
        "keypoints": request.task != "detection" and len(sample.keypoints),
        "mask": request.task != "segmentation" and sample.mask,
    }
    if field := next(filter(unwanted.get, unwanted), None):
        raise UserError(f"{place}: {request.task} has no use for `{field}`. Leave it out.")
    if not all(isinstance(each, Mapping) for each in sample.keypoints):
        raise UserError(f"{place}: give each object's `keypoints` as a dict of points by name.")


def _annotation(found: _Found, names: classes.Collector, point_names: list[str]) -> Annotation:
    sample, objects = found.sample, []
    counts = {len(each) for each in (sample.boxes, sample.outlines, sample.keypoints)}
    if counts - {0} != {len(sample.labels)} - {0} or any(np.shape(b) != (4,) for b in sample.boxes):
        raise UserError(
            f"{found.place}: give each box four numbers and one label, and as many `outlines` or "
            "`keypoints` as labels, if any."
        )
    for at, label in enumerate(sample.labels):
        place = f"{found.place}, object {at + 1}"
        outline = _outline(sample.outlines[at], place) if len(sample.outlines) else None
        named = sample.keypoints[at] if sample.keypoints else None
        points = None if named is None else instances.named_keypoints(named, point_names, place)
        corners = sample.boxes[at] if len(sample.boxes) else instances.box_of(outline, points)
        if corners is None:
            raise UserError(f"{place} has no box, outline or keypoint. Give it one.")
        class_id = names.id_of(str(label), found.place)
        objects.append(Box(corners, class_id, outline=outline, keypoints=points, place=place))
    return Annotation(found.place, objects)


def _outline(given: Any, place: str) -> Outline | None:
    if isinstance(given, np.ndarray) and given.dtype == bool and given.ndim == 2:
        return outlines.from_patch(given, None)
    if given is None or isinstance(given, dict):
        return outlines.from_coco(given, place)
    is_one = not len(given) or np.size(given[0]) <= 2
    return outlines.polygons([given] if is_one else given, place)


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
    first_places = {each.image: each.place for each in reversed(found)}

    def record(file: Path) -> Record:
        ids = sorted(final[number] for number in labels[file])
        name, place = str(file), first_places[file]
        if request.is_multilabel:
            return Record(name, images.File(name), labels=tuple(ids), label_place=place)
        return Record(name, images.File(name), label=ids[0], label_place=place)

    listed = [(each.split, each.image) for each in found]
    # With several labels, an image may have a line for each. With one, a repeat weighs it more.
    kept = dict.fromkeys(listed) if request.is_multilabel else listed
    return [(split, record(file)) for split, file in kept]
