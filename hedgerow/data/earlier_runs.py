"""Finds the runs that a config learns from, and their images in today's data."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hedgerow.configs.compression import Distillation
from hedgerow.configs.task import TaskConfig
from hedgerow.data import digests, file_names, thumbnails
from hedgerow.data.members import SPLITS, Member
from hedgerow.data.split_file import Entry, SplitFile
from hedgerow.errors import UserError
from hedgerow.io import outputs, storage

# Of two perceptual hashes: 0.8 where nine bits of ten agree.
_LEAST_SIMILARITY, _LEAST_IF_NAMED_ALIKE, _MOST_USUAL, _A_TIE = 0.8, 0.5, 0.5, 0.03
_LEAST_FOR_USUAL, _USUAL_SAMPLE = 5, 64


def folders(config: TaskConfig) -> list[Path]:
    """Returns the runs that `config` takes its split or its weights from, and its teachers."""
    teachers = [each.teacher for each in config.techniques if isinstance(each, Distillation)]
    found = [storage.locate(config.split_from)] if config.split_from else []
    for source in filter(None, (config.init_checkpoint, *teachers)):
        # A scheme that no file system knows is a teacher's own.
        with contextlib.suppress(UserError):
            is_path = not source.startswith(("hf://", "stage://"))
            if is_path and (folder := _folder_of(storage.locate(source))):
                found.append(folder)
    return list(dict.fromkeys(found))


def group_rules(runs: Sequence[SplitFile], members: Sequence[Member]) -> list[str]:
    """Returns the values of `task.group_by` that the runs stated, and that may fit `members`."""
    present = {member.image_digest for member in members}
    return [
        run.group_by
        for run in runs
        if run.group_by not in ("auto", "none")
        # Any data has folders, which elsewhere may be its classes.
        if run.group_by != "folder" or any(entry.image_digest in present for entry in run.images)
    ]


def splits_of(members: Sequence[Member], entries: Sequence[Entry]) -> dict[Member, str]:
    """Returns the split that `entries` give each member that they know.

    A member is known by its bytes, or else as an altered copy, a sibling or of a stated group.
    Training counts before validation, and that before test.
    """
    entries = sorted(entries, key=lambda entry: -SPLITS.index(entry.split))
    by_digest: dict[str, str] = {entry.image_digest: entry.split for entry in entries}
    by_group = {entry.stated_group: entry.split for entry in entries if entry.stated_group}
    known = {m: by_digest[m.image_digest] for m in members if m.image_digest in by_digest}
    new = [member for member in members if member not in known]
    known |= {m: by_group[m.stated_group] for m in new if m.stated_group in by_group}
    old = [entry for entry in entries if entry.image_hash]
    for member, entry in _copies([member for member in new if member.image_hash], old):
        known[member] = min(entry.split, known.get(member, entry.split), key=SPLITS.index)
    return known


def absent(runs: Sequence[SplitFile], images: Sequence[Entry]) -> list[Entry]:
    """Returns what the runs have used, and `images` do not record, for a later run to know of."""
    recorded = {
        (entry.image_digest, split)
        for entry in images
        for split in SPLITS[SPLITS.index(entry.split) :]
    }
    seen = {(entry.image_digest, entry.split): entry for run in runs for entry in run.seen()}
    return [dataclasses.replace(seen[key], reason="absent") for key in seen if key not in recorded]


def _copies(new: Sequence[Member], old: Sequence[Entry]) -> Iterator[tuple[Member, Entry]]:
    """Pairs each of `new` with those of `old` that its hash or its name says it is made from."""
    if not new or not old:
        return
    namesakes = collections.defaultdict(list)
    for row, entry in enumerate(old):
        namesakes[file_names.original(file_names.stem(entry.file))].append(row)
    # Where many groups share a name, their run found that the name misleads.
    families = {
        name: [old[row] for row in rows]
        for name, rows in namesakes.items()
        if len({old[row].group for row in rows}) <= file_names.FEW_SIBLINGS
    }
    hashes = [member.image_hash for member in new], [entry.image_hash for entry in old]
    for member, similarities in zip(new, thumbnails.compare_hashes(*hashes), strict=True):
        name = file_names.original(file_names.stem(member.file))
        # Where all images look alike, as from a fixed camera, a hash alone tells nothing.
        usual = np.median(similarities[:: max(1, len(old) // _USUAL_SAMPLE)])
        is_telling = usual <= _MOST_USUAL or len(old) < _LEAST_FOR_USUAL
        least = np.full(len(old), _LEAST_SIMILARITY if is_telling else np.inf)
        least[namesakes[name]] = _LEAST_IF_NAMED_ALIKE
        alike = np.flatnonzero(similarities >= least)
        best = alike[similarities[alike] >= similarities[alike].max(initial=0) - _A_TIE]
        yield from ((member, old[row]) for row in best)
        yield from ((member, e) for e in families.get(name, ()) if _are_siblings(member, e))


def _are_siblings(member: Member, namesake: Entry) -> bool:
    """Whether a name says that it is derived, and no class tells the two images apart."""
    stems = map(file_names.stem, (member.file, namesake.file))
    labels = set(map(digests.label_part, (member.digest, namesake.digest)))
    is_derived = any(file_names.original(stem) != stem for stem in stems)
    return is_derived and (member.record.label is None or len(labels) == 1)


def _folder_of(path: Path) -> Path | None:
    """Returns the run or export that `path` is, or is a checkpoint or model file of."""
    if not path.is_dir():
        is_file = path.exists() or path.with_name(f"{path.name}.index").exists()
        return _folder_of(path.parent) if is_file else None
    path = path.parent if path.name == "best" else path
    return path if outputs.has_params(path) else None
