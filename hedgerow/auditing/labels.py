"""Finds wrong labels: those that a classifier which never saw the image would not give it.

The classifier is a ridge regression on the images' features. What it would have said without an
image follows from one fit, so each image is judged by all the others, at the cost of no more fits.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse, special

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Finding, Item

_PENALTY = 5.0
"""For vectors of length 1. With much less, the fit follows the other wrong labels."""
_STEEPNESS = 4
_ROWS_AT_A_TIME = 1024


def of_one_each(
    items: Sequence[Item], vectors: np.ndarray, originals: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """For images with one label."""
    labels = np.array([item.record.label for item in items])
    for row, other, score in doubts(vectors, labels, originals):
        yield _finding(items[row], names[labels[row]], names[other], score)


def of_several_each(
    items: Sequence[Item], vectors: np.ndarray, originals: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """A finding has no `suggested` for a label to remove, and no `label` for one to add."""
    for number, name in enumerate(names):
        present = np.array([number in item.record.labels for item in items], int)
        for row, is_wanted, score in doubts(vectors, present, originals):
            label, suggested = (None, name) if is_wanted else (name, None)
            yield _finding(items[row], label, suggested, score)


def doubts(
    vectors: np.ndarray, labels: np.ndarray, originals: np.ndarray
) -> Iterator[tuple[int, int, float]]:
    """Each row whose label is not the likeliest, with that one, and a score from its lead."""
    counts = np.bincount(labels[np.unique(originals)], minlength=labels.max() + 1)
    # Nothing can speak for a label that the other images lack.
    has_peers = counts[labels] > (labels == labels[originals])
    for rows, scores in left_out_scores(vectors, labels, originals):
        leads = scores.max(axis=1) - scores[np.arange(len(rows)), labels[rows]]
        for at in np.flatnonzero((leads > 0) & has_peers[rows]):
            score = special.expit(_STEEPNESS * leads[at])
            yield int(rows[at]), int(scores[at].argmax()), float(score)


def left_out_scores(
    vectors: np.ndarray, labels: np.ndarray, originals: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows at a time, with each class's score from a fit to the other pictures.

    Args:
        originals: For each row, the one that stands for it and its copies. Only those are learned
            from, or copies would vouch for each other's label.
    """
    learned, width = np.unique(originals), vectors.shape[1] + 1
    counts = np.bincount(labels[learned], minlength=labels.max() + 1)
    # Unbalanced, it would doubt every image of a rare class.
    weights = (len(learned) / np.count_nonzero(counts) / counts.clip(1))[labels]
    targets = sparse.eye_array(len(counts), format="csr")[labels]

    def inputs(rows: np.ndarray) -> np.ndarray:
        return np.hstack([vectors[rows], np.ones((len(rows), 1))])

    products, sums = _PENALTY * np.eye(width), np.zeros((len(counts), width))
    for rows in _in_parts(learned):
        weighted = inputs(rows) * weights[rows, None]
        products += weighted.T @ inputs(rows)
        sums += targets[rows].T @ weighted
    inverse = np.linalg.inv(products)
    fit = inverse @ sums.T
    for rows in _in_parts(np.arange(len(labels))):
        # Sherman and Morrison's formula takes each row's original out of the fit again.
        out = originals[rows]
        pull, errors = inputs(out) @ inverse * weights[out, None], targets[out] - inputs(out) @ fit
        on_itself, on_row = ((pull * inputs(each)).sum(1, keepdims=True) for each in (out, rows))
        yield rows, inputs(rows) @ fit - on_row / (1 - on_itself) * errors


def _in_parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_A_TIME, len(rows), _ROWS_AT_A_TIME))


def _finding(item: Item, label: str | None, suggested: str | None, score: float) -> Finding:
    details = {"label": label, "suggested": suggested}
    return Finding("label", item.file, score, details, functools.partial(pictures.whole, item))
