"""`split.json`, which lists a run's images with the split that each is in."""

import dataclasses
import json
from pathlib import Path
from typing import Literal

import pydantic

from hedgerow import versions
from hedgerow.data import digests
from hedgerow.errors import UserError
from hedgerow.io import files
from hedgerow.io.outputs import SPLIT

Reason = Literal["copy", "unreadable", "absent"]
"""`absent` is for an image that only an earlier run had, which the weights have still seen."""


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One image's line in `split.json`."""

    file: str = ""
    """Relative to its source. An export leaves it out."""
    source: int
    split: Literal["train", "validation", "test"]
    group: int
    digest: str
    image_hash: str = ""
    stated_group: str = ""
    """A digest of what `task.group_by` says of it, such as its patient. An export leaves it out."""
    reason: Reason | None = None
    """Why it is left out, if it is."""

    @property
    def image_digest(self) -> str:
        return digests.image_part(self.digest)


@dataclasses.dataclass(frozen=True)
class SplitFile:
    """A division of data into splits. An empty one stands for a split that is kept secret."""

    images: list[Entry] = dataclasses.field(default_factory=list)
    left_out: list[Entry] = dataclasses.field(default_factory=list)
    parts: dict[str, str] = dataclasses.field(default_factory=dict)
    """Each split's `split` key, by which a later command tells that it is asked for another."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """What a reader of the scores must know of the split. They name no file."""
    group_by: str = "auto"
    """The rule that the images were grouped by, which a run that starts from this one keeps."""
    is_private: bool = False
    """Whether the run is differentially private, so that no public run may list its images."""

    def of(self, split: str) -> list[Entry]:
        """Returns the images of one split."""
        return [entry for entry in self.images if entry.split == split]

    def seen(self) -> list[Entry]:
        """Returns the images that the run, or one that it started from, has used."""
        return self.images + [entry for entry in self.left_out if entry.reason == "absent"]

    def summary(self) -> dict[str, object]:
        """Returns the `data` block of `results.json` and `report.json`."""
        return {
            "images": len(self.images),
            "groups": len({entry.group for entry in self.images}),
            "copies_left_out": sum(entry.reason == "copy" for entry in self.left_out),
            "notes": self.notes,
        }

    def without_names(self) -> "SplitFile":
        """Returns a copy to pass on with an export. A name may tell whom a photo shows."""
        images, left_out = (
            [dataclasses.replace(entry, file="", stated_group="") for entry in entries]
            for entries in (self.images, self.left_out)
        )
        return dataclasses.replace(self, images=images, left_out=left_out)

    def write(self, folder: Path) -> None:
        """Stores it with a line for each image, so that it can be searched and compared."""
        keys = "parts", "notes", "group_by", "is_private"
        head = versions.SPLIT.stamp({key: getattr(self, key) for key in keys})
        blocks = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
        for key, entries in (("images", self.images), ("left_out", self.left_out)):
            lines = ",".join(f"\n  {_line(entry)}" for entry in entries)
            blocks.append(f' "{key}": [{lines}\n ]')
        files.write_text(folder / SPLIT, "{\n" + ",\n".join(blocks) + "\n}\n")


def read(folder: Path) -> SplitFile | None:
    """Reads the `split.json` in `folder`, or returns None if there is none."""
    path = folder / SPLIT
    if not path.exists():
        return None
    try:
        values = versions.SPLIT.upgrade(json.loads(path.read_bytes()), path)
        return pydantic.TypeAdapter(SplitFile).validate_python(values)
    except UserError:
        raise
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f"{path} is cut short or damaged. Restore it as it was written.") from None


def summary(folder: Path) -> dict[str, object]:
    """Returns the `data` block of the results in `folder`, or nothing if it has no split."""
    stored = read(folder)
    return {"data": stored.summary()} if stored and stored.images else {}


def _line(entry: Entry) -> str:
    values = ((name, getattr(entry, name)) for name in Entry.__annotations__)
    return json.dumps({name: value for name, value in values if value not in ("", None)})
