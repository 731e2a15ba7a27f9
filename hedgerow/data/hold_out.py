"""Chooses whole groups for validation, and cuts up a video that is too large to be one."""

import collections
import dataclasses
import hashlib
import math
import os
from collections.abc import Hashable, Sequence

import numpy as np

from hedgerow.data.groups import Groups
from hedgerow.data.records import Record
from hedgerow.inference import images

_NEARLY_ALL = 0.8
_STRETCHES = 10
_LEAST_IMAGES = 5


@dataclasses.dataclass(eq=False)
class Group:
    """Images that go into one split together."""

    size: int
    classes: collections.Counter[Hashable]
    """How many of its images show each class. None counts those that show none."""
    lot: bytes
    """Its place in the random order of the draw."""
    is_held: bool | None = None
    """None while it is undecided."""


def draw(groups: Sequence[Group], fraction: float) -> None:
    """Holds out about `fraction` of each class, by setting `is_held` of undecided groups.

    Each class keeps a training example. Classes are served from the rarest on (Sechidis et al.,
    2011), and a group counts towards the rarest class that it shows.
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
    """Returns an image's place in the draw: a hash, since NumPy's generators may change.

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


def stretches(groups: Groups, rows: Sequence[int], labels: Sequence[object]) -> list[list[int]]:
    """Cuts each group that has nearly all of `rows`, or of one label's, into stretches of rows.

    Args:
        groups: Those that the user stated are never cut.
        rows: The images that a hold-out is drawn from.
        labels: Each row's class if images have one each, and otherwise None.
    """
    label_of, totals = dict(zip(rows, labels, strict=True)), collections.Counter(labels)
    members = collections.defaultdict(list)
    for row in rows:
        members[groups.numbers[row]].append(row)
    found = []
    for own in (own for own in members.values() if len(own) >= _LEAST_IMAGES):
        counts = collections.Counter(label_of[row] for row in own).items()
        # A stretch ends when it has its share of any label that is found almost only here.
        shares = {k: n / _STRETCHES for k, n in counts if n > _NEARLY_ALL * totals[k]}
        is_most = len(own) > _NEARLY_ALL * len(rows)
        if (shares or is_most) and not groups.is_stated[own].any():
            cut = _joined(_pieces(groups, own), label_of, shares, len(own) / _STRETCHES)
            found += cut if len(cut) > 1 else []
    return found


def _pieces(groups: Groups, rows: list[int]) -> list[list[int]]:
    """Returns what no cut may divide, in order: short scenes, or images with their siblings."""
    sizes, pieces = np.bincount(groups.scenes[rows]), collections.defaultdict(list)
    for row in sorted(rows, key=groups.order.__getitem__):
        scene = groups.scenes[row]
        is_short = sizes[scene] <= len(rows) / _STRETCHES
        pieces[scene, None if is_short else groups.siblings[row]].append(row)
    return list(pieces.values())


def _joined(
    pieces: list[list[int]], label_of: dict[int, object], shares: dict[object, float], size: float
) -> list[list[int]]:
    found: list[list[int]] = [[]]
    counts = collections.Counter[object]()
    for piece in pieces:
        if len(found[-1]) >= size or any(n >= shares.get(k, size) for k, n in counts.items()):
            found.append([])
            counts.clear()
        found[-1] += piece
        counts.update(label_of[row] for row in piece)
    return found
