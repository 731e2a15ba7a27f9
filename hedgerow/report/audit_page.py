"""Fills in `audit.html`, which has its pictures inside and so can be passed on alone."""

import dataclasses
from collections.abc import Container, Mapping, Sequence
from typing import Any

from hedgerow.auditing.findings import Finding
from hedgerow.report import templates
from hedgerow.report.charts import data_url

FILE = "audit.html"
MARK = '<meta name="generator" content="hedgerow audit">'
_MOST_SHOWN = 200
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
    name: str
    title: str
    text: str
    count: int
    shown: list[dict[str, Any]]


def render(data: str, summary: Mapping[str, Any], findings: Sequence[Finding]) -> str:
    shown = sections(summary["findings"], findings, _MOST_SHOWN)
    return templates.render(FILE, data=data, summary=summary, sections=shown)


def sections(kinds: Container[str], findings: Sequence[Finding], most: int) -> list[Section]:
    """Makes a section for each of `kinds`, with pictures of its first `most` findings."""
    found = []
    for name in (name for name in _SECTIONS if name in kinds or name == "leak"):
        own = [each for each in findings if _section_of(each) == name]
        shown = [
            each.as_dict() | {"pictures": [data_url(picture, "jpeg") for picture in each.draw()]}
            for each in own[:most]
        ]
        found.append(Section(name, *_SECTIONS[name], len(own), shown))
    return found


def _section_of(finding: Finding) -> str:
    return "leak" if len(set(finding.details.get("splits", ()))) > 1 else finding.kind
