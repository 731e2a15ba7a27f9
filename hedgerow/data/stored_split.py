"""Gives each split the images that a run has stored for it, and tells what has changed since."""

import contextlib
import json
import logging
from collections.abc import Sequence

from hedgerow.configs.task import TaskConfig
from hedgerow.data import former_split, matching, split_file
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
)
from hedgerow.data.split_file import Entry
from hedgerow.errors import UserError, some
from hedgerow.io import outputs, storage

logger = logging.getLogger(__name__)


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
        """None if the stored split does not fit the data, which must then be divided anew."""
        if self.file is None:
            return self._former(split)
        if not self.file.images:
            return None
        if not self._is_as_stored(split) or not (entries := self.file.of(split)):
            own = members_of(self._given.parts(split))
            return own if split == TRAIN else self._unseen(own, split)
        found = self._paired(entries, split)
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
        return list(filter(None, found))

    def changes(self, counts_new: bool) -> list[str]:
        if self.file is None:
            return []
        # Test data that is named apart may change, since it sways nothing.
        splits = SPLITS if self._is_as_stored(TEST) else (TRAIN, VALIDATION)
        stored = [*self.file.images, *(e for e in self.file.left_out if e.reason != "absent")]
        # One file may be listed twice, or in two splits.
        entries = {(entry.source, entry.file): entry for entry in stored if entry.split in splits}
        found = (member for split in splits for member in members_of(self._given.parts(split)))
        members = {(each.part.source, each.file): each for each in with_digests(list(found))}
        return matching.changes(list(entries.values()), list(members.values()), counts_new)

    def _is_as_stored(self, split: str) -> bool:
        """False where the config names the split's images itself."""
        params = self._given.params(split)
        is_apart = split != TRAIN and params.input_path
        return bool(self.file and params.split == self.file.parts.get(split) and not is_apart)

    def _paired(self, entries: Sequence[Entry], split: str) -> list[Member | None]:
        """Looks where the images should be first, so that scoring reads no training image."""
        others = [each for each in SPLITS if each != split and self._is_as_stored(each)]
        members: list[Member] = []
        for place in (split, *others):
            own, names = members_of(self._given.parts(place)), {entry.file for entry in entries}
            named = {member for member in own if member.file in names}
            for is_named in (True, False):
                members += with_digests([each for each in own if (each in named) == is_named])
                if None not in (found := matching.paired(entries, members)):
                    return found
        return found

    def _unseen(self, members: list[Member], split: str) -> list[Member]:
        """Those that the run has not trained on. A split that is asked for may be all such."""
        assert self.file is not None
        trained = {entry.image_digest for entry in self.file.seen() if entry.split == TRAIN}
        unused = {e.image_digest for e in self.file.left_out if e.split == split}
        members = [each for each in with_digests(members) if each.image_digest not in unused]
        kept = [member for member in members if member.image_digest not in trained]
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
        held = former_split.held_rows(records, config.validation_fraction, config.validation_seed)
        if split == TRAIN:
            return [member for row, member in enumerate(every) if row not in held]
        digest = former_split.digest([records[row] for row in sorted(held)])
        with contextlib.suppress(OSError, ValueError, KeyError):
            results = json.loads((self._folder / outputs.RESULTS).read_bytes())
            if results["validation_digest"] != digest:
                logger.warning(
                    "%s has no split.json, and files have joined or left its data. So it may have "
                    "trained on some of the images that are held out now.",
                    self._folder,
                )
        return [every[row] for row in sorted(held)]
