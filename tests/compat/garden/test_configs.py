"""Model Garden's experiments and files resolve to the values that it gives them."""

import csv

import pytest
import yaml
from official.modeling import hyperparams

from hedgerow import UserError, exp_factory, loader
from hedgerow.configs import overrides
from tests.compat.garden import gardens

TYPO = "retinanet/coco_mobiledetcpu_tpu.yaml"
BARE = ("image_classification", "semantic_segmentation", "retinanet")
# Left to the data, the machine or the task here, unless a file states them.
OURS_TO_DEFAULT = (
    *("trainer.validation_steps", "runtime.num_gpus", "trainer.best_checkpoint_metric_comp"),
    *("task.validation_data.aug_rand_hflip", "task.validation_data.crop_area_range"),
    *("task.train_data.center_crop_fraction", "runtime.mixed_precision_dtype"),
)
TIMES = ("_steps", "_interval", "steps_per_loop", "boundaries")


def _same(ours, theirs):
    if isinstance(theirs, list | tuple) and ours:
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(theirs, float):
        return ours == pytest.approx(theirs, rel=1e-9)
    return ours == theirs or (not ours and not theirs) or (ours, [theirs]) == ([theirs], ours)


def _differences(ours, theirs, stated=()):
    ours, theirs = (overrides.unnest(config.as_dict()) for config in (ours, theirs))
    ours["task.validation_data.global_batch_size"] = (
        ours["task.validation_data.global_batch_size"] or ours["task.train_data.global_batch_size"]
    )
    ours["task.model.input_size"] = ours["task.model.input_size"] or theirs["task.model.input_size"]
    assert len(ours.keys() & theirs.keys()) > 60
    assert (
        not {key for key in theirs if key.endswith(".type") and theirs[key]}
        - ours.keys()
        - {f"task.{split}_data.decoder.type" for split in ("train", "validation")}
    )
    return {
        key: (ours[key], theirs[key])
        for key in ours.keys() & theirs.keys()
        if not _same(ours[key], theirs[key])
        and (key in stated or not (key in OURS_TO_DEFAULT or str(theirs[key]).startswith("gs://")))
    }


@pytest.mark.parametrize("name", gardens.NAMES)
def test_an_experiment_has_gardens_defaults(name):
    ours = exp_factory.get_exp_config(name)
    differences = _differences(ours, gardens.config(name))
    if name in BARE:
        differences = {
            key: pair
            for key, pair in differences.items()
            if not key.endswith(
                (*TIMES, "global_batch_size", "optimizer.type", "learning_rate.type")
            )
        }
    assert differences == {}
    assert "gs://" not in loader.dump(ours)


@pytest.mark.parametrize("name", sorted(set(gardens.NAMES) - set(BARE)))
def test_every_key_that_garden_stores_is_known(name, tmp_path, caplog):
    theirs = gardens.config(name)
    hyperparams.save_params_dict_to_yaml(theirs, str(tmp_path / "params.yaml"))
    ours = loader.load(name, [tmp_path / "params.yaml"])
    assert _differences(ours, theirs, ["trainer.validation_steps"]) == {}
    (message,) = caplog.messages
    assert message.count("task.train_data.shuffle_buffer_size") == 1


def test_gardens_files_resolve_to_its_values(shared):
    folder = shared / "model-garden-yaml"
    rows = list(csv.reader((folder / "experiments.tsv").read_text().splitlines(), delimiter="\t"))[
        1:
    ]
    assert len(rows) == 50
    for file, name in (row for row in rows if row[0] != TYPO):
        keys = yaml.safe_load((folder / file).read_text())
        pruning, quantization = (keys["task"].pop(key, None) for key in ("pruning", "quantization"))
        ours, stated = loader.load(name, [folder / file]), set(overrides.unnest(keys))
        if source := (pruning or quantization or {}).get("pretrained_original_checkpoint"):
            keys["task"] |= {"init_checkpoint": source, "init_checkpoint_modules": "all"}
        theirs = gardens.config(name.removesuffix("_pruning"), keys)
        # A time that the file leaves alone follows its length and its batch size here.
        assert {
            key: pair
            for key, pair in _differences(ours, theirs, stated - {OURS_TO_DEFAULT[3]}).items()
            if key in stated or not key.endswith(TIMES)
        } == {}, file
        assert len(ours.task.techniques) == bool(pruning or quantization), file
        if pruning:
            (own,) = ours.task.techniques
            assert [
                own.start,
                own.end,
                own.update_interval,
                own.initial_sparsity,
                own.final_sparsity,
            ] == [
                pruning[key]
                for key in (
                    "begin_step",
                    "end_step",
                    "frequency",
                    "initial_sparsity",
                    "final_sparsity",
                )
            ]
        elif quantization:
            (own,) = ours.task.techniques
            bits = [quantization.get(f"num_bits_{key}", 8) for key in ("weight", "activation")]
            assert [own.weight_bits, own.activation_bits] == bits, file
    with pytest.raises(UserError, match=r"yaml:\d+: task.model.input_size is \['320 320', 3\]"):
        loader.load("retinanet_mobile_coco", [folder / TYPO])


def test_pruning_and_quantization_are_views_of_techniques():
    task = exp_factory.get_exp_config("resnet_imagenet_pruning").task
    task.pruning.sparsity_m_by_n = (1, 4)
    task.pruning.frequency = 7
    task.quantization = {"change_num_bits": False, "num_bits_weight": 4}
    pruning, quantization = task.techniques
    assert (pruning.n_of_m, pruning.final_sparsity, pruning.update_interval) == ([3, 4], 0.25, 7)
    assert quantization.weight_bits == 8
    task.pruning = None
    assert task.techniques == [quantization]


def test_the_edgetpu_projects_keys_act():
    keys = "task.model.model_params={model_name: mobilenet_edgetpu_v2_l, checkpoint_format: "
    keys += "tf_checkpoint, overrides: {num_classes: 5, batch_norm: tpu, width_coefficient: 0.5}}"
    model = loader.load("mobilenet_edgetpu", [], [keys]).task.model
    block = model.backbone.get()
    assert (model.num_classes, block.model_id[-4:], block.width_coefficient) == (5, "v2_l", 0.5)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("maskrcnn_resnetfpn_coco", "", "is not supported"),
        ("video_classification_kinetics400", "", "is not supported"),
        ("bert/pretraining", "", "is not supported"),
        ("retinanet", "task.model.detection_generator.soft_nms_sigma=0.5", "sigma=0.5 is not supp"),
        ("retinanet", "task.train_data.decoder.type=label_map_decoder", "decoder=.* is not supp"),
        ("retinanet", "task.export_config.output_normalized_coordinates=true", "is not supported"),
        ("resnet_imagenet", "trainer.optimizer_config.optimizer.type=slide", "slide is not supp"),
        ("resnet_imagenet", "task.pruning.end_stepp=5", "Did you mean end_step"),
        ("resnet_imagenet", "task.pruning.final_sparsity=2", r"task\.pruning\.final_sparsity"),
    ],
)
def test_what_garden_has_and_we_lack_is_refused_by_name(name, keys, message):
    with pytest.raises(UserError, match=message):
        loader.load(name, [], [keys])
