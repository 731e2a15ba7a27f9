"""The images of each split, while they are being divided."""

import dataclasses
import logging
from collections.abc import Sequence

from hedgerow.data.members import SPLITS, Member
from hedgerow.data.split_file import Entry, Reason

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class Division:
    """The members of each split, and what is not used."""

    splits: dict[str, list[Member]]
    left_out: list[tuple[Member, str, Reason]] = dataclasses.field(default_factory=list)
    """Each with the split that it was given in."""
    earlier: dict[Member, str] = dataclasses.field(default_factory=dict)
    """The split of each member that an earlier run had, and that keeps it."""
    absent: list[Entry] = dataclasses.field(default_factory=list)
    """The images of earlier runs that this data no longer has."""
    notes: list[str] = dataclasses.field(default_factory=list)

    def members(self, *splits: str) -> list[Member]:
        """Those of `splits`, or of all. One that is in two is given once."""
        return list(dict.fromkeys(m for split in splits or SPLITS for m in self.splits[split]))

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
