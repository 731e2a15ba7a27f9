"""Chooses whole groups for validation, with about the same share of each class."""

import collections
import dataclasses
import hashlib
import math
import os
from collections.abc import Hashable, Sequence

from hedgerow.data.records import Record
from hedgerow.inference import images


@dataclasses.dataclass(eq=False)
class Group:
    """Images that go into one split together."""

    size: int
    classes: collections.Counter[Hashable]
    """How many of its images show each class. None counts those that show none."""
    lot: bytes
    is_held: bool | None = None
    """None while it is open."""


def draw(groups: Sequence[Group], fraction: float) -> None:
    """Sets `is_held` of the open groups that it chooses. Each class keeps a training example.

    Classes are served from the rarest on (Sechidis et al., 2011), and a group counts towards the
    rarest class that it shows.
    """
    tally, counted, seen = _Tally(groups), set[Group](), 0
    for name in tally.classes_in_turn():
        own = [group for group in tally.groups_of[name] if group not in counted]
        counted.update(own)
        size, before = sum(g.size for g in own), sum(g.size for g in own if g.is_held)
        seen += size
        tally.held += before
        # Rounding the running total keeps the whole share right when classes are small.
        wanted = min(round(fraction * seen) - tally.held, math.ceil(fraction * size) - before)
        for group in sorted(own, key=lambda group: group.lot):
            if group.size < 2 * wanted and tally.can_spare(group):
                tally.hold(group)
                wanted -= group.size
        if fraction * tally.images[name] >= 1 and tally.trained[name] == tally.images[name]:
            tally.hold_smallest(name, fraction)


def lot(record: Record, index: int, seed: int) -> bytes:
    """Where an image stands in the draw: a hash, since NumPy's generators may change.

    A file goes by its name, so that runs on data that has grown hold out mostly the same images.
    """
    is_file = isinstance(record.image, images.File)
    identity = os.fsencode(os.path.basename(record.name)) if is_file else b"%d" % index
    return hashlib.blake2b(b"%d %s" % (seed, identity)).digest()


class _Tally:
    """Counts each class's images, and those of them that are left for training."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups_of: dict[Hashable, list[Group]] = collections.defaultdict(list)
        self.images, self.trained = collections.Counter[Hashable](), collections.Counter[Hashable]()
        self.held, self._total = 0, sum(group.size for group in groups)
        self._classes_mix = any(len(group.classes) > 1 for group in groups)
        for group in groups:
            self.images.update(group.classes)
            self.trained.update({} if group.is_held else group.classes)
            for name in group.classes:
                self.groups_of[name].append(group)

    def classes_in_turn(self) -> list[Hashable]:
        return sorted(self.images, key=lambda name: self._classes_mix and self.images[name])

    def can_spare(self, group: Group) -> bool:
        counts = group.classes.items()
        return group.is_held is None and all(self.trained[name] > n for name, n in counts)

    def hold(self, group: Group) -> None:
        group.is_held = True
        self.held += group.size
        self.trained.subtract(group.classes)

    def hold_smallest(self, name: Hashable, fraction: float) -> None:
        """Gives a class validation images although all its groups are larger than its share."""
        spare = filter(self.can_spare, self.groups_of[name])
        group = min(spare, key=lambda group: (group.size, group.lot), default=None)
        # Each of many rare classes could otherwise take a whole video away from training.
        most = 2 * fraction if self._classes_mix and self.held else max(0.5, fraction)
        if group and self.held + group.size <= most * self._total:
            self.hold(group)
