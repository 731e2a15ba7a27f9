"""Stops at a guess about the labels that the data cannot settle, unless `task.confirm` lists it.

A reader only notes its guesses, since it may be reading for a task that is not the user's.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.data.records import Guess, Record, Subset
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)

# From these shares on, a split looks half labelled. YOLO's advice is up to a tenth of backgrounds.
_WITHOUT_A_FILE, _WITHOUT_AN_OBJECT = 0.2, 0.5
_FEW_IMAGES = 3
# Up to this share of odd boxes are the labeller's slips, and more are a converter's fault.
_ODD_BOXES = 0.05
_SLACK_PIXELS = 1.5


class StatedBox(NamedTuple):
    """A box that was read as x, y, width and height, with what can contradict that."""

    place: str
    corners: Sequence[float]
    span: Sequence[float] | None
    """The box around its outline."""
    image_size: tuple[int | None, int | None]


def check(guesses: Iterable[Guess], confirmed: Sequence[str]) -> None:
    """Raises one `UserError` for all the `guesses` that are not `confirmed`. Warns of the rest."""
    first_of_each: dict[str, Guess] = {}
    for guess in guesses:
        first_of_each.setdefault(guess.name, guess)
    if left := [guess for guess in first_of_each.values() if guess.name not in confirmed]:
        told = " ".join(f"{guess.finding} If that is wrong, {guess.cure}." for guess in left)
        names = ",".join([*confirmed, *(guess.name for guess in left)])
        raise UserError(f"{told} If it is right, set task.confirm=[{names}].")
    # The key is carried on to data that the user has not yet seen.
    for guess in first_of_each.values():
        logger.warning("%s task.confirm says that this is right.", guess.finding)


def about_empty_images(subset: Subset) -> Iterator[Guess]:
    """Yields a guess if so many images have no object that they may not be labelled yet."""
    names = [record.name for record in subset.records]
    empty = [name for name in names if name in subset.empty_images]
    missing = [name for name in empty if not subset.empty_images[name]]
    for found, share, lack in (
        (missing, _WITHOUT_A_FILE, "no label file"),
        (empty, _WITHOUT_AN_OBJECT, "no object"),
    ):
        if len(found) > _FEW_IMAGES and len(found) >= share * len(names):
            yield Guess(
                "empty_images_are_background",
                f"{subset.source}: {len(found)} of {len(names)} images have {lack}, and are taken "
                f"to show only background: {some(found, 3)}.",
                "label them, or move them out of the data",
            )
            return
    if missing:
        logger.warning(
            "%d image(s) have no label file and count as empty: %s.", len(missing), some(missing, 3)
        )


def about_turned_photos(records: Iterable[Record], sideways: Sequence[str]) -> Iterator[Guess]:
    """Yields a guess if the labelling tool ignored EXIF, and a photo's size cannot show that.

    Args:
        records: The images of one split.
        sideways: The labels whose size shows that they were drawn on a photo as it is stored.
    """
    unsure = [r.name for r in records if r.turn != 1 and images.turned(r.size, r.turn) == r.size]
    if sideways and unsure:
        yield Guess(
            "labels_are_upright",
            f"{sideways[0]} was drawn by a tool that ignores a photo's EXIF orientation. The "
            f"labels of {some(unsure, 3)}, which that tag turns without changing their size, are "
            "still taken to be drawn on the upright photo.",
            "remove the tag from those photos",
        )


def about_boxes(stated: Sequence[StatedBox]) -> Iterator[Guess]:
    """Yields a guess if boxes disagree with their outlines, or fit their images only as corners."""
    outlined = [box for box in stated if box.span is not None]
    odd = [box for box in outlined if _disagrees_with_its_outline(box)]
    outside = _fitting_only_as_corners(stated)
    for found, total, what in (
        (odd, len(outlined), "disagree with their outlines"),
        (outside, len(stated), "fit their images only as x0, y0, x1, y1"),
    ):
        if len(found) > _ODD_BOXES * total:
            yield Guess(
                "boxes_are_as_written",
                f"{found[0].place}: {len(found)} of {total} boxes like this {what}, and are taken "
                "for x, y, width and height.",
                "write each `bbox` so, or remove it where there is an outline",
            )


def _disagrees_with_its_outline(box: StatedBox) -> bool:
    """Whether most of the outline lies outside, or the box's sides are the outline's far corner.

    A box that is merely larger may include its object's hidden parts.
    """
    (start, end), (low, high) = np.reshape([box.corners, box.span or ()], (2, 2, 2))
    shared = np.minimum(high, end + _SLACK_PIXELS) - np.maximum(low, start - _SLACK_PIXELS)
    as_corners, as_sides = np.abs(end - start - high).max(), np.abs(end - high).max()
    is_outside = shared.clip(0).prod() < (high - low).prod() / 2
    return bool(is_outside or as_corners <= _SLACK_PIXELS < as_sides / 2)


def _fitting_only_as_corners(stated: Sequence[StatedBox]) -> list[StatedBox]:
    """Returns the boxes that stick out of their images, if as corners none would."""
    start, end = np.reshape([box.corners for box in stated], (-1, 2, 2)).swapaxes(0, 1)
    sizes = np.reshape([[side or np.inf for side in box.image_size] for box in stated], (-1, 2))
    if len(stated) <= _FEW_IMAGES or not ((start < end - start) & (end - start <= sizes)).all():
        return []
    return [stated[at] for at in np.flatnonzero((end > sizes + _SLACK_PIXELS).any(axis=1)).tolist()]
