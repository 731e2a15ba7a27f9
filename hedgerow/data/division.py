"""The images of each split, and their groups, while they are being divided."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence

from hedgerow.data import groups
from hedgerow.data.members import SPLITS, Member, with_hashes
from hedgerow.data.split_file import Reason

logger = logging.getLogger(__name__)


class Division:
    """Decodes and groups the members of `splits`, which can then be moved or left out.

    Args:
        splits: The members of each split, with their digests and stated groups.
        group_by: The rule that gave the stated groups. With `none`, no images are compared.
        most_unreadable: The share of a split's images that may be left out as damaged.
    """

    def __init__(
        self, splits: dict[str, list[Member]], group_by: str, most_unreadable: float
    ) -> None:
        self.splits, self.group_by = splits, group_by
        self.left_out: list[tuple[Member, str, Reason]] = []
        """Each with the split that it was given in."""
        self.earlier: dict[Member, str] = {}
        """The split of each member that an earlier run had, and that keeps it."""
        self.notes: list[str] = []
        self._decode(most_unreadable)
        self.by_row = sorted(self.members(), key=lambda member: not member.image_hash)
        """Those with thumbnails come first, so that one row number serves for all."""
        self._rows = {member: row for row, member in enumerate(self.by_row)}
        if group_by == "none":
            self.groups = groups.singles(len(self.by_row))
        else:
            self.groups = groups.find(self.by_row, self.thumbnails)
        for member, number in zip(self.by_row, self.groups.numbers.tolist(), strict=True):
            member.group = number

    def members(self, *splits: str) -> list[Member]:
        """Returns the members of `splits`, or of all. One that is in two is given once."""
        return list(dict.fromkeys(m for split in splits or SPLITS for m in self.splits[split]))

    def rows(self, members: Iterable[Member]) -> list[int]:
        """Returns where `members` stand in `thumbnails` and in the arrays of `groups`."""
        return [self._rows[member] for member in members]

    def move(self, members: Sequence[Member], source: str, goal: str) -> None:
        self._remove(members, source)
        self.splits[goal] = list(dict.fromkeys([*self.splits[goal], *members]))

    def leave_out(self, members: Sequence[Member], split: str, reason: Reason) -> None:
        self._remove(members, split)
        self.left_out += [(member, split, reason) for member in members]

    def note(self, text: str, examples: str = "") -> None:
        """Warns, and keeps `text` for the reports. Only the warning names files."""
        self.notes.append(text)
        logger.warning("%s%s", text, examples and f" Among them: {examples}.")

    def _remove(self, members: Sequence[Member], split: str) -> None:
        leaving = set(members)
        self.splits[split] = [member for member in self.splits[split] if member not in leaving]

    def _decode(self, most_unreadable: float) -> None:
        self.thumbnails, damaged = with_hashes([] if self.group_by == "none" else self.members())
        for split in SPLITS:
            lost = [member for member in self.splits[split] if member.record in damaged]
            self.leave_out(lost, split, "unreadable")
            for member in lost:
                member.part.subset.unreadable[member.record.name] = damaged[member.record]
            for part in dict.fromkeys(member.part for member in lost):
                kept = [record for record in part.subset.records if record not in damaged]
                dataclasses.replace(part.subset, records=kept).report_unreadable(most_unreadable)
