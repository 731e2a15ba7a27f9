"""Recognizes the folders that hedgerow has written, so that none is read as data."""

import json
import re
import zlib
from collections.abc import Collection
from pathlib import Path

PARAMS, RESULTS, SPLIT, SAMPLES = "params.yaml", "results.json", "split.json", "samples.png"
AUTO_MARK, JOURNAL, STUDY = ".hedgerow-auto", "journal.json", "search.db"
PREDICTIONS, PREDICTING = "predictions.jsonl", ".predicting"
PREDICTED_LABELS = "coco.json"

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


def own_entries(folder: Path, names: Collection[str]) -> set[str]:
    """Returns those of a folder's `names` that hedgerow wrote."""
    present = set(names)
    patterns = [pattern for marks, pattern in _WRITTEN.items() if present.issuperset(marks)]
    if {PREDICTIONS, "masks"} <= present and _names_masks(folder / PREDICTIONS):
        patterns.append("masks")
    is_marked = PREDICTIONS in present or PREDICTING in present
    if is_marked and PREDICTED_LABELS in present and is_as_predicted(folder / PREDICTED_LABELS):
        patterns.append(re.escape(PREDICTED_LABELS))
    own = re.compile("|".join([re.escape(_EVENTS) + ".*", *patterns]))
    return set(filter(own.fullmatch, present))


def prediction_stamp(body: bytes) -> bytes:
    """Returns the end of a predicted COCO file, whose checksum tells whether `body` is changed."""
    info = {"description": "Model-labelled by hedgerow", "version": "1", "crc32": zlib.crc32(body)}
    return _INFO + json.dumps(info).encode() + b"}\n"


def is_as_predicted(labels: Path) -> bool:
    """Whether `predict` wrote this COCO file, and nobody has corrected it since."""
    content = labels.read_bytes() if labels.is_file() else b""
    return content.endswith(prediction_stamp(content.rpartition(_INFO)[0]))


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
