"""What an audit looks at, and what it reports."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from hedgerow.data.records import Record
from hedgerow.inference import images
from hedgerow.inference.model import Model


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Item:
    """One image of the data."""

    file: str
    """Relative to the data's folder."""
    split: str
    record: Record
    pixel_range: images.PixelRange = images.WHOLE_RANGE

    def load(self, least_side: int | None = None) -> Image.Image:
        return images.load(self.record.image, 3, least_side, self.pixel_range)

    def seen_by(self, model: Model) -> Any:
        """Returns the model's result for this image."""
        # As an array, which has no orientation that could be applied a second time.
        return model.unfiltered(np.asarray(model.codec.resizing.load(self.record.image)))


@dataclasses.dataclass(frozen=True)
class Finding:
    """One thing that looks wrong in the data."""

    kind: str
    file: str
    score: float
    """From 0 to 1. It orders the findings of one kind, and is no calibrated probability."""
    details: Mapping[str, Any]
    draw: Callable[[], list[Image.Image]] = list
    """Called only for the findings that the page has room for."""

    def as_dict(self) -> dict[str, Any]:
        """Returns its line of `findings.jsonl`."""
        return {"kind": self.kind, "file": self.file, **self.details, "score": round(self.score, 4)}
