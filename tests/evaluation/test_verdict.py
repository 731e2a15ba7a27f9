import pytest

from hedgerow.data.split_file import Entry, SplitFile
from hedgerow.evaluation.verdict import Facts, independent_images, judge


def classifier(*recalls, examples=100):
    per_class = {f"c{n}": {"precision": 1, "recall": each} for n, each in enumerate(recalls)}
    return {"accuracy": sum(recalls) / len(recalls), "per_class": per_class, "examples": examples}


def detector(right, false, missed, **more):
    counts = {"per_class": {"fish": {"right": right, "false": false, "missed": missed}}}
    figures = {"AP": 0.4, "AP50": 0.7, "by_threshold": {}, "examples": 100}
    return figures | ({"at_thresholds": counts} if right else {}) | more


def of(metric, validation, **more):
    return judge(Facts(metric=metric, validation=validation, **more))


@pytest.mark.parametrize(
    ("validation", "more", "word", "reason"),
    [
        (classifier(0.9, 0.9), {}, "usable", "It names 90% of the validation images rightly."),
        (classifier(0.6, 0.5), {}, "weak", "guessing"),
        (classifier(1, 0) | {"accuracy": 0.95}, {}, "weak", "guessing"),
        (classifier(*[0.5] * 10), {}, "weak", "wrong too often"),
        (classifier(0.7, 0.7, 0.7), {"training": {"accuracy": 0.7}}, "weak", "own training"),
        (classifier(0.95, 0.95, 0.95), {"test": classifier(0.65, 0.65, 0.65)}, "weak", "far below"),
        (classifier(0.95, 0.95), {"test": classifier(0.85, 0.85)}, "usable", "85% of the test"),
        (classifier(1, 1, examples=20), {}, "unproven", "20 independent"),
        (classifier(0, 0, examples=2), {}, "unproven", "2 independent"),
        (classifier(0.5, 0.5, examples=10), {}, "weak", "guessing"),
    ],
)
def test_a_classifiers_verdict(validation, more, word, reason):
    found = of("accuracy", validation, **more)
    assert (found.verdict, reason in " ".join(found.reasons)) == (word, True)


@pytest.mark.parametrize(
    ("counts", "word", "found", "false"),
    [
        ((47, 60, 53), "weak", 47, 56),
        ((90, 90, 10), "weak", 90, 50),
        ((0, 0, 0), "weak", 0, 100),
        ((70, 20, 30), "usable", 70, 22),
    ],
)
def test_a_detectors_verdict_counts_objects_and_boxes(counts, word, found, false):
    verdict = of("AP", detector(*counts))
    assert verdict.verdict == word
    assert f"finds {found}% of the objects" in verdict.reasons[0]
    assert f"{false}% of its boxes are false" in verdict.reasons[0]


def test_good_boxes_do_not_excuse_bad_points():
    assert of("AP", detector(90, 5, 10, box_AP=0.8, AP50=0.01)).verdict == "weak"
    assert of("AP", detector(90, 5, 10, box_AP=0.8, AP50=0.8)).verdict == "usable"


@pytest.mark.parametrize(("area", "word"), [(0.72, "weak"), (0.95, "usable")])
def test_several_labels_are_judged_against_their_frequency(area, word):
    figures = detector(70, 30, 0, per_class={"fish": {"PR-AUC": area, "examples": 70}})
    figures = {k: v for k, v in figures.items() if not k.startswith("AP")} | {"meanPR-AUC": area}
    assert of("meanPR-AUC", figures).verdict == word


def test_copies_and_frames_are_not_independent_images():
    groups = {"train": [0], "validation": [0] * 50 + [1] * 3 + [2], "test": [3] * 41}
    images = [
        Entry(source=0, split=split, group=group, digest="")
        for split, own in groups.items()
        for group in own
    ]
    good = classifier(1, 1)
    facts = Facts(metric="accuracy", validation=good, test=good, split=SplitFile(images=images))
    assert independent_images(facts) == 0 + 1 + 1 + 5
    assert judge(facts).verdict == "unproven"


def test_each_next_step_needs_its_evidence():
    good, cure = classifier(0.9, 0.9, 0.9), {"longer_run": "Give 20 minutes."}
    assert not of("accuracy", good, curve=[0.5, 0.8, 0.9, 0.9, 0.9], **cure).next_steps
    (step,) = of("accuracy", good, curve=[0.5, 0.7, 0.8, 0.85, 0.9], **cure).next_steps
    assert "from 0.800 to 0.900" in step and step.endswith("Give 20 minutes.")

    assert not of("accuracy", good, losses=[3, 2, 1, 1, 1], **cure).next_steps
    assert "fell from 2 to 1." in of("accuracy", good, losses=[4, 3, 2, 2, 1], **cure).next_steps[0]

    uneven = classifier(0.5, 1, 1)
    assert not of("accuracy", uneven, class_counts={"c0": 90, "c1": 12, "c2": 90}).next_steps
    (step,) = of("accuracy", uneven, class_counts={"c0": 12, "c1": 90, "c2": 90}).next_steps
    assert step.startswith("Add examples of c0: it has 12 ")

    figures, larger = detector(70, 20, 30, APs=0.1), {"larger_input": [640, 640, 3]}
    assert not of("AP", figures, small_side=30, **larger).next_steps
    assert not of("AP", figures, small_side=5).next_steps
    (step,) = of("AP", figures, small_side=5, **larger).next_steps
    assert step.endswith("input_size=[640,640,3]")
