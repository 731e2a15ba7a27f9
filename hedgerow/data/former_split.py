"""The hold-out of a run that was stored before runs had a `split.json`. It must never change."""

import collections
import math
import os
import zlib
from collections.abc import Sequence

from hedgerow.data.hold_out import lot
from hedgerow.data.records import Record


def held_rows(records: Sequence[Record], fraction: float, seed: int) -> set[int]:
    """Those that such a run validated on: by their names, and a share of each single label."""
    by_label = collections.defaultdict(list)
    for index, record in enumerate(records):
        by_label[record.label].append(index)
    held: set[int] = set()
    seen = 0
    for members in by_label.values():
        seen += len(members)
        most = min(math.ceil(fraction * len(members)), len(members) - 1)
        count = min(round(fraction * seen) - len(held), most)
        members.sort(key=lambda index: lot(records[index], index, seed))
        held.update(members[:count])
    return held


def digest(records: Sequence[Record]) -> str:
    """What such a run stored of a split. It covers the files' names only."""
    names = "/".join(os.path.basename(record.name) for record in records)
    return f"{len(records)}/{zlib.crc32(os.fsencode(names)):08x}"
