"""Finds the images of a stored split in today's data, wherever they have been moved."""

import collections
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np

from hedgerow.data import file_names, neighbours
from hedgerow.data.members import SPLITS, Member
from hedgerow.data.split_file import Entry
from hedgerow.errors import some

# Of two perceptual hashes: 0.8 where nine bits of ten agree.
_LEAST_SIMILARITY, _LEAST_IF_NAMED_ALIKE, _MOST_USUAL, _A_TIE = 0.8, 0.5, 0.5, 0.03
_CANDIDATES, _USUAL_SAMPLE = 5, 64

_Key = Callable[[Entry | Member], Hashable]
# From the surest on, since one picture may be in the data twice, and with two labels.
_SAME_IMAGE: tuple[_Key, ...] = (
    lambda each: (each.digest, each.file),
    lambda each: each.digest,
    lambda each: each.image_digest,
)


def paired(
    entries: Sequence[Entry], members: Sequence[Member], keys: Iterable[_Key] = _SAME_IMAGE
) -> list[Member | None]:
    """For each of `entries`, a member of its own that is the same image, if there is one."""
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


def changes(entries: Sequence[Entry], members: Sequence[Member], counts_new: bool) -> list[str]:
    """How `members` differ from `entries`, in words. A move or a new name is no change."""
    found = paired(entries, members, (*_SAME_IMAGE, lambda each: each.file))
    pairs, taken = [(e, m) for e, m in zip(entries, found, strict=True) if m], set(found)
    kinds = {
        "have other pixels": [m.file for e, m in pairs if e.image_digest != m.image_digest],
        "have other labels": [
            m.file for e, m in pairs if e.image_digest == m.image_digest and e.digest != m.digest
        ],
        "are gone": [e.file for e, m in zip(entries, found, strict=True) if not m],
        "are new": [m.file for m in members if counts_new and m not in taken],
    }
    return [f"{len(own)} image(s) {kind} ({some(own, 2)})" for kind, own in kinds.items() if own]


def earlier_splits(
    entries: Sequence[Entry], members: Sequence[Member]
) -> tuple[dict[Member, str], list[Entry]]:
    """The split that each known member had, and the entries that are no member.

    An image that was in two splits counts as in the earlier of them. One that has been saved anew
    is known by its perceptual hash.
    """
    entries = sorted(entries, key=lambda entry: -SPLITS.index(entry.split))
    by_digest: dict[str, str] = {entry.image_digest: entry.split for entry in entries}
    known = {m: by_digest[m.image_digest] for m in members if m.image_digest in by_digest}
    present = {member.image_digest for member in members}
    gone = [entry for entry in entries if entry.image_digest not in present]
    old = [entry for entry in gone if entry.image_hash]
    new = [member for member in members if member.image_hash and member not in known]
    if old and new:
        for member, rows in zip(new, _same_pictures(old, new), strict=True):
            if rows:
                known[member] = min((old[row].split for row in rows), key=SPLITS.index)
    return known, gone


def _same_pictures(old: Sequence[Entry], new: Sequence[Member]) -> Iterator[list[int]]:
    """For each of `new`, the rows of `old` that may be the same picture."""
    theirs, ours = _vectors([e.image_hash for e in old]), _vectors([m.image_hash for m in new])
    namesakes = collections.defaultdict(list)
    for row, entry in enumerate(old):
        namesakes[_name(entry)].append(row)
    nearest = neighbours.nearest(np.vstack([theirs, ours]), _CANDIDATES)[0][len(old) :]
    usual = np.median(ours @ theirs[:: max(1, len(old) // _USUAL_SAMPLE)].T, axis=1)
    for member, own, near, typical in zip(new, ours, nearest, usual, strict=True):
        least = dict.fromkeys(namesakes[_name(member)][:_CANDIDATES], _LEAST_IF_NAMED_ALIKE)
        # Where all images look alike, as from a fixed camera, a hash alone tells nothing.
        if typical <= _MOST_USUAL or len(old) < _CANDIDATES:
            least = dict.fromkeys(near[near < len(old)].tolist(), _LEAST_SIMILARITY) | least
        found = {row: alike for row in least if (alike := own @ theirs[row]) >= least[row]}
        yield [row for row, alike in found.items() if alike >= max(found.values()) - _A_TIE]


def _name(image: Entry | Member) -> str:
    return file_names.original(file_names.stem(image.file))


def _vectors(hashes: Sequence[str]) -> np.ndarray:
    """Rows whose products are 1 for equal hashes, and about 0 for those of unrelated pictures."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(hashes)), np.uint8))
    return neighbours.unit(bits.reshape(len(hashes), -1) - np.float32(0.5))
