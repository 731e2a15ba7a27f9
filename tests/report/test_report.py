import html.parser
import json
import shutil

import numpy as np
import pytest

from hedgerow.evaluation import predictors
from hedgerow.report import page
from hedgerow.runs.directory import RunDirectory
from tests import toy


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize(
    ("task", "pictures", "heading"),
    [
        ("classification", 12, "Confusion"),
        ("segmentation", 24, "Validation by class"),
        ("detection", 24, "Precision by recall, at an IoU of 0.5"),
        *(
            pytest.param(task, 24, "Validation by class", marks=pytest.mark.slow)
            for task in toy.DETAILED
        ),
    ],
)
def test_each_run_leaves_a_page_that_stands_alone(task, pictures, heading, trained):
    found = Page(trained(task) / "report.html")
    assert [link[:11] for link in found.links] == ["data:image/"] * pictures
    assert {heading, "learning_rate by step", "loss by step"} <= set(found.texts)


def test_a_detectors_page_counts_what_its_thresholds_keep(trained):
    counts = toy.results(trained("detection"))["validation"]["at_thresholds"]
    assert np.sum(counts["confusion_matrix"][:-1]) == 13
    texts = Page(trained("detection") / "report.html").texts
    assert {"Precision and recall by threshold", "missed", "(nothing)"} <= set(texts)
    assert f"{counts['per_class']['red']['min_score']:.4g}" in texts


def test_the_hardest_examples_have_the_highest_loss(trained):
    config, predictor = predictors.open_model(trained("classification"))
    batch = predictor.task.evaluation_feed(
        config.task.validation_data.replace(global_batch_size=13)
    ).batch(0)
    logs = np.log(predictor.run(batch["image"])["probabilities"])
    losses = -0.9 * logs[np.arange(13), batch["label"]] - 0.1 * logs.mean(axis=1)
    hardest = toy.results(trained("classification"))["validation"]["hardest"]
    assert hardest == np.argsort(-losses)[:12].tolist()


@pytest.mark.parametrize("count", [3, 1000])
def test_class_names_stay_text(count, finished):
    names = [f'<script>"{number}"</script>&amp;' for number in range(count)]
    results = toy.results(finished)
    results["validation"] |= {
        "per_class": {name: {"recall": 0.5} for name in names},
        "confusion_matrix": np.eye(count, k=1, dtype=int).tolist(),
        "precision_by_recall": {names[0]: [1, 0.5]},
        "by_threshold": {names[1]: {"precision": [0.5, None], "recall": [1, 0]}},
    }
    (finished / "results.json").write_text(json.dumps(results))
    path = page.write_run(RunDirectory(finished))
    assert Page(path).tags.count("script") == 1
    assert set(names) <= set(Page(path).texts)
    assert path.stat().st_size < 300_000


def test_a_comparison_shows_only_the_keys_that_differ(finished, cli, tmp_path):
    other = shutil.copytree(finished, tmp_path / "other")
    (other / "params.yaml").write_text(
        (other / "params.yaml").read_text().replace("  seed: 0", "  seed: 7")
    )
    assert cli("report", "--model_dir", finished, other, f"--output={tmp_path}").status == 0
    texts = Page(tmp_path / "report.html").texts
    assert [text for text in texts if text.startswith(("task.", "trainer.", "runtime."))] == [
        "runtime.seed"
    ]
    assert {"run validation", "other validation"} <= set(texts)
    assert cli("report", "--model_dir", finished, tmp_path).status == 2
