"""Gives each split the images that a run has stored for it, and tells what has changed since."""

import collections
import contextlib
import json
import logging
import math
import os
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence

from hedgerow.configs.task import TaskConfig
from hedgerow.data import earlier_runs, hold_out, split_file
from hedgerow.data.given import GivenSplits
from hedgerow.data.members import (
    SPLITS,
    TEST,
    TITLES,
    TRAIN,
    VALIDATION,
    Member,
    members_of,
    with_digests,
    with_hashes,
)
from hedgerow.data.records import Record
from hedgerow.data.split_file import Entry, SplitFile
from hedgerow.errors import UserError, some
from hedgerow.io import outputs, storage

logger = logging.getLogger(__name__)

_Key = Callable[[Entry | Member], Hashable]
# From the surest on, since one picture may be in the data twice, and with two labels.
_SAME_IMAGE: tuple[_Key, ...] = (
    lambda each: (each.digest, each.file),
    lambda each: each.digest,
    lambda each: each.image_digest,
)


class StoredSplit:
    """The split in the folder `task.split_from`, on the data that the config names."""

    def __init__(self, config: TaskConfig, given: GivenSplits) -> None:
        self._config, self._given = config, given
        self._folder = storage.locate(config.split_from or "")
        self.file = split_file.read(self._folder)
        """None for a run that was stored without one."""
        if self.file is None and not outputs.has_params(self._folder):
            raise UserError(
                f"{self._folder} has no {outputs.SPLIT}. Give a run or the output of `hedgerow "
                "data` as task.split_from, or remove that key."
            )

    def members(self, split: str) -> list[Member] | None:
        """Returns one split's images, or None if none is left and the data must be divided anew."""
        if self.file is None:
            return self._former(split)
        if not self.file.images:
            return None
        if not self._is_as_stored(split) or not (entries := self.file.of(split)):
            own = members_of(self._given.parts(split))
            return own if split == TRAIN else self._unseen(own, split)
        found = self._find(entries, split)
        lost = [entry.file for entry, member in zip(entries, found, strict=True) if not member]
        if len(lost) == len(entries):
            logger.warning(
                "The data has none of the %s images of %s as they were, so it is divided anew.",
                *(TITLES[split], self._folder),
            )
            return None
        if lost:
            logger.warning(
                "%d of the %d %s images of %s are gone or changed, and are not used%s.",
                *(len(lost), len(entries), TITLES[split], self._folder),
                f": {some(lost, 3)}" if all(lost) else "",
            )
        for entry, member in zip(entries, found, strict=True):
            if member:
                member.group, member.image_hash = entry.group, entry.image_hash
                member.stated_group = entry.stated_group
        return list(filter(None, found))

    def changes(self, counts_new: bool) -> list[str]:
        """Says how the data differs from the stored split's. A move or a new name is no change."""
        if self.file is None:
            return []
        # Test data that is named apart may change, since it sways nothing.
        splits = SPLITS if self._is_as_stored(TEST) else (TRAIN, VALIDATION)
        stored = [*self.file.images, *(e for e in self.file.left_out if e.reason != "absent")]
        # One file may be listed twice, or in two splits.
        entries = list({(e.source, e.file): e for e in stored if e.split in splits}.values())
        members = list({(m.part.source, m.file): m for m in self._members_in(splits)}.values())
        found = _paired(entries, members, (*_SAME_IMAGE, lambda each: each.file))
        kinds = collections.defaultdict(list)
        for entry, member in zip(entries, found, strict=True):
            if member is None:
                kinds["are gone"].append(entry.file)
            elif member.image_digest != entry.image_digest:
                kinds["have other pixels"].append(member.file)
            elif member.digest != entry.digest:
                kinds["have other labels"].append(member.file)
        taken = set(found)
        kinds["are new"] = [member.file for member in members if counts_new and member not in taken]
        return [
            f"{len(own)} image(s) {kind} ({some(own, 2)})" for kind, own in kinds.items() if own
        ]

    def check_reuse(self, used: Sequence[Entry], earlier: Sequence[SplitFile]) -> list[str]:
        """Checks that a new run, which learns from the `earlier` ones, may take this split.

        Returns:
            A note on the images of the data that the split does not list, if there are any.
        """
        assert self.file is not None
        own = {entry.image_digest for entry in self.file.seen() if entry.split == TRAIN}
        trained = (entry for run in earlier for entry in run.seen() if entry.split == TRAIN)
        scored = {entry.image_digest for entry in used if entry.split != TRAIN}
        members = self._members_in(SPLITS)
        if leaked := earlier_runs.splits_of(
            [member for member in members if member.image_digest in scored],
            [entry for entry in trained if entry.image_digest not in own],
        ):
            raise UserError(
                f"the split of {self._folder} scores {len(leaked)} image(s) that the first weights "
                f"or a teacher were trained on, such as {some((m.file for m in leaked), 2)}. "
                "Remove task.split_from, and those images keep the split that they had."
            )
        listed = {entry.image_digest for entry in (*used, *self.file.left_out)}
        if not (unlisted := sum(member.image_digest not in listed for member in members)):
            return []
        note = f"{unlisted} image(s) are not used, since the stored split does not list them."
        logger.warning("%s To train on them too, set task.split_from=null.", note)
        return [note]

    def _members_in(self, splits: Iterable[str]) -> Sequence[Member]:
        return with_digests(members_of(part for s in splits for part in self._given.parts(s)))

    def _is_as_stored(self, split: str) -> bool:
        """Whether the stored images count. They do not where the config names others itself."""
        params = self._given.params(split)
        is_apart = split != TRAIN and params.input_path
        return bool(self.file and params.split == self.file.parts.get(split) and not is_apart)

    def _find(self, entries: Sequence[Entry], split: str) -> list[Member | None]:
        """Finds each entry's image, looking first where it was, so that scoring reads no other."""
        others = [each for each in SPLITS if each != split and self._is_as_stored(each)]
        members: list[Member] = []
        for place in (split, *others):
            own, names = members_of(self._given.parts(place)), {entry.file for entry in entries}
            named = {member for member in own if member.file in names}
            for is_named in (True, False):
                members += with_digests([each for each in own if (each in named) == is_named])
                if None not in (found := _paired(entries, members)):
                    return found
        return found

    def _unseen(self, members: list[Member], split: str) -> list[Member]:
        """Drops the members that the run has trained on, unless the user asks for just those."""
        assert self.file is not None
        left_out = (e for e in self.file.left_out if e.split == split and e.reason != "absent")
        unused = {entry.image_digest for entry in left_out}
        members = [each for each in with_digests(members) if each.image_digest not in unused]
        hashed = {entry.image_digest for entry in self.file.seen() if entry.image_hash}
        with_hashes([each for each in members if hashed and each.image_digest not in hashed])
        known = earlier_runs.splits_of(members, self.file.seen())
        kept = [member for member in members if known.get(member) != TRAIN]
        if not kept and self._is_as_stored(split):
            return []
        if len(kept) < len(members):
            logger.warning(
                "%s trained on %d of the %s images%s.",
                *(self._folder, len(members) - len(kept), TITLES[split]),
                ", which are left out" if kept else ", so that score means little",
            )
        return kept or members

    def _former(self, split: str) -> list[Member]:
        config, parts = self._config, self._given.parts
        holds_out = config.validation_fraction and config.train_data.input_path
        if split == TEST or not holds_out or parts(VALIDATION):
            return members_of(parts(split))
        every = members_of(parts(TRAIN))
        records = [member.record for member in every]
        held = _former_hold_out(records, config.validation_fraction, config.validation_seed)
        if split == TRAIN:
            return [member for row, member in enumerate(every) if row not in held]
        digest = former_digest([records[row] for row in sorted(held)])
        with contextlib.suppress(OSError, ValueError, KeyError):
            results = json.loads((self._folder / outputs.RESULTS).read_bytes())
            if results["validation_digest"] != digest:
                logger.warning(
                    "%s has no split.json, and files have joined or left its data. So it may have "
                    "trained on some of the images that are held out now.",
                    self._folder,
                )
        return [every[row] for row in sorted(held)]


