"""Finds wrong labels: those that a classifier which never saw the image would not give it.

The classifier is a ridge regression on the images' features. What it would have said without an
image follows from one fit, so each image is judged by all the others, at the cost of no more fits.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse, special

from hedgerow.auditing import judge, pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.auditing.judge import Agreement, Judge

_PENALTY = 5.0
"""For vectors of length 1. With much less, the fit follows the other wrong labels."""
_STEEPNESS = 4
_ROWS_AT_A_TIME = 1024


def of_one_each(
    items: Sequence[Item], vectors: np.ndarray, originals: np.ndarray, names: Sequence[str]
) -> tuple[Judge, list[Finding]]:
    """Returns the classifier as a judge, and its findings, for images with one label."""
    labels = np.array([item.record.label for item in items])
    guesses, scores = left_out_guesses(vectors, labels, originals)
    agreements = {
        name: _agreement(labels == number, guesses == number, originals)
        for number, name in enumerate(names)
    }
    head = judge.assess("fitted classifier", agreements, needs_two_classes=True)
    found = [
        _finding(items[row], names[labels[row]], names[guesses[row]], scores[row])
        for row in np.flatnonzero(guesses != labels).tolist()
    ]
    return head, [each for each in found if head.may_doubt(*each.classes)]


def of_several_each(
    items: Sequence[Item], vectors: np.ndarray, originals: np.ndarray, names: Sequence[str]
) -> tuple[Judge, list[Finding]]:
    """Returns the classifier as a judge, and its findings, for images with any number of labels.

    A finding has no `suggested` for a label to remove, and no `label` for one to add.
    """
    agreements, found = {}, []
    for number, name in enumerate(names):
        present = np.array([number in item.record.labels for item in items], int)
        guesses, scores = left_out_guesses(vectors, present, originals)
        agreements[name] = _agreement(present == 1, guesses == 1, originals)
        for row in np.flatnonzero(guesses != present).tolist():
            label, suggested = (name, None) if present[row] else (None, name)
            found.append(_finding(items[row], label, suggested, scores[row]))
    head = judge.assess("fitted classifier", agreements)
    return head, [each for each in found if head.may_doubt(*each.classes)]


def left_out_guesses(
    vectors: np.ndarray, labels: np.ndarray, originals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's likeliest class, and a score from that class's lead over the label."""
    guesses, leads = np.zeros_like(labels), np.zeros(len(labels))
    for rows, scores in left_out_scores(vectors, labels, originals):
        guesses[rows] = scores.argmax(axis=1)
        leads[rows] = scores.max(axis=1) - scores[np.arange(len(rows)), labels[rows]]
    return guesses, special.expit(_STEEPNESS * leads)


def left_out_scores(
    vectors: np.ndarray, labels: np.ndarray, originals: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields some rows at a time, with each class's score from a fit to the other pictures.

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


def _agreement(is_labelled: np.ndarray, is_guessed: np.ndarray, originals: np.ndarray) -> Agreement:
    """Counts one class's labels and guesses, with each set of copies as one image."""
    rows = np.unique(originals)
    labelled, guessed = is_labelled[rows], is_guessed[rows]
    count = int(labelled.sum())
    return Agreement(count, count, guessed.sum(), (labelled & guessed).sum(), is_held_out=True)


def _in_parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_ROWS_AT_A_TIME, len(rows), _ROWS_AT_A_TIME))


def _finding(item: Item, label: str | None, suggested: str | None, score: float) -> Finding:
    details = {"label": label, "suggested": suggested}
    return item.finding("label", score, details, functools.partial(pictures.whole, item))
