"""Fills in `audit.html`, which has its pictures inside and so can be passed on alone."""

import dataclasses
import statistics
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.report import templates
from hedgerow.report.charts import data_url

FILE = "audit.html"
MARK = '<meta name="generator" content="hedgerow audit">'
_MOST_SHOWN = 200
_BY_IMAGE = ("label", "misnamed_box", "missing_box", "stray_box", "mask")
"""The kinds of finding that doubt a label, which the page groups by image."""
_SECTIONS = {
    "label": ("Labels that look wrong", "A classifier that never saw the image gives it another."),
    "misnamed_box": ("Misnamed boxes", "The model sees another class in the red box."),
    "missing_box": (
        "Missing boxes",
        "The model sees an object in red. Labelled boxes are white. If many of these are real, the "
        "labels are incomplete, and some boxes that count as false are right.",
    ),
    "stray_box": ("Stray boxes", "The model sees no such object in the red box."),
    "mask": ("Masks that disagree", "The labelled mask comes first, and then the model's."),
    "leak": (
        "Copies across splits",
        "Training leaves its own out. Keep each picture in one split.",
    ),
    "duplicate": ("Copies within a split", "They give one picture more weight than the others."),
    "outlier": ("Images that fit no class", "They are unlike all the other images."),
    "lone_class": ("Classes with one image", "Add images, or join the class with another."),
    "unreadable": ("Images that cannot be read", "Training skips them. Mend or remove them."),
}


@dataclasses.dataclass(frozen=True)
class Section:
    """The findings of one kind, of which the first are `shown`."""

    name: str
    title: str
    text: str
    count: int
    shown: list[dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class ImageFindings:
    """One image's doubtful labels, the likeliest first."""

    file: str
    shown: list[dict[str, Any]]
    overview: str | None
    """The whole image with the findings' boxes, numbered from 1, if they have any."""


def render(
    data: str, summary: Mapping[str, Any], findings: Sequence[Finding], items: Sequence[Item]
) -> str:
    """Returns the page. `data` names what was audited, and `items` are its images."""
    kinds = summary["findings"]
    doubts = [each for each in findings if each.kind in _BY_IMAGE]
    groups = by_image(doubts)
    return templates.render(
        FILE,
        data=data,
        summary=summary,
        classes=judge_table(summary["judge"]) if summary["judge"] else None,
        doubts=[each for each in sections(kinds, doubts, 0) if each.name in _BY_IMAGE],
        doubted_images=len(groups),
        images=_first_images(groups, items),
        sections=sections(kinds.keys() - _BY_IMAGE, findings, _MOST_SHOWN),
    )


def sections(kinds: Container[str], findings: Sequence[Finding], most: int) -> list[Section]:
    """Makes a section for each of `kinds`, with pictures of its first `most` findings."""
    found = []
    for name in (name for name in _SECTIONS if name in kinds or name == "leak"):
        own = [each for each in findings if _section_of(each) == name]
        found.append(Section(name, *_SECTIONS[name], len(own), list(map(_shown, own[:most]))))
    return found


def by_image(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Groups findings by image. The likeliest come first, of the images and within each."""
    groups: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=lambda each: -each.score):
        groups.setdefault(finding.file, []).append(finding)
    # By the mean, or one likely finding would bring many unlikely ones to the top.
    return sorted(groups.values(), key=lambda own: -statistics.fmean(each.score for each in own))


def judge_table(judge: Mapping[str, Any]) -> templates.Table:
    """Arranges the `judge` block of an audit's summary as a table with a row for each class."""
    rows = {
        name: {
            "examples": f"{each['examples']:,}{' held out' if each['held_out'] else ''}",
            "precision": f"{each['precision']:.2f}",
            "recall": f"{each['recall']:.2f}",
            "labels": "judged" if each["judged"] else f"declined. {each['reason']}",
        }
        for name, each in judge["classes"].items()
    }
    return templates.table("class", rows)


def _first_images(groups: Sequence[list[Finding]], items: Sequence[Item]) -> list[ImageFindings]:
    """Draws one image's findings after another's, until the page is full."""
    item_of = {item.file: item for item in items}
    images, count = [], 0
    for own in groups:
        if count >= _MOST_SHOWN:
            break
        file, count = own[0].file, count + len(own)
        boxes = {n: each.details["box"] for n, each in enumerate(own, 1) if "box" in each.details}
        overview = None
        if boxes:
            overview = data_url(pictures.with_numbered_boxes(item_of[file], boxes), "jpeg")
        images.append(ImageFindings(file, list(map(_shown, own)), overview))
    return images


def _shown(finding: Finding) -> dict[str, Any]:
    drawn = [data_url(picture, "jpeg") for picture in finding.draw()]
    return finding.as_dict() | {"pictures": drawn}


def _section_of(finding: Finding) -> str:
    return "leak" if len(set(finding.details.get("splits", ()))) > 1 else finding.kind