def _paired(
    entries: Sequence[Entry], members: Sequence[Member], keys: Iterable[_Key] = _SAME_IMAGE
) -> list[Member | None]:
    """Returns for each of `entries` a member of its own that is the same image, or None."""
    found: list[Member | None] = [None] * len(entries)
    for key in keys:
        if None not in found:
            break
        free, taken = collections.defaultdict(list), set(found)
        for member in reversed(members):
            if member not in taken:
                free[key(member)].append(member)
        for row, entry in enumerate(entries):
            if found[row] is None and (same := free.get(key(entry))):
                found[row] = same.pop()
    return found


def _former_hold_out(records: Sequence[Record], fraction: float, seed: int) -> set[int]:
    """Returns the rows that a run with no `split.json` validated on. It must never change."""
    by_label = collections.defaultdict(list)
    for index, record in enumerate(records):
        by_label[record.label].append(index)
    held: set[int] = set()
    seen = 0
    for members in by_label.values():
        seen += len(members)
        most = min(math.ceil(fraction * len(members)), len(members) - 1)
        count = min(round(fraction * seen) - len(held), most)
        members.sort(key=lambda index: hold_out.lot(records[index], index, seed))
        held.update(members[:count])
    return held


def former_digest(records: Sequence[Record]) -> str:
    """Returns the digest that a run with no `split.json` has of a split: of the names only."""
    names = "/".join(os.path.basename(record.name) for record in records)
    return f"{len(records)}/{zlib.crc32(os.fsencode(names)):08x}"
