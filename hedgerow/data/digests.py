"""Digests of an image and of its labels, by which a run knows its data wherever that is moved.

Runs store them, so what goes into a digest must never change.
"""

import hashlib
from collections.abc import Iterator, Mapping

import numpy as np

from hedgerow.data.cache import until_changed
from hedgerow.data.records import Objects, Record
from hedgerow.inference import images

# A shape keeps its digest in a format with other units. The offset keeps round numbers away from
# the edge of a step, where the last bit would decide.
_STEPS_IN_A_PIXEL, _OFFSET = 8, 0.381966
_DIGITS = 16


def of_record(record: Record, names: Mapping[int, str] | None) -> str:
    """Returns the image's digest, a dash, and that of its labels. `names` has each id's class."""
    return f"{of_image(record.image)}-{of_bytes(repr(_labels(record, names or {})).encode())}"


def image_part(digest: str) -> str:
    return digest.partition("-")[0]


def label_part(digest: str) -> str:
    return digest.partition("-")[2]


@until_changed
def of_image(source: images.Source) -> str:
    """Returns the digest of a file's bytes or an array's pixels, or "" if it is unreadable."""
    if (checksum := getattr(source, "checksum", None)) is not None:
        return f"{checksum:0{_DIGITS}x}"
    if isinstance(source, images.Row):
        return of_bytes(source.array[source.row].tobytes())
    return _of_content(source)


def of_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


def in_steps(pixels: np.ndarray) -> np.ndarray:
    """Rounds coordinates to the whole numbers that go into a digest."""
    return np.floor(pixels * _STEPS_IN_A_PIXEL + _OFFSET).astype("<i8")


def _of_content(source: images.Source) -> str:
    try:
        if hasattr(source, "encoded"):
            return of_bytes(source.encoded())
        return of_bytes(source.open().tobytes())
    except images.UNREADABLE:
        return ""


def _labels(record: Record, names: Mapping[int, str]) -> list[str]:
    if record.mask is not None:
        return [_of_content(record.mask.source), *(f"{n} {names[n]}" for n in sorted(names))]
    labels = [names.get(number, str(number)) for number in record.class_ids()]
    if record.objects is None:
        return sorted(labels)
    return sorted(map(" ".join, zip(labels, _shapes(record.objects), strict=True)))


def _shapes(objects: Objects) -> Iterator[str]:
    columns = [objects.boxes, objects.crowd, objects.difficult]
    if objects.keypoints is not None:
        columns += list(objects.keypoints.swapaxes(0, 1))
    rows = in_steps(np.column_stack(columns)).tolist()
    for number, row in enumerate(rows):
        mask = None if objects.masks is None else objects.masks[number]
        yield f"{row} {of_bytes(mask.outline.as_bytes(mask.size))}" if mask else str(row)
