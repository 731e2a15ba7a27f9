"""Gathers keypoints that were drawn apart from their objects."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from hedgerow.data import classes
from hedgerow.errors import UserError

Points = dict[str, Sequence[float]]
"""The x, y and visibility of each keypoint, by name."""
Objects = Mapping[int, tuple[Sequence[float], str | None]]
"""The box and the group of each object, by its number."""

# How far outside its box a point may lie, as a share of the box's longer side.
_SLACK = 0.1


class Pose(NamedTuple):
    """Some or all of one object's keypoints."""

    points: Points
    label: str
    place: str
    group: str | None
    kind: Literal["point", "points", "skeleton"] = "skeleton"


def plain(
    places: Sequence[Sequence[float]], visibility: int, label: str, place: str, group: str | None
) -> Pose:
    """Names one point by its `label`. Several are numbered, and the label is then their class."""
    rows = [(x, y, visibility) for x, y in places]
    if len(rows) == 1:
        return Pose({classes.clean(label): rows[0]}, classes.UNNAMED, place, group, "point")
    return Pose({str(n): row for n, row in enumerate(rows)}, label, place, group, "points")


def point_names(poses: Iterable[Pose]) -> list[str]:
    """Lists the points of a data set in the order that they come, and refuses uneven sets."""
    names: Points = {}
    first: dict[str, Pose] = {}
    for pose in poses:
        other = first.setdefault(pose.label, pose) if pose.kind == "points" else pose
        if len(other.points) != len(pose.points):
            raise UserError(
                f"{other.place} and {pose.place} differ in their number of points, so nothing "
                "tells which is which. Draw skeletons, or give each point a label of its own."
            )
        names |= pose.points
    return list(names)


def gather(poses: Iterable[Pose], objects: Objects) -> tuple[dict[int, Points], list[Pose]]:
    """Gives one image's points to its objects.

    Returns:
        The points of each object that has any, by its number, and the poses that have no box.
    """
    owned: dict[int, Points] = collections.defaultdict(dict)
    boxless: dict[str | None, Pose] = {}
    for pose in poses:
        if (owner := _owner(pose, objects)) is not None:
            points = owned[owner]
        else:
            key = pose.group if pose.kind == "point" else pose.place
            points = boxless.setdefault(key, pose._replace(points={})).points
        if twice := sorted(points.keys() & pose.points.keys()):
            raise UserError(
                f"{pose.place} gives one object the point {twice[0]!r} again. Give each object a "
                "box, and a `group_id` that it shares with its points."
            )
        points |= pose.points
    return dict(owned), list(boxless.values())


def _owner(pose: Pose, objects: Objects) -> int | None:
    """Finds the largest object in the pose's group, or else the one around a single point."""
    numbers = list(objects)
    low, high = np.reshape([box for box, _ in objects.values()], (-1, 2, 2)).swapaxes(0, 1)
    members = [at for at, (_, group) in enumerate(objects.values()) if group == pose.group]
    if pose.group is not None and members:
        return numbers[max(members, key=lambda at: (high[at] - low[at]).prod())]
    if pose.kind != "point" or not objects:
        return None
    ((name, (x, y, _)),) = pose.points.items()
    away = np.maximum(low - (x, y), (x, y) - high).max(axis=1)
    near = np.flatnonzero(away <= (0 if away.min() <= 0 else _SLACK * (high - low).max(axis=1)))
    if len(near) != 1:
        raise UserError(
            f"{pose.place}: the point {name!r} lies in {len(near) or 'no'} objects. Give it and "
            "its object one `group_id`."
        )
    return numbers[int(near[0])]
