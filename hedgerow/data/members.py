"""An image as a member of a data set: where it was found, and what it is known by."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from hedgerow.data import digests, intensity, thumbnails
from hedgerow.data.records import Record, Subset, in_parallel
from hedgerow.data.thumbnails import Thumbnails
from hedgerow.errors import some
from hedgerow.inference import images

TRAIN, VALIDATION, TEST = SPLITS = "train", "validation", "test"
TITLES = {TRAIN: "training", VALIDATION: "validation", TEST: "test"}
"""What messages call each split."""
# Beyond this, tfrecords are compared by their checksums, which takes no decoding.
_MOST_PACKED_TO_DECODE = 20_000


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """What one source gives for one split, as it was read."""

    subset: Subset
    source: int
    """The source's number."""
    home: Path
    """The source's folder."""
    leading: Callable[[], Subset]
    """Returns the same source's training data if it has any, and else `subset`."""

    @functools.cached_property
    def members(self) -> list["Member"]:
        return [Member(record, self) for record in self.subset.records]


@dataclasses.dataclass(slots=True, eq=False)
class Member:
    """One image of a data set. Its digest, group and hash are filled in once they are needed."""

    record: Record
    part: Part
    digest: str = ""
    group: int | None = None
    image_hash: str = ""
    """Its perceptual hash, if it has been decoded."""
    stated_group: str = ""
    """A digest of what `task.group_by` says of it, if anything."""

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
    """Joins `members` into a subset, in their order. `adapt` converts each part's records first."""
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


def with_hashes(members: Sequence[Member]) -> tuple[Thumbnails, dict[Record, str]]:
    """Fills in the members' perceptual hashes. Returns their thumbnails, and the damaged images."""

    def is_worth_decoding(image: images.Source) -> bool:
        # An array's images are tiny, and are alike by chance.
        is_few = len(members) <= _MOST_PACKED_TO_DECODE and not isinstance(image, images.Row)
        return isinstance(image, images.File) or is_few

    chosen = [member for member in members if is_worth_decoding(member.record.image)]
    records = [member.record for member in chosen]
    found, damaged = thumbnails.decode(records, intensity.range_of(records))
    whole = [member for member in chosen if member.record not in damaged]
    for member, image_hash in zip(whole, found.hashes(), strict=True):
        member.image_hash = image_hash
    return found, damaged


def relative(name: str, home: Path) -> str:
    """Returns the path from the folder `home` to the file `name`."""
    below = name.removeprefix(f"{home}/")
    return below if below != name or "://" in name else os.path.relpath(name, home)
