"""Compares all the images of a data set with each other."""

import dataclasses
from collections.abc import Iterable, Sequence

from hedgerow.configs.task import TaskConfig
from hedgerow.data import groups, intensity, stated_groups, thumbnails
from hedgerow.data.division import Division
from hedgerow.data.members import Member, with_digests
from hedgerow.data.thumbnails import Thumbnails
from hedgerow.inference import images

# Beyond this, tfrecords are compared by their checksums, which takes no decoding.
_MOST_PACKED_TO_DECODE = 20_000


class Comparison:
    """Gives each member of `division` its digest, hash and group, and leaves out damaged ones."""

    def __init__(self, division: Division, config: TaskConfig) -> None:
        every = with_digests(division.members())
        compared = every if config.group_by != "none" else []
        decoded = [member for member in compared if _is_worth_decoding(member, len(every))]
        self.thumbnails = _decode(decoded, division, config.max_unreadable_fraction)
        self.members = sorted(division.members(), key=lambda member: not member.image_hash)
        """Those with thumbnails come first, so that one row number serves for all."""
        self._rows = {member: row for row, member in enumerate(self.members)}
        if compared:
            stated = stated_groups.groups_of(self.members, config.group_by)
            self.groups = groups.find(self.members, self.thumbnails, stated)
        else:
            self.groups = groups.singles(len(self.members))
        for member, number in zip(self.members, self.groups.numbers.tolist(), strict=True):
            member.group = number

    def rows(self, members: Iterable[Member]) -> list[int]:
        """Where `members` stand in `thumbnails` and in the arrays of `groups`."""
        return [self._rows[member] for member in members]


def _is_worth_decoding(member: Member, count: int) -> bool:
    """An array's images are tiny, and are alike by chance."""
    image = member.record.image
    is_few = count <= _MOST_PACKED_TO_DECODE and not isinstance(image, images.Row)
    return isinstance(image, images.File) or is_few


def _decode(members: Sequence[Member], division: Division, most_lost: float) -> Thumbnails:
    records = [member.record for member in members]
    found, damaged = thumbnails.decode(records, intensity.range_of(records))
    whole = [member for member in members if member.record not in damaged]
    for member, image_hash in zip(whole, found.hashes(), strict=True):
        member.image_hash = image_hash
    for split, own in list(division.splits.items()):
        lost = [member for member in own if member.record in damaged]
        division.leave_out(lost, split, "unreadable")
        for member in lost:
            member.part.subset.unreadable[member.record.name] = damaged[member.record]
        for part in dict.fromkeys(member.part for member in lost):
            kept = [record for record in part.subset.records if record not in damaged]
            dataclasses.replace(part.subset, records=kept).report_unreadable(most_lost)
    return found
