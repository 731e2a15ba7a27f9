import numpy as np
import pytest

import hedgerow
from hedgerow import task_factory
from hedgerow.models import class_order
from hedgerow.runs import weights
from hedgerow.runs.directory import RunDirectory
from tests import toy

SEPARABLE = "task.model.head.use_separable_conv=true"


def _model(task, names, *keys):
    config = toy.config(task, "", *keys).task
    config.override({"class_names": names, "model": {"num_classes": len(names)}})
    if task == "detection":
        config.model.anchor.aspect_ratios = config.model.anchor.aspect_ratios or [0.5, 2.0]
    return task_factory.get_task(config).build_model()


def _scores(model, names):
    """Each class's logits, at every place and anchor."""
    outputs = model(np.random.default_rng(0).uniform(0, 255, (1, *model.input_shape[1:])))
    maps = outputs["scores"].values() if isinstance(outputs, dict) else [outputs]
    rows = np.concatenate([np.reshape(each, (-1, len(names))) for each in maps])
    return dict(zip(names, rows.T, strict=True))


@pytest.mark.parametrize(
    ("task", "keys"),
    [
        ("classification", ()),
        ("segmentation", ()),
        ("detection", ()),
        ("mobile_detection", ()),
        pytest.param("detection", (SEPARABLE,), marks=pytest.mark.slow),
    ],
)
def test_shared_classes_keep_their_scores(task, keys):
    theirs, ours = ["a", "b", "c"], ["c", "new", "a", "other"]
    before, after = _model(task, theirs, *keys), _model(task, ours, *keys)
    random = np.random.default_rng(0)
    for variable in before.trainable_weights:
        variable.assign_add(random.normal(0, 0.05, variable.shape).astype("f"))
    values = {name: variable.numpy() for name, variable in weights.named(before).items()}
    moved = class_order.by_name(values, theirs, after, ours)
    assert not weights.restore(weights.named(after), moved, "there")
    old, new = _scores(before, theirs), _scores(after, ours)
    for name in "ac":
        np.testing.assert_allclose(new[name], old[name], atol=1e-5)
    assert not np.allclose(new["new"], old["b"], atol=1e-3)


def test_another_order_of_the_classes_scores_the_same(trained, toy_data, tmp_path):
    run = RunDirectory(trained("classification"))
    config = toy.config(
        "classification", toy_data["classification"], f"task.init_checkpoint={run.path}"
    )
    names = run.config().task.class_names
    config.task.class_names = [*names[1:], names[0]]
    results = hedgerow.run_experiment(config, tmp_path / "same", "eval")
    assert results["validation"]["accuracy"] == run.read_results()["validation"]["accuracy"]

    config.task.class_names = [*names, "new"]
    with pytest.raises(hedgerow.UserError, match="leaves part of the model untrained"):
        hedgerow.run_experiment(config, tmp_path / "more", "eval")
