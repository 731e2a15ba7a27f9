"""Reads a folder of images with no labels, and leaves out those that the other splits have."""

import collections
import dataclasses
import logging
from collections.abc import Mapping

import numpy as np

from hedgerow.data import copies, digests, records, scenes, thumbnails
from hedgerow.data.readers import layout
from hedgerow.data.records import Record, Subset
from hedgerow.errors import UserError
from hedgerow.inference import images

logger = logging.getLogger(__name__)

_KEY = "task.unlabelled_data.input_path"


def read(
    path: str, labelled: Mapping[str, Subset], pixel_range: images.PixelRange, most_lost: float
) -> Subset:
    """Reads the images below `path` that no `labelled` split has, even as an altered copy."""
    folder = layout.existing(path, _KEY)
    if not folder.is_dir() or not (files := layout.files_below(folder)):
        raise UserError(f"{path} holds no images. Give a folder of them as {_KEY}.")
    subset = records.probed(path, [Record(str(file), images.File(str(file))) for file in files])
    splits = {record: name for name, each in labelled.items() for record in each.records}
    every, damaged = thumbnails.decode([*splits, *subset.records], pixel_range)
    subset.unreadable |= {each.name: why for each, why in damaged.items() if each not in splits}
    subset.records = [record for record in subset.records if record not in damaged]
    subset.report_unreadable(most_lost)
    known = _labelled_as(every, splits)
    counts = collections.Counter(known[record] for record in subset.records if record in known)
    listed = ", ".join(f"{counts[name]} in the {name} data" for name in labelled if counts[name])
    if not (new := [record for record in subset.records if record not in known]):
        raise UserError(
            f"every image of {path} has a label already: {listed}. Give a folder of other images "
            f"as {_KEY}."
        )
    logger.info(
        "Using %d unlabelled image(s)%s.", len(new), listed and f", and leaving out {listed}"
    )
    return dataclasses.replace(subset, records=new)


def _labelled_as(every: thumbnails.Thumbnails, splits: Mapping[Record, str]) -> dict[Record, str]:
    """Returns the split of each image that is one of `splits`, or a copy of one."""
    rows = [row for row, record in enumerate(every.records) if record in splits]
    originals = copies.of(rows, every, scenes.pairs(every, np.zeros((0, 2), int)))
    found = records.in_parallel(lambda record: digests.of_image(record.image), every.records)
    pairs = [*zip(rows, rows, strict=True), *originals.items()]
    by_digest = {found[row]: splits[every.records[original]] for row, original in pairs}
    own = zip(every.records, found, strict=True)
    return {record: by_digest[digest] for record, digest in own if digest in by_digest}
