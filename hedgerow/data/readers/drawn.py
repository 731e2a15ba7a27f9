"""Turns the shapes that were drawn in CVAT or LabelMe into the labels that a task needs."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from hedgerow.data import classes, keypoints, poses
from hedgerow.data.poses import Pose
from hedgerow.data.readers import annotated, instances, samples
from hedgerow.data.readers.boxes import Annotation, Box
from hedgerow.data.readers.request import Request
from hedgerow.data.records import Outline, Parts
from hedgerow.errors import some

logger = logging.getLogger(__name__)

Kind = Literal["box", "outline", "line", "points"]


class Area(NamedTuple):
    """A shape that covers pixels. `flags` are the names of its ticked checkboxes."""

    outline: Outline
    label: str
    place: str
    group: str | None
    flags: Collection[str]
    is_box: bool
    is_rotated: bool


class Drawing(NamedTuple):
    """One image, with its shapes from the lowest to the topmost, its tags, and unused kinds."""

    split: str
    image: Path
    place: str
    size: tuple[int | None, int | None]
    shapes: list[Area | Pose]
    tags: list[str]
    skipped: list[str]


def are_for(request: Request, has_tags: bool, has_shapes: bool) -> bool:
    """Whether labels are for the request's task. Tags are classes, and shapes are for the rest."""
    return has_tags if request.task == "classification" else has_shapes or not has_tags


def serves(kind: Kind | None, request: Request) -> bool:
    """Whether the request's task has a use for shapes of that kind."""
    if kind in ("box", "outline"):
        return request.task != "classification"
    return request.wants_outlines if kind == "line" else bool(kind) and request.wants == "keypoints"


def parts(request: Request, drawings: list[Drawing]) -> Parts:
    """Groups the drawings by split, with their tags as classes or their shapes as objects."""
    if kinds := [kind for each in drawings for kind in each.skipped]:
        told = request.path, len(kinds), some(dict.fromkeys(kinds))
        logger.warning("%s: %d shape(s) are for other tasks, and not used: %s.", *told)
    if request.task == "classification":
        kept = (each for each in drawings if annotated.IGNORED not in each.tags)
        found = (samples.Sample(d.image, labels=d.tags, split=d.split, place=d.place) for d in kept)
        return samples.parts(request, {request.path: found})
    order = poses.point_names(s for each in drawings for s in each.shapes if isinstance(s, Pose))
    names, skeleton = classes.Collector(), keypoints.skeleton(order, request.path)
    entries = [(d.split, d.image, _annotation(request, d, names, order)) for d in drawings]
    return annotated.parts(request, entries, names, skeleton)


def _annotation(
    request: Request, drawing: Drawing, names: classes.Collector, order: list[str]
) -> Annotation:
    areas = [shape for shape in drawing.shapes if isinstance(shape, Area)]
    objects = [_box(request, area, names) for area in areas]
    owners = [n for n, area in enumerate(areas) if area.label not in annotated.SPECIAL_LABELS]
    loose = (shape for shape in drawing.shapes if isinstance(shape, Pose))
    owned, boxless = poses.gather(loose, {n: (objects[n].corners, areas[n].group) for n in owners})
    for number, points in owned.items():
        rows = instances.named_keypoints(points, order, drawing.place)
        objects[number] = objects[number]._replace(keypoints=rows)
    for pose in boxless:
        rows = instances.named_keypoints(pose.points, order, pose.place)
        if corners := instances.box_of(None, rows):
            class_id = names.id_of(pose.label, pose.place)
            objects.append(Box(corners, class_id, keypoints=rows, place=pose.place))
    return Annotation(drawing.place, objects, drawing.size, is_layered=True)


def _box(request: Request, area: Area, names: classes.Collector) -> Box:
    return Box(
        area.outline.corners(),
        names.id_of(area.label, area.place),
        crowd="iscrowd" in area.flags or "is_crowd" in area.flags,
        difficult="difficult" in area.flags,
        outline=None if area.is_box and request.wants == "masks" else area.outline,
        is_rotated=area.is_rotated,
        place=area.place,
        group=area.group,
    )
