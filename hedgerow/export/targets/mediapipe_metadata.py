"""TensorFlow Lite's standard metadata, from which MediaPipe learns what each tensor is.

No package that installs beside TensorFlow has its schema, so the few tables are built here. Each
is a mapping from a field's place in `metadata_schema.fbs` to its value.
"""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np

KEY = "TFLITE_METADATA"
LABELS = "labels.txt"

Table = dict[int, Any]

_FEATURE, _IMAGE, _BOUNDING_BOX = 1, 2, 3
_RGB, _BOUNDARIES, _NORMALIZATION = 1, 1, 1
_AXIS_LABELS, _VALUE_LABELS = 2, 3


def build(outputs: Sequence[str]) -> bytes:
    """Builds the metadata of a file with these outputs, in this order."""
    # Pixels go in as they are: a mean of 0 and a deviation of 1.
    unchanged = {0: _NORMALIZATION, 1: {0: np.array([0], np.float32), 1: np.array([1], np.float32)}}
    image = _tensor("image", _IMAGE, {0: _RGB}) | {4: [unchanged]}
    corners = {0: np.array([0, 1, 2, 3], np.uint32), 1: _BOUNDARIES}
    # MediaPipe tells a detector's outputs apart by these names.
    known = {
        "probabilities": _tensor("probabilities", _FEATURE, {}, _AXIS_LABELS),
        "relative_boxes": _tensor("location", _BOUNDING_BOX, corners),
        "classes": _tensor("category", _FEATURE, {}, _VALUE_LABELS),
        "scores": _tensor("score", _FEATURE, {}),
        "num_detections": _tensor("number of detections", _FEATURE, {}),
    }
    subgraph = {2: [image], 3: [known[name] for name in outputs]}
    builder = flatbuffers.Builder()
    builder.Finish(_written(builder, {3: [subgraph], 7: "1.0.0"}), file_identifier=b"M001")
    return bytes(builder.Output())


def _tensor(name: str, kind: int, properties: Table, labels: int | None = None) -> Table:
    files = {6: [{0: LABELS, 2: labels}]} if labels else {}
    return {0: name, 3: {0: kind, 1: properties}, **files}


def _written(builder: flatbuffers.Builder, value: Any) -> int:
    """Writes a text, array, list or table, and returns its offset. A table's numbers are bytes."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_written(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {n: _written(builder, v) for n, v in value.items() if not isinstance(v, int)}
    builder.StartObject(max(value, default=-1) + 1)
    for place, field in value.items():
        if place in offsets:
            builder.PrependUOffsetTRelativeSlot(place, offsets[place], 0)
        else:
            builder.PrependUint8Slot(place, field, 0)
    return builder.EndObject()
