"""What keypoints are called, which of them swap in a mirror, and matching them by name."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from hedgerow.data.records import Record, Skeleton, Subset
from hedgerow.errors import UserError, some

logger = logging.getLogger(__name__)

MAX_KEYPOINTS = 1000

# `LEye`, `leftEye`, `left_eye` and `eye.L` all have a side as a word of its own.
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_JOINED = re.compile(r"^(left|right)|(?<=\w{3})(left|right)$")
_PAIRS = (("left", "right"), ("l", "r"), ("lf", "rf"), ("lb", "rb"), ("lh", "rh"))
_CORNERS = (("tl", "tr"), ("bl", "br"), ("fl", "fr"), ("hl", "hr"), ("rl", "rr"))
_OTHER_SIDE = {a: b for pair in (*_PAIRS, *_CORNERS) for a, b in (pair, pair[::-1])}
# Parts that lie on an object's axis, so that a mirror leaves each what it is.
_ON_THE_AXIS = re.compile(
    r"head|tail|tip|base|top|bottom|front|back|rear|cent(er|re)|mid(dle)?|nose|snout|beak|mouth"
    r"|chin|neck|body|thorax|abdomen|root|stem|apex|cap|handle"
)

_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_PERSON = ("nose", *(f"{side}_{part}" for part in _PARTS for side in ("left", "right")))
"""COCO's 17 points."""
_PERSON_LINKS = (
    *((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (6, 8), (7, 9), (8, 10)),
    *((5, 11), (6, 12), (11, 12), (11, 13), (12, 14), (13, 15), (14, 16)),
)


def skeleton(
    names: Sequence[str],
    place: object,
    links: Iterable[Sequence[int]] = (),
    flips: Sequence[int] | None = None,
    sigmas: Sequence[float] | None = None,
) -> Skeleton:
    """Checks and builds a skeleton. Without `flips`, the names tell which points swap."""
    check_count(len(names), place)
    if not all(names) or len(set(names)) < len(names):
        raise UserError(f"{place}: give each keypoint a name of its own, not {some(names, 20)}.")
    numbers = list(range(len(names)))
    if flips is not None and (sorted(flips) != numbers or [flips[n] for n in flips] != numbers):
        raise UserError(
            f"{place}: `flip_idx` must give, for each of the {len(names)} keypoints, the one that "
            "it swaps with in a mirror, counted from 0. Mend it."
        )
    if sigmas is not None and (len(sigmas) != len(names) or not all(0 < s < 1e3 for s in sigmas)):
        raise UserError(f"{place}: give one sigma above 0 for each of the {len(names)} keypoints.")
    found = flips_of(names)
    # Roboflow writes a `flip_idx` that swaps nothing, whatever the points are.
    if flips is not None and list(flips) != numbers:
        found = tuple(flips)
    pairs = tuple(dict.fromkeys((first, second) for first, second in links))
    pairs = pairs or (_PERSON_LINKS if tuple(names) == _PERSON else ())
    if any(number not in numbers for pair in pairs for number in pair):
        # The links are only drawn, so they are not worth a refusal.
        logger.warning("%s: the skeleton joins points that do not exist, and is not used.", place)
        pairs = ()
    return Skeleton(tuple(names), pairs, found, None if sigmas is None else tuple(sigmas))


def unnamed(count: int, flips: Sequence[int] | None = None) -> Sequence[str]:
    """Names `count` points by their numbers, or as COCO does if they flip as a person's do."""
    is_person = count == len(_PERSON) and tuple(flips or ()) == flips_of(_PERSON)
    return _PERSON if is_person else [str(number) for number in range(count)]


class JoinedSkeletons:
    """The keypoints of several classes, as one list. Points of one name are one point."""

    def __init__(self, by_class: Mapping[int, Skeleton], place: object) -> None:
        parts = by_class.values()
        names = dict.fromkeys(name for each in parts for name in each.names)
        number = {name: at for at, name in enumerate(names)}
        links = [[number[each.names[n]] for n in pair] for each in parts for pair in each.links]
        sigmas = {
            n: s for each in parts for n, s in zip(each.names, each.sigmas or (), strict=False)
        }
        stated = [sigmas[name] for name in names] if len(sigmas) == len(names) else None
        self.skeleton = skeleton(list(names), place, links, None, stated or None)
        self.places = {n: [number[name] for name in each.names] for n, each in by_class.items()}
        """Where each class's points stand in the list."""

    def spread(self, class_id: int, points: np.ndarray) -> np.ndarray:
        """Puts an object's points in their places. Those of other classes are unlabelled."""
        found = np.zeros((len(self.skeleton.names), 3))
        found[self.places[class_id]] = points
        return found


def check_count(count: int, place: object) -> None:
    if count > MAX_KEYPOINTS:
        raise UserError(f"{place} is over the limit of {MAX_KEYPOINTS:,} keypoints. Use fewer.")


def flips_of(names: Sequence[str]) -> tuple[int, ...] | None:
    """Returns the point that each becomes in a mirror, or None if the names do not tell.

    A point with no side stays itself if others do name their sides, or if it lies on an object's
    axis, as `head` does. Names such as `1`, `corner_a` and `oeil_gauche` may hide a side.
    """
    if (flips := opposites(names)) is None:
        return None
    alone = [_words(name) for number, name in enumerate(names) if flips[number] == number]
    if len(alone) == len(names):
        is_known = all(words and all(map(_ON_THE_AXIS.fullmatch, words)) for words in alone)
    else:
        is_known = not any(map(_is_counted, alone))
    return flips if is_known else None


def opposites(names: Sequence[str]) -> tuple[int, ...] | None:
    """Returns the place of each name with left and right swapped, or None if one is missing."""
    spelt = list(map(_words, names))
    places = {words: number for number, words in enumerate(spelt) if spelt.count(words) == 1}
    flips = []
    for number, words in enumerate(spelt):
        mirrored = tuple(map(_mirrored, words))
        has_side = mirrored != words
        if not has_side and words and words[0][0] in "lr":
            # As `lwrist` pairs with `rwrist`. Alone, such a name may as well be `leg` or `root`.
            mirrored = (_OTHER_SIDE[words[0][0]] + words[0][1:], *words[1:])
        partner = places.get(mirrored) if words in places else None
        if partner is None and has_side:
            return None
        flips.append(number if partner is None else partner)
    return tuple(flips)


def reordered(dataset: Subset, names: Sequence[str]) -> Subset:
    """Puts the points of `dataset` in the order of `names`. Points with no names go by place."""
    own = dataset.skeleton
    if own is None or own.names == tuple(names):
        return dataset
    are_others = sorted(own.names) != sorted(names)
    if (
        are_others
        and len(own.names) == len(names)
        and any(map(_are_placeholders, (own.names, names)))
    ):
        renamed = skeleton(names, dataset.source, own.links, own.flips, own.sigmas)
        return dataclasses.replace(dataset, skeleton=renamed)
    if are_others:
        raise UserError(
            f"{dataset.source} has the keypoints {some(own.names, 20)}, but the model's are "
            f"{some(names, 20)}. Give every split the same keypoints."
        )
    order = [own.names.index(name) for name in names]
    new = np.argsort(order).tolist()

    def arranged(record: Record) -> Record:
        assert record.objects is not None and record.objects.keypoints is not None
        objects = dataclasses.replace(record.objects, keypoints=record.objects.keypoints[:, order])
        return dataclasses.replace(record, objects=objects)

    moved = Skeleton(
        tuple(names),
        tuple((new[first], new[second]) for first, second in own.links),
        own.flips and tuple(new[own.flips[old]] for old in order),
        own.sigmas and tuple(own.sigmas[old] for old in order),
    )
    return dataclasses.replace(
        dataset, records=list(map(arranged, dataset.records)), skeleton=moved
    )


def _mirrored(word: str) -> str:
    """Swaps left and right in a word, also where it is joined on, as in `topleft`."""
    return _OTHER_SIDE.get(word) or _JOINED.sub(lambda side: _OTHER_SIDE[side[0]], word)


def _words(name: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORDS.findall(name))


def _is_counted(words: Sequence[str]) -> bool:
    """Whether a name has a number or a single letter, as `ear_2` and `corner_a` have."""
    return any(word.isdigit() or len(word) == 1 for word in words)


def _are_placeholders(names: Sequence[str]) -> bool:
    """Whether names differ only in a number, as `new-point-0` and `new-point-1` do."""
    return (
        all(re.search(r"\d", name) for name in names)
        and len({re.sub(r"\d+", "", name) for name in names}) == 1
    )
