"""What an audit looks at, and what it reports."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hedgerow.data.members import relative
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
    home: Path = Path()
    """The data's folder."""

    def load(self, least_side: int | None = None) -> Image.Image:
        return images.load(self.record.image, 3, least_side, self.pixel_range)

    def seen_by(self, model: Model) -> Any:
        """Returns the model's result for this image."""
        # As an array, which has no orientation that could be applied a second time.
        return model.unfiltered(np.asarray(model.codec.resizing.load(self.record.image)))

    def finding(
        self,
        kind: str,
        score: float,
        details: Mapping[str, Any],
        draw: Callable[[], list[Image.Image]],
        place: str = "",
    ) -> "Finding":
        """Makes a finding about a label, which says where that label is written.

        `place` is that of one object. Without it, the finding has the place of the image's labels.
        """
        record = self.record
        place = place or (record.mask.name if record.mask else record.label_place)
        # Class folders and tfrecords have no file of labels.
        if place not in ("", record.name):
            short = relative(place, self.home)
            details = {**details, "place": place if short.startswith("..") else short}
        return Finding(kind, self.file, float(score), details, draw)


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

    @property
    def classes(self) -> list[str]:
        """The labelled and the suggested class, of those that it has."""
        return [self.details[key] for key in ("label", "suggested") if self.details.get(key)]

    def as_dict(self) -> dict[str, Any]:
        """Returns its line of `findings.jsonl`."""
        return {"kind": self.kind, "file": self.file, **self.details, "score": round(self.score, 4)}
