"""Reads instance masks: images with a value or a colour for each object, on a background of 0."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

from hedgerow.data import classes, masks, records
from hedgerow.data.readers import (
    annotated,
    boxes,
    color_table,
    mask_files,
    outlines,
    user_files,
    voc_layout,
)
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Naming, Parts, Record, Subset
from hedgerow.errors import UserError
from hedgerow.inference.patches import Patch
from hedgerow.io import storage

logger = logging.getLogger(__name__)

# Older releases of LabelMe keep arrays in these, and images in folders that end in `PNG`.
_MASKS = "SegmentationObject", "SegmentationClass"
_BLACK, _WHITES = masks.pack(0, 0, 0), {255, masks.pack(255, 255, 255)}
# Pascal VOC's palette index for the borders between objects, and its colour.
_VOID, _VOID_COLOR = 255, masks.pack(224, 224, 192)


def find_folders(request: Request) -> Parts:
    """Finds images and masks of one class, which are paired as for segmentation."""
    if request.wants != "masks":
        return {}
    paired = dataclasses.replace(request, task="segmentation")
    if not (parts := mask_files.find_lists(paired)) and (parts := mask_files.find_folders(paired)):
        request.refuse_unused_keys(("mask_path",))
    return {split: functools.partial(_read, request, read) for split, read in parts.items()}


def find_given(request: Request) -> Parts:
    """Finds the masks at `mask_path`, if that is set. They come before any other labels."""
    return find_folders(request) if request.folder("mask_path") else {}


def find_voc(request: Request) -> Parts:
    """Finds Pascal VOC's `SegmentationObject`, with each object's class in `SegmentationClass`."""
    if request.wants != "masks":
        return {}
    tree = request.tree
    if not (lists := voc_layout.lists(tree, request.path, "Segmentation")):
        file = voc_layout.default_list(tree, request.path, "Segmentation")
        lists = {records.WHOLE: tree.use(file)} if file else {}
    root = voc_layout.root_of(next(iter(lists.values()))) if lists else request.path
    if not tree.subfolder(root, "SegmentationObject"):
        return {}
    read = functools.partial(_read_voc, request, root)
    return {s: functools.partial(read, file) for s, file in lists.items()} or {records.WHOLE: read}


def _read(request: Request, read: Callable[[], Subset]) -> Subset:
    paired = read()
    found = records.in_parallel(_objects, paired.records)
    if max(map(len, found), default=0) == 1:
        found = _by_connected_regions(paired, found)
    elif 2 * sum(_is_scattered(b) for each in found for b in each) > sum(map(len, found)):
        request.guess(
            "mask_values_are_objects",
            f"{paired.source}: each value of a mask is taken for one object and not for a class, "
            "though most lie in several pieces.",
            "train a segmentation model",
        )
    dataset = _dataset(request, paired, found, {0: classes.UNNAMED})
    return dataclasses.replace(dataset, naming=Naming(has_ids=True))


def _by_connected_regions(paired: Subset, found: list[list[Box]]) -> list[list[Box]]:
    """Takes each connected region of a binary mask for an object."""
    divided = records.in_parallel(lambda r: _boxes(r, _regions(_ids(r) > 0)[0]), paired.records)
    if sum(map(len, divided)) > sum(map(len, found)):
        logger.warning(
            "%s: the masks have one value besides 0, so each connected region is taken for an "
            "object. To tell apart objects that touch, give each a value of its own.",
            paired.source,
        )
    return divided


def _read_voc(request: Request, root: Path, listing: Path | None = None) -> Subset:
    tree = request.tree
    homes = (tree.subfolder(root, f"{n}PNG") or voc_layout.folder(tree, root, n) for n in _MASKS)
    paired, by_class = (mask_files.read_voc(tree, root, listing, home) for home in homes)
    of_classes = {record.name: record for record in by_class.records}
    table = tree.file(root, *color_table.USUAL_FILES)
    colors = color_table.read(tree.use(table))[0] if table else {}
    numbers = {color: number for number, color in enumerate(colors)}

    def classified(record: Record) -> list[Box]:
        of_class = of_classes[record.name]
        file = tree.use(storage.locate(masks.mask_of(of_class).name))
        values, found = masks.read(of_class, as_colors=bool(colors)), _objects(record)
        for at, box in enumerate(found):
            patch = _patch(box)
            counts = masks.count_values(values[patch.window][patch.inside])
            value = max(counts, key=counts.__getitem__)
            if masks.is_color(value) and value not in numbers:
                raise UserError(
                    f"{file} has the colour {masks.show(value)}. Name its class in "
                    f"{table or root / 'labelmap.txt'}, in a line such as `sky,70,130,180`."
                )
            found[at] = box._replace(class_id=numbers.get(value, value))
        return found

    found = records.in_parallel(classified, paired.records)
    used = {box.class_id for each in found for box in each}
    classes.check_count(max(used, default=0), paired.source)
    names = {numbers[c]: name for c, name in colors.items() if c != _BLACK}
    if not names and (file := tree.file(root, "class_names.txt")):
        lines = user_files.filled_lines(tree.use(file))[1:]  # The first is the background.
        names = {number: classes.clean(line) for number, (_, line) in enumerate(lines, 1)}
    names = {n: name for n, name in names.items() if name not in color_table.IGNORED_NAMES}
    names = names or {number: str(number) for number in range(1, 1 + max(used, default=0))}
    # An object that lies on the background or on void has no class to learn.
    known = [[box for box in each if box.class_id in names] for each in found]
    if lost := sum(map(len, found)) - sum(map(len, known)):
        logger.warning("%s: %d object(s) have no class, and are not used.", paired.source, lost)
    return _dataset(request, paired, known, names)


def _dataset(
    request: Request, paired: Subset, found: list[list[Box]], names: dict[int, str]
) -> Subset:
    entries = []
    for record, objects in zip(paired.records, found, strict=True):
        mask = request.tree.use(storage.locate(masks.mask_of(record).name))
        entries.append((storage.locate(record.name), Annotation(str(mask), objects)))
    dataset = annotated.dataset(request, paired.source, entries, names)
    return dataclasses.replace(dataset, unreadable=paired.unreadable, category_ids=None)


def _objects(record: Record) -> list[Box]:
    return _boxes(record, _ids(record))


def _ids(record: Record) -> np.ndarray:
    """Returns each pixel's object number, from 1, with 0 for the background."""
    values, mask = masks.read(record), masks.mask_of(record)
    found = list(masks.count_values(values))
    with mask.source.open() as stored:
        has_void = stored.mode == "P" and _VOID - 1 not in found and len(found) > 2
    background = {0, _BLACK, _VOID_COLOR} | ({_VOID} if has_void else set())
    # Objects may fill an image, so only white and negative values are known to mean none.
    is_on_white = len(found) > 1 and found[-1] in _WHITES and found[0] not in background
    if found[0] < 0 or is_on_white:
        raise UserError(f"{mask.name} has no background of 0 or black. Save it with one.")
    boxes.check_count(len(found) - 1, mask.name)
    is_object = np.array([value not in background for value in found])
    return (is_object.cumsum(dtype=np.int32) * is_object)[np.searchsorted(found, values)]


def _boxes(record: Record, ids: np.ndarray) -> list[Box]:
    boxes.check_count(int(ids.max()), masks.mask_of(record).name)
    found = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(ids), 1):
        inside = ids[rows, columns] == number
        corners = columns.start, rows.start, columns.stop, rows.stop
        outline = outlines.from_patch(inside, corners[:2])
        found.append(Box(corners, 0, area=float(inside.sum()), outline=outline))
    return found


def _patch(box: Box) -> Patch:
    assert box.outline is not None
    return box.outline.patch((int(box.corners[2]), int(box.corners[3])))


def _is_scattered(box: Box) -> bool:
    return _regions(_patch(box).inside)[1] > 1


def _regions(inside: np.ndarray) -> tuple[np.ndarray, int]:
    return ndimage.label(inside, np.ones((3, 3)))  # Pixels that meet at a corner are connected.
