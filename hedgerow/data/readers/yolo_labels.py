"""Reads YOLO's label files. A line has a class, then a box, a box with keypoints, or an outline."""

import dataclasses
import logging
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hedgerow.data import keypoints
from hedgerow.data.classes import clean
from hedgerow.data.readers import annotated, boxes, instances, outlines, user_files
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.request import Request
from hedgerow.data.readers.yolo_classes import Classes
from hedgerow.data.readers.yolo_description import Description
from hedgerow.data.records import Skeleton, UnlabelledError
from hedgerow.errors import UserError

logger = logging.getLogger(__name__)

# As shares of the image's side.
_SLACK, _ROUNDING = 0.05, 0.001
_LEAST_FITTING = 0.9
# In spans of the other points. No corner of a rectangle lies further than one from the other three.
_SPIKE = 2


class _Row(NamedTuple):
    place: str
    class_id: int
    values: tuple[float, ...]


def entries(
    request: Request,
    labels: Mapping[Path, Path | None],
    classes: Classes,
    described: Description | None,
) -> tuple[list[annotated.Entry], Skeleton | None]:
    """Returns each image's annotation, and the skeleton if the request wants keypoints."""
    rows = {photo: _rows(file, classes) if file else [] for photo, file in labels.items()}
    long = [row for each in rows.values() for row in each if len(row.values) > 5]
    pose = None
    if described and "kpt_shape" in described.keys:
        has_pose = True
        if request.wants == "keypoints":
            pose = _described_pose(described, classes.names() or {})
    elif (has_pose := _looks_like_pose(request, long)) and request.wants == "keypoints":
        names = keypoints.unnamed(len(long[0].values[4:]) // 3)
        pose = _Pose(keypoints.skeleton(names, long[0].place))

    def box(row: _Row) -> Box:
        points = pose.points(row) if pose else None
        return _box(row, has_pose)._replace(keypoints=points, place=row.place, has_more=has_pose)

    def annotation(photo: Path) -> Annotation:
        file, objects = labels[photo], list(map(box, rows[photo]))
        return Annotation(str(file or photo), objects, relative=True, has_file=bool(file))

    found = [(photo, annotation(photo)) for photo in rows]
    return found, pose.skeleton if pose else None


def _looks_like_pose(request: Request, long: list[_Row]) -> bool:
    """Whether the lines that hold more than a box hold keypoints, where no YAML says so."""
    # Outlines differ in length. Keypoints do not, and neither do the corners of rotated boxes.
    are_alike = len({len(row.values) for row in long}) == 1
    has_pose = are_alike and all(map(_has_visibilities, long))
    if request.wants == "keypoints":
        if long and not has_pose:
            raise UnlabelledError(
                f"{long[0].place} and others may be outlines, or a box and its keypoints",
                "If they are keypoints, add `kpt_shape` to the dataset YAML.",
            )
        return has_pose
    if are_alike and not has_pose and _may_be_plain_pose(long):
        is_stated = "rows_are_outlines" in request.confirmed
        has_pose = not is_stated and 2 * sum(map(_has_spike, long)) > len(long)
        if not has_pose and any(_has_spike(row) or _crosses_itself(row) for row in long):
            request.guess(
                "rows_are_outlines",
                f"{long[0].place} and others could be a box and its keypoints, and are taken for "
                "outlines.",
                "add `kpt_shape` to the dataset YAML",
            )
    if has_pose:
        logger.warning(
            "%s and others have keypoints after the box, which are not used.", long[0].place
        )
    return has_pose


def _rows(path: Path, classes: Classes) -> list[_Row]:
    lines = user_files.numbered_lines(path)
    boxes.check_count(len({line for _, line in lines}), path)
    # A repeated row is one object.
    found: dict[tuple[float, ...], _Row] = {}
    for number, line in lines:
        # A comma between digits on a line with spaces is a decimal comma, and is refused below.
        cells = re.split(r"[,;]?\s+|;" if re.search(r"\s|;", line) else ",", line.rstrip(",;"))
        try:
            label, *values = map(float, cells)
        except ValueError:
            label, values = math.nan, []
        if not (label.is_integer() and 0 <= label < 2**31 and len(values) >= 4):
            raise _malformed(f"{path}:{number}", line)
        row = _Row(f"{path}:{number}", classes.id_of(int(label), path, number), tuple(values))
        found.setdefault((label, *values), row)
    return list(found.values())


def _box(row: _Row, has_pose: bool) -> Box:
    values = row.values[:4] if has_pose else row.values
    if len(values) % 2:
        raise _malformed(row.place, f"{len(values)} numbers after the class")
    if not all(abs(value) <= boxes.MAX_RELATIVE for value in values):
        raise UserError(f"{row.place}: give the box as shares of the image's sides, from 0 to 1.")
    if len(values) > 4:
        outline = outlines.polygons([values], row.place, relative=True)
        return Box(outline.corners(), row.class_id, outline=outline, is_rotated=_is_turned(values))
    return Box(outlines.centred(*values), row.class_id)


def _is_turned(values: Sequence[float]) -> bool:
    """Whether an outline is the four corners of a box that is not upright."""
    if len(values) != 8:
        return False
    a, b, c, d = np.reshape(values, (4, 2))
    return bool(np.abs(a + c - b - d).max() < _ROUNDING < np.abs(a - b).min())


def _has_visibilities(row: _Row) -> bool:
    """Whether points of x, y and COCO's 0, 1 or 2 follow the box."""
    flags = set(row.values[6::3])
    is_no_outline = len(row.values) % 2 == 1 or 2 in flags or _has_points_inside(row, 3)
    return len(row.values) % 3 == 1 and flags <= {0, 1, 2} and is_no_outline


def _has_points_inside(row: _Row, step: int = 2) -> bool:
    x, y, width, height = row.values[:4]
    points = zip(row.values[4::step], row.values[5::step], strict=False)
    return all(
        (u, v) == (0, 0) or (abs(u - x) <= width and abs(v - y) <= height) for u, v in points
    )


def _may_be_plain_pose(rows: list[_Row]) -> bool:
    """Whether nearly all rows could be a box in the image, and points of x and y around it."""

    def fits(row: _Row) -> bool:
        corners = outlines.centred(*row.values[:4])
        return min(corners) > -_SLACK and max(corners) < 1 + _SLACK and _has_points_inside(row)

    count, odd = divmod(len(rows[0].values[4:]), 2)
    is_possible = not odd and count <= keypoints.MAX_KEYPOINTS
    return is_possible and sum(map(fits, rows)) >= _LEAST_FITTING * len(rows)


def _has_spike(row: _Row) -> bool:
    """Whether the second point lies far from the rest, as a box's width and height would."""
    points = np.reshape(row.values, (-1, 2))
    rest = np.delete(points, 1, axis=0)
    low, high = rest.min(axis=0), rest.max(axis=0)
    return bool(np.maximum(low - points[1], points[1] - high).max() > _SPIKE * (high - low).max())


def _crosses_itself(row: _Row) -> bool:
    """Whether two edges of the row's outline cross, as no object's do."""
    starts = np.reshape(row.values, (-1, 2)) @ (1, 1j)
    edges = np.roll(starts, -1) - starts
    # On which side of each edge each point lies.
    sides = (edges.conj()[:, None] * (starts - starts[:, None])).imag.round(12)
    parts_the_ends = sides * np.roll(sides, -1, axis=1) < 0
    return bool((parts_the_ends & parts_the_ends.T).any())


def _malformed(place: str, found: str) -> UserError:
    return UserError(f"{place}: write `class x_centre y_centre width height`, not {found!r:.60}.")


@dataclasses.dataclass(frozen=True)
class _Pose:
    """The keypoints that follow the box on each line."""

    skeleton: Skeleton
    has_visibility: bool = True
    by_class: keypoints.JoinedSkeletons | None = None
    """If the classes name their points differently. `skeleton` then joins theirs."""

    def points(self, row: _Row) -> np.ndarray:
        """Returns `[points, 3]` from the numbers that follow a row's box."""
        values, place, width = row.values[4:], row.place, 3 if self.has_visibility else 2
        count = len(self.by_class.places[row.class_id] if self.by_class else self.skeleton.names)
        if len(values) != count * width:
            raise UserError(
                f"{place} has {len(values)} numbers after its box, where {count} keypoints of "
                f"{width} numbers need {count * width}. Write zeros for a point with no label, or "
                "mend `kpt_shape` in the dataset YAML."
            )
        given = np.reshape(values, (count, width))
        if not self.has_visibility:
            is_unlabelled = (given == 0).all(axis=1) | (given < 0).any(axis=1)
            given = np.column_stack([given, np.where(is_unlabelled, 0, 2)])
        found = instances.parse_keypoints(given, count, place)
        if np.abs(found[:, :2]).max() > boxes.MAX_RELATIVE:
            raise UserError(f"{place}: give keypoints as shares of the image's sides, from 0 to 1.")
        return self.by_class.spread(row.class_id, found) if self.by_class else found


def _described_pose(description: Description, classes: Mapping[int, str]) -> _Pose:
    """Reads the YAML's `kpt_shape`, with any `kpt_names`, `flip_idx` and `kpt_oks_sigmas`."""
    file, shape = description.file, _numbers(description, "kpt_shape", int) or []
    if len(shape) != 2 or shape[0] < 1 or shape[1] not in (2, 3):
        raise UserError(
            f"{file}: give `kpt_shape` as the count of keypoints and 2 or 3, as in [17, 3]."
        )
    keypoints.check_count(shape[0], file)
    flips = _numbers(description, "flip_idx", int)
    sigmas = _numbers(description, "kpt_oks_sigmas", float)
    lists, unnamed = _keypoint_names(description, shape[0]), keypoints.unnamed(shape[0], flips)
    distinct = set(lists.values())
    if len(distinct) < 2 or not classes:
        names = distinct.pop() if len(distinct) == 1 else unnamed
        return _Pose(keypoints.skeleton(names, file, (), flips, sigmas), shape[1] == 3)
    # One `flip_idx` cannot hold for every class, so the names tell which points swap.
    by_class = {n: lists.get(str(n), lists.get(name, unnamed)) for n, name in classes.items()}
    own = {n: keypoints.skeleton(names, file, sigmas=sigmas) for n, names in by_class.items()}
    joined = keypoints.JoinedSkeletons(own, file)
    return _Pose(joined.skeleton, shape[1] == 3, joined)


def _keypoint_names(description: Description, count: int) -> dict[str, tuple[str, ...]]:
    """Returns the points' names in `kpt_names`, by the number or the name of their class."""
    given, found = description.stated("kpt_names") or {}, {}
    for key, names in (given if isinstance(given, dict) else {"": given}).items():
        is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if not is_text or len(names) != count:
            raise UserError(
                f"{description.file}: give `kpt_names` a list of {count} names, as `kpt_shape` has."
            )
        # A class with fewer points fills its list with one name, such as `unused`.
        distinct = (n if names.count(n) == 1 else f"{n} {at}" for at, n in enumerate(names))
        found[clean(str(key))] = tuple(map(clean, distinct))
    return found


def _numbers(description: Description, key: str, kind: type) -> list[Any] | None:
    if (given := description.stated(key)) is None:
        return None
    try:
        if isinstance(given, list):
            return [kind(value) for value in given]
    except (TypeError, ValueError):
        pass
    raise UserError(f"{description.file}: give `{key}` as a list of numbers in square brackets.")
