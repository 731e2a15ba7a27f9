"""An image as a member of a data set: where it was found, and what it is known by."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from hedgerow.data import digests
from hedgerow.data.records import Record, Subset, in_parallel
from hedgerow.errors import some

TRAIN, VALIDATION, TEST = SPLITS = "train", "validation", "test"
TITLES = {TRAIN: "training", VALIDATION: "validation", TEST: "test"}
"""What messages call each split."""


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """What one source gives for one split, as it was read."""

    subset: Subset
    source: int
    """The source's number."""
    home: Path
    """The source's folder."""
    leading: Callable[[], Subset]
    """The same source's training data if it has any, and else `subset`."""

    @functools.cached_property
    def members(self) -> list["Member"]:
        return [Member(record, self) for record in self.subset.records]


@dataclasses.dataclass(slots=True, eq=False)
class Member:
    """One image. What is dear to work out is filled in once it is needed."""

    record: Record
    part: Part
    digest: str = ""
    group: int | None = None
    image_hash: str = ""
    """Its perceptual hash, if it has been decoded."""

    @property
    def file(self) -> str:
        return relative(self.record.name, self.part.home)

    @property
    def image_digest(self) -> str:
        return digests.image_part(self.digest)


def members_of(parts: Iterable[Part]) -> list[Member]:
    return [member for part in parts for member in part.members]


def joined(
    members: Sequence[Member], adapt: Callable[[Part, list[Record]], Subset] | None = None
) -> Subset:
    """`members` as one subset, in their order. `adapt` changes the records of each part first."""
    by_part: dict[Part, list[Member]] = {}
    for member in members:
        by_part.setdefault(member.part, []).append(member)
    subsets, records = [], {}
    for part, own in by_part.items():
        read = [member.record for member in own]
        subsets.append(
            adapt(part, read) if adapt else dataclasses.replace(part.subset, records=read)
        )
        records.update(dict(zip(own, subsets[-1].records, strict=True)))
    return dataclasses.replace(
        subsets[0],
        source=some(dict.fromkeys(subset.source for subset in subsets)),
        records=[records[member] for member in members],
        unreadable={name: why for each in subsets for name, why in each.unreadable.items()},
        sequential=all(subset.sequential for subset in subsets),
    )


def with_digests(members: Sequence[Member]) -> Sequence[Member]:
    """Fills in each member's digest, and returns the members."""

    def fill(member: Member) -> None:
        member.digest = digests.of_record(member.record, member.part.subset.classes)

    in_parallel(fill, [member for member in members if not member.digest])
    return members


def relative(name: str, home: Path) -> str:
    """The path from the folder `home` to the file `name`."""
    below = name.removeprefix(f"{home}/")
    return below if below != name or "://" in name else os.path.relpath(name, home)
