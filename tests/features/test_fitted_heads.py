import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge

from hedgerow.features import image_head
from hedgerow.features.image_head import ImageHead
from hedgerow.features.patch_head import PatchHead


def _clusters(count, spread, random):
    labels = np.arange(count) % 3
    return (np.eye(3, 32)[labels] + random.normal(0, spread, (count, 32))).astype("f"), labels


def _accuracy(head, features, labels):
    return np.mean([head.probabilities(each).argmax() for each in features] == labels)


def test_left_out_scores_equal_those_of_fitting_without_the_row():
    inputs, labels = _clusters(20, 0.3, np.random.default_rng(0))
    targets = np.eye(3)[labels]
    theirs, level = Ridge(0.3).fit(inputs[1:], targets[1:]).predict(inputs[:1]), targets.mean(0)
    np.testing.assert_allclose(
        image_head._Ridge(inputs, 0.3).left_out(targets, level)[:1], theirs, atol=1e-3
    )


def test_unlabelled_features_improve_a_head_with_few_labels():
    features, labels = _clusters(900, 0.3, np.random.default_rng(0))
    few = features[:12], np.eye(3, dtype=bool)[labels[:12]]
    alone, helped = (ImageHead.fit(*few, features[12:end], False) for end in (12, 600))
    unseen = features[600:], labels[600:]
    assert _accuracy(helped, *unseen) > _accuracy(alone, *unseen) + 0.03


def test_a_head_gives_several_labels():
    random = np.random.default_rng(0)
    truth = random.random((300, 3)) < 0.4
    features = (np.pad(truth, [(0, 0), (0, 13)]) + random.normal(0.3, 0.1, (300, 16))).astype("f")
    head = ImageHead.fit(features[:200], truth[:200], features[200:], True)
    found = np.array([head.probabilities(each) for each in features[200:]]) > 0.5
    assert (found == truth[200:]).mean() > 0.95


def test_a_patch_head_learns_what_no_line_divides_and_skips_ignored_pixels():
    features = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float16)
    labels = (features.prod(1) > 0).astype(int)
    pixels = np.stack([labels, labels * 0 - 1, labels * 0 - 1], axis=1)
    head = PatchHead.fit(features[:900], pixels[:900], 2)
    assert (head.probabilities(features[900:][None])[0].argmax(1) == labels[900:]).mean() > 0.9


def test_a_patch_head_reads_digits_as_well_as_logistic_regression():
    features, labels = load_digits(return_X_y=True)
    head = PatchHead.fit(features[:1000].astype(np.float16), labels[:1000, None], 10)
    found = head.probabilities(features[None, 1000:].astype(np.float16))[0].argmax(1)
    rival = LogisticRegression(max_iter=1000).fit(features[:1000], labels[:1000])
    assert (found == labels[1000:]).mean() >= rival.score(features[1000:], labels[1000:])
