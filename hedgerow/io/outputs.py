"""Recognizes the folders that hedgerow has written, so that none is read as data."""

import json
import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from hedgerow import versions
from hedgerow.io import storage

PARAMS, RESULTS, SPLIT, SAMPLES = "params.yaml", "results.json", "split.json", "samples.png"
AUTO_MARK, JOURNAL, STUDY = ".hedgerow-auto", "journal.json", "search.db"
PREDICTIONS, PREDICTING = "predictions.jsonl", ".predicting"
PREDICTED_LABELS, COCO_RESULTS, PICKED = "coco.json", "coco_results.json", "picked.txt"
PICTURES = "masks", "overlays"
PREDICTED, CONVERTED = ".predicted.json", ".converted.json"
MANIFESTS = {PREDICTED: PREDICTING, CONVERTED: ".converting"}
"""The files that list what a command wrote, each with the folder of that command's drafts."""
NO_LABELS = PREDICTIONS, COCO_RESULTS, PICKED, *PICTURES
"""The entries of a manifest that are no part of a data set."""

Manifest = dict[str, set[int]]
"""The checksum of each file by name. A file has two while it is being replaced."""

_OF_A_PREDICTION = rf"overlays|coco_results\.json|{PREDICTIONS}"
_OF_A_RUN = (
    r"params\.yaml|(results|split|length)\.json|(metrics|continuous_eval)\.jsonl|report\.html"
    r"|teacher_answers\.npz|checkpoint|ckpt-.*|stages|best"
)
_OF_AN_EXPORT = (
    rf"{_OF_A_RUN}|reproduce\.yaml|report\.json|labels\.txt|anchors\.npy|candidates\.(csv|png)"
    r"|model\.\w+|samples|saved_model|runs"
)
# The files that mark a folder, and what hedgerow puts beside them.
_WRITTEN = {
    (PREDICTIONS,): _OF_A_PREDICTION,
    (PREDICTING,): _OF_A_PREDICTION,
    (PREDICTED,): f"{_OF_A_PREDICTION}|{re.escape(PICKED)}",
    (PARAMS, "metrics.jsonl"): _OF_A_RUN,
    (PARAMS, "report.json"): _OF_AN_EXPORT,
    (PARAMS, SPLIT): _OF_A_RUN,
    (AUTO_MARK,): ".*",
    (JOURNAL, "0"): ".*",
    (STUDY,): r"trials(\.csv)?|pareto\.png|best\.yaml|search\.db",
    ("audit.html", "findings.jsonl"): r"audit\.html|findings\.jsonl",
    (SAMPLES, SPLIT): r"samples\.png|split\.json",
    ("sensitivity.csv", "suggested.yaml"): r"sensitivity\.(csv|png)|suggested\.yaml",
}
_EVENTS = "events.out.tfevents."
_INFO = b', "info": '
_PICTURE_SUFFIXES = ".png", ".jpg", ".mp4"


def own_entries(folder: Path, names: Collection[str]) -> set[str]:
    """Returns those of a folder's `names` that hedgerow wrote, other than labels."""
    present = set(names)
    patterns = [pattern for marks, pattern in _WRITTEN.items() if present.issuperset(marks)]
    if {PREDICTIONS, "masks"} <= present and _names_masks(folder / PREDICTIONS):
        patterns.append("masks")
    own = re.compile("|".join([re.escape(_EVENTS) + ".*", *patterns]))
    return set(filter(own.fullmatch, present))


def untouched_labels(folder: Path, names: Collection[str]) -> set[str]:
    """Returns those of a folder's `names` that hold labels just as hedgerow wrote them."""
    found = set()
    for name in MANIFESTS:
        if name in names:
            found |= untouched_entries(folder, read_manifest(folder / name))
    is_marked = PREDICTIONS in names or PREDICTING in names
    if is_marked and PREDICTED_LABELS in names and _is_as_predicted(folder / PREDICTED_LABELS):
        found.add(PREDICTED_LABELS)
    return found.intersection(names)


def untouched_entries(folder: Path, manifest: Manifest) -> set[str]:
    """Names the files and folders of a manifest's labels, unless someone has changed any of them.

    One correction makes all of them the user's, since the others may have been checked too.
    """
    listed = {name.partition("/")[0] for name in manifest}.difference(NO_LABELS)
    entries = {entry.name for entry in folder.iterdir()} & listed if listed else set()
    present = files_in(folder, entries)
    return entries if all(is_listed(folder, name, manifest) for name in present) else set()


def is_listed(folder: Path, name: str, manifest: Manifest) -> bool:
    """Whether the file `name` in `folder` is as the manifest lists it."""
    return name in manifest and checksum(folder / name) in manifest[name]


def read_manifest(path: Path) -> Manifest:
    """Reads a manifest. One that is missing or damaged lists no file."""
    manifest: Manifest = {}
    try:
        for name, crc in versions.PREDICTED.upgrade(json.loads(path.read_bytes()), path)["files"]:
            manifest.setdefault(str(name), set()).add(crc)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
    return manifest


def files_in(folder: Path, entries: Iterable[str]) -> Iterator[str]:
    """Yields the relative name of each file in these entries of `folder` that could be ours."""
    for entry in entries:
        if (folder / entry).is_file():
            yield entry
            continue
        for home, _, names in storage.walk(folder / entry):
            for name in sorted(names):
                is_note = entry in PICTURES and not name.lower().endswith(_PICTURE_SUFFIXES)
                # File managers and Ultralytics leave such files wherever they look.
                is_litter = name in (".DS_Store", "Thumbs.db") or name.endswith(".cache")
                if not (is_note or is_litter):
                    file = storage.locate(home) / name
                    yield "/".join(file.parts[len(folder.parts) :])


def checksum(path: Path) -> int:
    """Returns the CRC-32 of a file, or for a link that of where it leads."""
    if os.path.islink(path):
        return zlib.crc32(os.fsencode(os.readlink(path)))
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
    return crc


def prediction_stamp(body: bytes) -> bytes:
    """Returns the end of a predicted COCO file, whose checksum tells whether `body` is changed."""
    info = {"description": "Model-labelled by hedgerow", "version": "1", "crc32": zlib.crc32(body)}
    return _INFO + json.dumps(info).encode() + b"}\n"


def has_params(folder: Path) -> bool:
    """Whether `folder` is a run or an export. Model Garden's runs have a params.yaml too."""
    text = path.read_bytes() if (path := folder / PARAMS).exists() else b""
    return re.search(rb"(?m)^\W{0,3}format_version:", text) is not None


def top_of(folder: Path) -> Path:
    """Returns the outermost output that `folder` is a part of, which is what a user would move."""
    folder = folder.absolute()
    parent, above = folder.parent, folder.parent.parent
    marks = {"stages": above / PARAMS, "runs": parent / AUTO_MARK, ".candidates": parent / JOURNAL}
    if parent.name in marks and marks[parent.name].exists():
        return top_of(above)
    return parent if parent.name.endswith(".candidates") else folder


def _names_masks(predictions: Path) -> bool:
    """Whether the predictions refer to `masks`, which may otherwise be the user's own folder."""
    with predictions.open("rb") as file:
        return b'"mask": "masks/' in file.readline(2**16)


def _is_as_predicted(labels: Path) -> bool:
    """Whether `predict` wrote this COCO file, and nobody has corrected it since."""
    content = labels.read_bytes() if labels.is_file() else b""
    return content.endswith(prediction_stamp(content.rpartition(_INFO)[0]))
