"""Recognizes the folders that hedgerow has written, so that none is read as data."""

import re
from collections.abc import Collection
from pathlib import Path

PARAMS, RESULTS, SPLIT, SAMPLES = "params.yaml", "results.json", "split.json", "samples.png"
AUTO_MARK, JOURNAL, STUDY = ".hedgerow-auto", "journal.json", "search.db"
PREDICTIONS, PREDICTING = "predictions.jsonl", ".predicting"

_OF_A_PREDICTION = rf"overlays|coco(_results)?\.json|{PREDICTIONS}"
_OF_A_RUN_OR_EXPORT = (
    r"(params|reproduce)\.yaml|(results|report|split|length|model)\.json|labels\.txt|anchors\.npy"
    r"|(metrics|continuous_eval)\.jsonl|teacher_answers\.npz|candidates\.(csv|png)|report\.html"
    r"|model\.\w+|checkpoint|ckpt-.*|samples|saved_model|stages|best|runs"
)
# The files that mark a folder, and what hedgerow puts beside them.
_WRITTEN = {
    (PREDICTIONS,): _OF_A_PREDICTION,
    (PREDICTING,): _OF_A_PREDICTION,
    (PARAMS, "metrics.jsonl"): _OF_A_RUN_OR_EXPORT,
    (PARAMS, "report.json"): _OF_A_RUN_OR_EXPORT,
    (PARAMS, SPLIT): _OF_A_RUN_OR_EXPORT,
    (AUTO_MARK,): ".*",
    (JOURNAL, "0"): ".*",
    (STUDY,): r"trials(\.csv)?|pareto\.png|best\.yaml|search\.db",
    ("audit.html", "findings.jsonl"): r"audit\.html|findings\.jsonl",
    (SAMPLES, SPLIT): r"samples\.png|split\.json",
    ("sensitivity.csv", "suggested.yaml"): r"sensitivity\.(csv|png)|suggested\.yaml",
}
_EVENTS = "events.out.tfevents."


def own_entries(folder: Path, names: Collection[str]) -> set[str]:
    """Those of a folder's `names` that hedgerow wrote."""
    present = set(names)
    patterns = [pattern for marks, pattern in _WRITTEN.items() if present.issuperset(marks)]
    if {PREDICTIONS, "masks"} <= present and _names_masks(folder / PREDICTIONS):
        patterns.append("masks")
    own = re.compile("|".join([re.escape(_EVENTS) + ".*", *patterns]))
    return set(filter(own.fullmatch, present))


def has_params(folder: Path) -> bool:
    """Whether `folder` is a run or an export. Model Garden's runs have a params.yaml too."""
    text = path.read_bytes() if (path := folder / PARAMS).exists() else b""
    return re.search(rb"(?m)^\W{0,3}format_version:", text) is not None


def top_of(folder: Path) -> Path:
    """The outermost output that `folder` is a part of, which is what a user would move."""
    folder = folder.absolute()
    parent, above = folder.parent, folder.parent.parent
    marks = {"stages": above / PARAMS, "runs": parent / AUTO_MARK, ".candidates": parent / JOURNAL}
    if parent.name in marks and marks[parent.name].exists():
        return top_of(above)
    return parent if parent.name.endswith(".candidates") else folder


def _names_masks(predictions: Path) -> bool:
    """A folder of that name may as well be the user's own."""
    with predictions.open("rb") as file:
        return b'"mask": "masks/' in file.readline(2**16)
