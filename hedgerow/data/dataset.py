"""A task's data: its sources, its classes and its splits. It needs no task and no TensorFlow."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hedgerow.configs.task import DataConfig, TaskConfig
from hedgerow.data import digests, earlier_runs, former_split, labels, split_file, splitting
from hedgerow.data.division import Division
from hedgerow.data.given import GivenSplits
from hedgerow.data.members import (
    SPLITS,
    TITLES,
    TRAIN,
    Member,
    Part,
    joined,
    members_of,
    with_digests,
)
from hedgerow.data.records import Subset
from hedgerow.data.split_file import Entry, SplitFile
from hedgerow.data.stored_split import StoredSplit
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)


class DataSet:
    """Reads only what it is asked for, and each file once.

    Without `task.split_from` it divides the data itself. With it, the images are those that the
    stored split lists.

    Args:
        config: The task's keys. What the data decides about its labels is written into them.
    """

    def __init__(self, config: TaskConfig) -> None:
        self.config, self.given = config, GivenSplits(config)
        self.scores_all_new = False
        """Whether to validate on every image that the stored split's run has not seen."""
        self._subsets: dict[str, Subset | None] = {}
        self._members: dict[str, list[Member]] = {}

    @functools.cached_property
    def labels(self) -> labels.Labels:
        return labels.for_task(self.config, self.given.has_several_sources)

    @functools.cached_property
    def class_names(self) -> list[str]:
        if self.config.class_names is not None:
            return self.config.class_names
        return self.labels.choose_names(self.leading_parts())

    def settle(self) -> None:
        """Writes the classes, and how the labels are stored, into the config."""
        self.labels.settle(self.leading_parts())
        self.config.class_names = self.class_names
        self.config.model.num_classes = len(self.class_names)

    def leading_params(self) -> DataConfig:
        """Training data, unless there is only validation data, as when given weights are scored."""
        training, validation = self.config.train_data, self.config.validation_data
        return validation if validation.input_path and not training.input_path else training

    def leading_parts(self) -> list[Part]:
        if not (parts := self.given.parts_at(self.leading_params())):
            raise UserError("there is no training data. Set task.train_data.input_path.")
        return parts

    def get(self, params: DataConfig) -> Subset | None:
        """The split that `params` describes, if there is one."""
        split = self.given.split_of(params)
        key = split or repr(params.as_dict())
        if key not in self._subsets:
            own = self.members(split) if split else members_of(self.given.parts_at(params))
            self._subsets[key] = subset = self.adapted(own) if own else None
            if subset and split:
                subset.unreadable = self._unreadable(split)
        return self._subsets[key]

    def every(self) -> dict[str, Subset]:
        """Each split that there is, by the name that messages give it."""
        found = ((split, self.get(self.given.params(split))) for split in SPLITS)
        return {TITLES[split]: subset for split, subset in found if subset}

    def members(self, split: str) -> list[Member]:
        """The images of one of the config's splits."""
        if split not in self._members:
            found = self._stored.members(split) if self._follows_stored else None
            self._members[split] = self._division.splits[split] if found is None else found
        return self._members[split]

    def adapted(self, members: Sequence[Member]) -> Subset:
        """`members` as one subset, with their labels checked and in the terms of the classes."""
        return joined(members, functools.partial(self.labels.adapt, names=self.class_names))

    def statistics(self, subset: Subset) -> dict[str, Any]:
        """How often each class occurs, as `classes`, and in what `unit`."""
        return self.labels.statistics(subset, self.class_names)

    def category_ids(self) -> dict[str, int]:
        """The data's own number for each class, if all its sources have the same."""
        first, *others = (part.subset.category_ids or {} for part in self.leading_parts())
        own = first if all(each == first for each in others) else {}
        return {name: own[name] for name in self.class_names if name in own}

    def review(self, also_used: Iterable[str] = ()) -> None:
        """Reads every split, and warns of classes that are never learnt and of unused files."""
        for note in self._notes_on_classes:
            logger.warning("%s", note)
        self.given.warn_of_unused_files(also_used)

    def digest(self, params: DataConfig) -> str:
        """A short text that changes with the split's images and labels."""
        subset, split = self.get(params), self.given.split_of(params)
        if self.has_former_split:
            return former_split.digest(subset.records if subset else [])
        own = self.members(split) if split else members_of(self.given.parts_at(params))
        return digests.of_bytes(" ".join(each.digest for each in with_digests(own)).encode())

    @property
    def has_former_split(self) -> bool:
        """Whether `task.split_from` is a run that was stored with no `split.json`."""
        return bool(self.config.split_from) and self._stored.file is None

    def changes(self, counts_new: bool = True) -> list[str]:
        """How the data differs from that of the stored split, in words."""
        return self._stored.changes(counts_new)

    def split_file(self) -> SplitFile:
        """The split that is in use, to be stored."""
        used = [(member, split, None) for split in SPLITS for member in self.members(split)]
        if self._follows_stored:
            stored = self._stored.file or SplitFile()
            unused, kept, notes = [], stored.left_out, stored.notes
        else:
            absent = (dataclasses.replace(each, reason="absent") for each in self._division.absent)
            unused, kept, notes = self._division.left_out, list(absent), self._division.notes
        entries = _entries([*used, *unused])
        return SplitFile(
            images=entries[: len(used)],
            left_out=entries[len(used) :] + kept,
            parts={split: self.given.params(split).split for split in SPLITS},
            notes=list(dict.fromkeys([*notes, *self._notes_on_classes])),
        )

    @functools.cached_property
    def _stored(self) -> StoredSplit:
        return StoredSplit(self.config, self.given)

    @property
    def _follows_stored(self) -> bool:
        return bool(self.config.split_from) and not self.scores_all_new

    @functools.cached_property
    def _division(self) -> Division:
        if not self.config.train_data.input_path:
            return Division({split: members_of(self.given.parts(split)) for split in SPLITS})
        folders = earlier_runs.folders(self.config)
        earlier = [entry for folder in folders for entry in _entries_in(folder)]
        classes_of = self.labels.classes_of
        return splitting.divide(self.config, self.given, classes_of, earlier, self.scores_all_new)

    @functools.cached_property
    def _notes_on_classes(self) -> list[str]:
        counts = {name: self.statistics(own)["classes"] for name, own in self.every().items()}
        trained = counts.pop(TITLES[TRAIN], None)
        unlearnt = [
            name
            for name in self.class_names
            if trained and not trained[name] and any(own[name] for own in counts.values())
        ]
        text = "Only the validation or test data has {}, which the model therefore cannot learn."
        return [f"{text.format(some(unlearnt, 20))} Add training examples."] if unlearnt else []

    def _unreadable(self, split: str) -> dict[str, str]:
        """The images that were given for `split` and are skipped. A hold-out has none."""
        found = {n: why for p in self.given.parts(split) for n, why in p.subset.unreadable.items()}
        stored = self._stored.file if self._follows_stored else None
        lost = (e for e in stored.left_out if e.reason == "unreadable") if stored else ()
        return found | {e.file or e.digest: "it is damaged" for e in lost if e.split == split}


def _entries(members: Sequence[tuple[Member, Any, Any]]) -> list[Entry]:
    """From each member, its split and why it is left out. One with no group gets its own."""
    with_digests([member for member, _, _ in members])
    first_free = 1 + max((member.group or 0 for member, _, _ in members), default=0)
    return [
        Entry(
            file=member.file,
            source=member.part.source,
            split=split,
            group=number if member.group is None else member.group,
            digest=member.digest,
            image_hash=member.image_hash,
            reason=reason,
        )
        for number, (member, split, reason) in enumerate(members, first_free)
    ]


def _entries_in(folder: Path) -> list[Entry]:
    """The images that the run in `folder` has used."""
    if stored := split_file.read(folder):
        return stored.seen()
    try:
        config = earlier_runs.config_of(folder)
        return DataSet(config).split_file().seen() if config.task_name else []
    except UserError as error:
        logger.warning(
            "%s has no split.json, and its data cannot be read, so images that it trained on may "
            "be held out here: %s",
            *(folder, error),
        )
        return []
