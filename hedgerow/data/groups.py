"""Joins the images that must stay in one split: copies, siblings, bursts and frames of a video."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hedgerow.data import copies, file_names, scenes, videos
from hedgerow.data.members import Member
from hedgerow.data.thumbnails import Thumbnails
from hedgerow.inference import images

# Share of a family of siblings. Unrelated images agree one time in ten.
_LEAST_WITH_LIKE_COLORS = 0.5


@dataclasses.dataclass(frozen=True)
class Groups:
    """Which members belong together. Each array has a row for each, and equal numbers join."""

    numbers: np.ndarray
    """The groups themselves."""
    siblings: np.ndarray
    """Finer: the same bytes, or named as made from one original."""
    scenes: np.ndarray
    """Between the two: siblings, and pictures that look alike."""
    scene_pairs: np.ndarray
    """The pairs of rows that look alike."""
    links: np.ndarray
    """The pairs of rows that join the groups, apart from those that the user has stated."""
    order: np.ndarray
    """Sorts a group so that images which are alike lie together, as in a video."""
    is_stated: np.ndarray
    """Whether `task.group_by` gave the member a group."""
    is_frame: np.ndarray
    """Whether it belongs to a video."""


def singles(count: int) -> Groups:
    """Puts each of `count` members into a group of its own."""
    rows, no = np.arange(count), np.zeros(count, bool)
    return Groups(rows, rows, rows, _array([]), _array([]), rows, no, no)


def find(members: Sequence[Member], thumbnails: Thumbnails) -> Groups:
    """Groups `members` by their names, their pixels and their stated groups.

    Args:
        members: The images, with their digests and stated groups.
        thumbnails: Of the first members. Any others are compared by their digests alone.
    """
    count, names = len(members), _stems(members)
    originals = _originals(names, thumbnails)
    copied = {name for row, name in originals.items() if name != names[row]}
    same = _chains({row: member.image_digest for row, member in enumerate(members)})
    same += _chains({row: name for row, name in originals.items() if name in copied})
    siblings = components(count, same)

    firsts = np.unique(siblings[: len(thumbnails.records)], return_index=True)[1].tolist()
    frames = {row: f for row in firsts if (f := file_names.frame(originals.get(row, "")))}
    series = videos.series_in(frames, [os.path.dirname(each.record.name) for each in members])
    alike = scenes.pairs(thumbnails, _array(_neighbours(series))).tolist()
    filmed = list(videos.among(series, thumbnails.colors))

    is_stated = np.array([bool(member.stated_group) for member in members])
    # Between two images that the user has placed, the user knows better than a guess.
    guessed = [pair for pair in (*alike, *_neighbours(filmed)) if not is_stated[list(pair)].all()]
    given = _chains({row: each.stated_group for row, each in enumerate(members) if is_stated[row]})
    in_videos = [row for each in filmed for row in each.rows]
    return Groups(
        numbers=components(count, [*same, *guessed, *given]),
        siblings=siblings,
        scenes=components(count, [*same, *alike]),
        scene_pairs=_array(alike),
        links=_array([*same, *guessed]),
        order=_order(count, in_videos, [*same, *alike]),
        is_stated=is_stated,
        is_frame=np.isin(siblings, siblings[in_videos]),
    )


def components(count: int, pairs: Iterable[Sequence[int]]) -> np.ndarray:
    """Numbers the connected components of the graph with `count` rows and the edges `pairs`."""
    return csgraph.connected_components(_graph(count, pairs), directed=False)[1]


def steps_from(rows: Sequence[int], groups: Groups) -> np.ndarray:
    """Returns for each row the fewest links that lead to it from any of `rows`, or infinity."""
    graph = _graph(len(groups.numbers), groups.links.tolist())
    if not rows:
        return np.full(len(groups.numbers), np.inf)
    return csgraph.dijkstra(graph, False, rows, unweighted=True, min_only=True)


def _stems(members: Sequence[Member]) -> dict[int, str]:
    files = ((row, each.record.image) for row, each in enumerate(members))
    return {row: file_names.stem(f.path) for row, f in files if isinstance(f, images.File)}


def _originals(names: Mapping[int, str], thumbnails: Thumbnails) -> dict[int, str]:
    """Returns the stem that each row's file was made from.

    `2024_aug_1` and `daisy2_crop_1` may be no siblings of their like. So a large family whose
    original is not at hand must also agree in its colours.
    """
    found = {row: file_names.original(name) for row, name in names.items()}
    families: dict[str, dict[int, str]] = collections.defaultdict(dict)
    for row, original in found.items():
        is_derived = original != names[row]
        families[original][row] = file_names.before_export(names[row]) if is_derived else original
    doubtful = [
        own
        for original, own in families.items()
        if len(set(own.values())) > file_names.FEW_SIBLINGS and original not in own.values()
    ]
    if pairs := [pair for own in doubtful for pair in itertools.pairwise(own)]:
        ours, theirs = _array(pairs).T.tolist()
        are_alike = dict(
            zip(theirs, copies.have_like_colors(ours, theirs, thumbnails), strict=True)
        )
        for own in doubtful:
            if np.mean([are_alike[row] for row in list(own)[1:]]) < _LEAST_WITH_LIKE_COLORS:
                found |= own
    return found


def _chains(keys: Mapping[int, Hashable]) -> list[tuple[int, int]]:
    """Returns pairs that join the rows of each key."""
    rows = collections.defaultdict(list)
    for row, key in keys.items():
        rows[key].append(row)
    return [pair for own in rows.values() for pair in itertools.pairwise(own)]


def _neighbours(every: Iterable[videos.Series]) -> list[tuple[int, int]]:
    return [pair for series in every for pair in itertools.pairwise(series.rows)]


def _order(count: int, frames: list[int], links: list[Sequence[int]]) -> np.ndarray:
    """Ranks frames by their numbers, and other images along the chains of those that are alike."""
    order = len(frames) + np.argsort(csgraph.reverse_cuthill_mckee(_graph(count, links)))
    order[frames] = np.arange(len(frames))
    return order


def _graph(count: int, pairs: Iterable[Sequence[int]]) -> sparse.csr_array:
    ends = _array(pairs).T
    return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count, count))


def _array(pairs: Iterable[Sequence[int]]) -> np.ndarray:
    return np.array(list(pairs), np.int32).reshape(-1, 2)
