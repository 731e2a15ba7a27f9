import json
import re

import pytest

import hedgerow
from hedgerow import UserError, loader, optimization
from tests import toy

RECIPE = """
half: eval(epochs / 2)
epochs: 10
modifiers:
  - !EpochRangeModifier {start_epoch: 0, end_epoch: eval(epochs)}
  - !SetLearningRateModifier {learning_rate: 0.5}
  - !LearningRateModifier
    {start_epoch: 2, end_epoch: 8, init_lr: 0.1, lr_class: StepLR,
     lr_kwargs: {step_size: 2, gamma: 0.5}}
later:
  level: 0.75
  pruning_modifiers:
    - !GMPruningModifier
      {params: [sections.1.0.conv2.weight, layer4.0.downsample.0.weight], init_sparsity: 0.05,
       final_sparsity: eval(level), start_epoch: 1, end_epoch: eval(half), mask_type: block4}
"""


def _load(tmp_path, text, name="recipe.yaml", override="trainer.train_steps=100"):
    (tmp_path / name).write_text(text)
    return loader.load("resnet_imagenet", [], [override], tmp_path / name)


@pytest.mark.parametrize(
    ("name", "form"), [("a.yaml", "{}"), ("a.md", "<!-- note -->\n---{}---\n# Title")]
)
def test_a_sparseml_recipe_becomes_keys(tmp_path, name, form):
    config = _load(tmp_path, form.format(RECIPE), name)
    (pruning,) = config.task.techniques
    assert pruning.layers == ["backbone/block4/conv2", "backbone/block14/shortcut"]
    assert (pruning.start, pruning.end, pruning.final_sparsity, pruning.block_size) == (
        10,
        50,
        0.75,
        [4, 1],
    )
    rate = optimization.OptimizerFactory(config.trainer.optimizer_config).build_learning_rate()
    rates = [float(rate(step)) for step in (0, 19, 20, 39, 40, 79, 99)]
    assert rates == pytest.approx([0.5, 0.5, 0.1, 0.1, 0.05, 0.025, 0.025])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs / 2", "__import__('os').getcwd()", "cannot be worked out"),
        ("epochs / 2", "9 ** 9 ** 9", "cannot be worked out"),
        ("epochs / 2", "half", "cannot be worked out"),
        ("epochs / 2", "days", "days, which is not defined"),
        ("GMPruningModifier", "OBSPruningModifier", "OBSPruningModifier is not supported"),
        ("mask_type: block4", "phased: true", "phased is True"),
        ("mask_type: block4", "speed: 3", "GMPruningModifier: speed is not supported"),
        ("StepLR", "OneCycleLR", "lr_class is 'OneCycleLR'"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(tmp_path, old, new, message):
    with pytest.raises(UserError, match=re.escape(message)):
        _load(tmp_path, RECIPE.replace(old, new))


def test_names_follow_the_backbone_that_an_override_chooses(tmp_path):
    config = _load(tmp_path, RECIPE, override="task.model.backbone.resnet.model_id=18")
    assert config.task.techniques[0].layers[0] == "backbone/block3/conv2"


def test_every_public_recipe_loads(shared, caplog):
    recipes = [p for p in (shared / "sparseml-recipes").iterdir() if p.suffix in (".md", ".yaml")]
    recipes.remove(shared / "sparseml-recipes" / "SOURCE.md")
    assert len(recipes) == 8
    for recipe in recipes:
        assert loader.load("resnet_imagenet", recipe=recipe) != loader.load("resnet_imagenet")
    assert "the sparsity falls from 0.25 to 0.03" in caplog.text


def test_a_public_recipe_trains(shared, toy_data, tmp_path):
    recipe = shared / "sparseml-recipes" / "pruning-mnistnet-one_shot-magnitude.md"
    config = loader.load(
        "classification", [], [toy.overrides("classification", toy_data["classification"])], recipe
    )
    assert hedgerow.run_experiment(config, tmp_path, "train")["model"]["sparsity"] == pytest.approx(
        0.35, abs=1e-3
    )


def test_an_nncf_config_becomes_keys(tmp_path):
    compression = [
        {
            "algorithm": "magnitude_sparsity",
            "ignored_scopes": "{re}logits",
            "params": {
                "schedule": "multistep",
                "multistep_steps": [1, 2],
                "multistep_sparsity_levels": [0.1, 0.3, 0.6],
            },
        },
        {"algorithm": "rb_sparsity", "sparsity_init": 0.01},
        {
            "algorithm": "filter_pruning",
            "params": {"pruning_flops_target": 0.25, "schedule": "baseline", "num_init_steps": 3},
        },
        {"algorithm": "quantization", "preset": "mixed", "weights": {"bits": 4}},
    ]
    text = "// A comment\n" + json.dumps(
        {"input_info": {"sample_size": [1, 3, 64, 32]}, "compression": compression}
    )
    task = _load(tmp_path, text, "nncf.json", "").task
    magnitude, learned, filters, rounding = task.techniques
    epoch = 1_281_167 // 4096
    assert task.model.input_size == [64, 32, 3]
    assert (magnitude.levels, magnitude.boundaries, magnitude.end) == ([0.3], [epoch], 2 * epoch)
    assert magnitude.exclude == ["re:.*(?:logits)"]
    assert (learned.schedule, learned.final_sparsity, learned.end) == (
        "exponential",
        0.5,
        90 * epoch,
    )
    assert (filters.keep_macs, filters.start, filters.rounds) == (0.75, 3 * epoch, 1)
    assert (rounding.weight_bits, rounding.symmetric_activations) == (4, False)
    with pytest.raises(UserError, match="algorithm is 'binarization'"):
        _load(tmp_path, text.replace("rb_sparsity", "binarization"), "nncf.json")
