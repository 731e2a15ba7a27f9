"""Bounds a classifier's drop by how sure the two models are wherever they disagree.

Labels alone cannot show a budget of one point on a few hundred images, even for a harmless int8
file. But an answer that changes between two classes that were all but tied costs next to nothing,
whichever of them the label happens to be. So the labels are used to learn what the two models'
probabilities are worth, and each changed answer is then charged its expected loss. That second step
needs no labels.

The true class is taken to follow a softmax of a weighted sum of both models' log-probabilities.
"""

import numpy as np
from scipy import special

# Label smoothing leaves a model too unsure, and long training too sure.
_SHARPNESS = np.geomspace(0.25, 8, 25)
_SHARPNESS_PRIOR = -0.5 * (np.log(_SHARPNESS) / 0.7) ** 2
# The candidate's share of the sum. Half of the prior says that it only adds noise to its parent.
_TRUST = np.linspace(0, 1, 17)
_TRUST_PRIOR = np.log([len(_TRUST) - 1, *np.ones(len(_TRUST) - 1)])
# A few wrong labels would otherwise make every answer look like a guess, and so cheap to change.
_WRONG_LABELS = (0.002, 0.02, 0.1)
_LIKELIEST = 10
_DRAWS = 4000


def most_drop(parent: np.ndarray, candidate: np.ndarray, labels: np.ndarray, risk: float) -> float:
    """The loss of accuracy that is exceeded with the chance `risk`, as a share."""
    logs, classes = _likeliest(parent, candidate)
    before, after = ((classes == each.argmax(1)[:, None]).argmax(1) for each in (parent, candidate))
    changed = np.flatnonzero(before != after)
    harms = np.subtract(*(_chances(logs[:, changed], each[changed]) for each in (before, after)))
    random = np.random.default_rng(0)
    drawn = random.choice(len(harms), _DRAWS, p=_posterior(logs, classes, labels))
    weights = random.standard_exponential((_DRAWS, len(changed)), np.float32)
    # One more image changes, as badly as the worst so far or as the models' usual shift allows.
    unseen, rest = random.gamma([1, len(parent) - len(changed)], size=(_DRAWS, 2)).T
    by_shift = np.tanh(_SHARPNESS[drawn // len(_TRUST)] * _usual_shift(logs) / 2)
    unseen_harm = np.maximum(by_shift, harms.max(1, initial=0)[drawn])
    total = np.einsum("dc,dc->d", weights, harms[drawn]) + unseen * unseen_harm
    return float(np.quantile(total / (weights.sum(1) + unseen + rest), 1 - risk))


def _likeliest(parent: np.ndarray, candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both models' log-probabilities for the classes that either favours, and those classes."""
    favour = np.maximum(parent, candidate)
    for each in (parent, candidate):
        favour[np.arange(len(each)), each.argmax(1)] += 1
    classes = np.argsort(-favour, 1)[:, :_LIKELIEST]
    kept = np.stack([np.take_along_axis(each, classes, 1) for each in (parent, candidate)])
    return np.log(np.nan_to_num(kept).clip(1e-12).astype(np.float32)), classes


def _chances(logs: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The chance that each image's class is that at its place, for each sharpness and trust."""
    # Relative to that class, and with the images last, where sums are fastest.
    odds = (logs - np.take_along_axis(logs, places[None, :, None], 2)).swapaxes(1, 2)
    pooled = np.einsum(
        "tm,mci->tci", np.stack([1 - _TRUST, _TRUST], 1).astype("f"), odds, order="C"
    )
    with np.errstate(over="ignore"):
        return np.concatenate([1 / np.exp(each * pooled).sum(1) for each in _SHARPNESS.tolist()])


def _posterior(logs: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The chance of each row of `_chances`. A label that neither model favours says nothing."""
    images, places = np.nonzero(classes[: len(labels)] == labels[:, None])
    chances = _chances(logs[:, images], places)
    fits = [
        np.log((1 - wrong) * chances + wrong / classes.shape[1]).sum(1, float)
        for wrong in _WRONG_LABELS
    ]
    prior = np.add.outer(_SHARPNESS_PRIOR, _TRUST_PRIOR).ravel()
    return special.softmax(special.logsumexp(fits, 0) + prior)


def _usual_shift(logs: np.ndarray) -> float:
    """The typical shift in the log-odds of the two likeliest classes, beyond sharpness."""
    theirs, ours = (logs[..., 0] - logs[..., 1]).astype(float)
    scale = max(theirs @ ours, 0) / max(ours @ ours, 1e-12)
    return float(np.sqrt(np.mean((scale * ours - theirs) ** 2)))
