"""The keys that the data decides, and the warnings where a default does not suit it."""

import json

import numpy as np
import pytest
from PIL import Image

import hedgerow
from hedgerow import exp_factory, loader, task_factory
from hedgerow.runs import checkpoints
from tests import toy


def _folders(root, images):
    for name, pixels in images.items():
        for number in range(2):
            toy.save(root / name / f"{number}.png", pixels + pixels.dtype.type(number))
    return root


def _resolved(experiment, path, **keys):
    config = exp_factory.get_exp_config(experiment)
    config.task.override({"init_checkpoint": None, "train_data": {"input_path": path}, **keys})
    return hedgerow.resolve(config).task


def _grey(height, width):
    return np.zeros((height, width), np.uint8)


@pytest.mark.parametrize(
    ("side", "size", "mirrors"), [(28, 96, False), (150, 192, True), (900, 224, True)]
)
def test_the_classification_starter_suits_itself_to_the_images(side, size, mirrors, tmp_path):
    task = _resolved("classification", _folders(tmp_path, dict.fromkeys("ab", _grey(side, side))))
    assert (task.model.input_size[0], task.train_data.aug_rand_hflip) == (size, mirrors)


@pytest.mark.parametrize(
    ("name", "is_sided"),
    [
        ("left", True),
        ("turn_RIGHT", True),
        ("handLeft", True),
        ("bright", False),
        ("leftovers", False),
    ],
)
def test_classes_with_a_side_are_not_mirrored_in_silence(name, is_sided, tmp_path, caplog):
    path = _folders(tmp_path, dict.fromkeys([name, "other"], _grey(99, 99)))
    for starter in ("mobile_classification", "classification"):
        assert _resolved(starter, path).train_data.aug_rand_hflip is not is_sided
    assert "aug_rand_hflip" not in caplog.text
    _resolved("classification", path, train_data={"input_path": path, "aug_rand_hflip": True})
    assert ("task.train_data.aug_rand_hflip=false" in caplog.text) == is_sided


@pytest.mark.parametrize(
    ("shape", "crops"), [((216, 72), False), ((72, 216), False), ((90, 120), True)]
)
def test_long_images_are_not_cropped_in_silence(shape, crops, tmp_path, caplog):
    path = _folders(tmp_path, dict.fromkeys("ab", _grey(*shape)))
    for starter in ("mobile_classification", "classification"):
        task = _resolved(starter, path)
        assert task.train_data.aug_crop is crops
    assert "aug_crop" not in caplog.text
    _resolved("classification", path, validation_data={"aug_crop": True})
    assert ("aug_crop=false" in caplog.text) != crops


@pytest.mark.parametrize("starter", ["mobile_classification", "classification"])
def test_a_classifier_sees_the_corners_of_a_wide_photo(starter, tmp_path):
    (pixels := _grey(90, 160))[:4, :4] = pixels[-4:, -4:] = 200
    config = _resolved(starter, _folders(tmp_path, dict.fromkeys("ab", pixels)))
    seen = np.asarray(task_factory.get_task(config).resizing.apply(Image.fromarray(pixels)))
    assert (seen[0, 0], seen[-1, -1]) == (200, 200)
    assert config.train_data.stretch_crops
    config.validation_data.center_crop_fraction = 0.5
    assert task_factory.get_task(config).resizing.method == "center_crop"


@pytest.mark.parametrize(
    ("cold", "warm", "seen"), [(7840, 8049, [0, 254]), (0, 4094, [0, 255]), (257, 51400, [1, 200])]
)
def test_16_bit_images_share_one_range(cold, warm, seen, tmp_path):
    images = {name: np.full((9, 9), value, np.uint16) for name, value in (("a", cold), ("b", warm))}
    config = _resolved("classification", _folders(tmp_path, images), validation_fraction=0)
    task = task_factory.get_task(config)
    records = task.dataset(task.config.train_data).records[::2]
    assert [task.inputs.evaluation_pixels(record).max() for record in records] == seen
    assert task.resizing.as_dict().get("pixel_range") == config.model.pixel_range


@pytest.mark.parametrize("experiment", ["detection", "mobile_detection"])
def test_the_limit_on_detections_holds_the_fullest_image(experiment, tmp_path, caplog):
    toy.save(tmp_path / "a.png", _grey(300, 300))
    objects = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": [n % 15 * 20, n // 15 * 20, 15, 15]}
        for n in range(225)
    ]
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "cell"}]}
    (path := tmp_path / "a.json").write_text(json.dumps(coco | {"annotations": objects}))
    assert _resolved(experiment, path).model.detection_generator.max_num_detections == 300
    assert "stops at" not in caplog.text
    _resolved(experiment, path, model={"detection_generator": {"max_num_detections": 100}})
    assert "225 objects, and the detector stops at 100" in caplog.text


def test_a_fault_in_a_tasks_own_code_is_not_taken_for_a_damaged_image(toy_data):
    class Faulty(hedgerow.ImageClassificationTask):
        def training_example(self, params, record, random):
            raise ValueError("my own mistake")

    task = Faulty(toy.config("classification", toy_data["classification"]).task)
    with pytest.raises(ValueError, match=r"^my own mistake$"):
        task.build_inputs(task.config.train_data)


def test_a_block_that_is_changed_later_keeps_what_the_data_decided(tmp_path):
    pixels = _grey(28, 28)
    pixels[:, :14] = 250
    config = exp_factory.get_exp_config("classification")
    config.task.train_data.input_path = _folders(tmp_path, dict.fromkeys("ab", pixels))
    task = task_factory.get_task(config.task)
    config.task.train_data.global_batch_size = 12
    images = next(iter(task.build_inputs(config.task.train_data)))["image"].numpy()
    # Tiny images are not mirrored.
    assert (images[:, 0, 0, 0] > 200).tolist() == [True] * 12


@pytest.mark.slow
def test_a_mobile_backbone_trains_at_its_share_of_the_rate_and_takes_every_rewrite(
    toy_data, tmp_path
):
    def trained(name, *keys):
        small = "task.model.input_size=[64,64,3],task.train_data.global_batch_size=8"
        plain = "trainer.optimizer_config={ema: null, warmup.type: null},trainer.train_steps=1"
        data = f"task.train_data.input_path={toy_data['classification']}"
        config = loader.load("mobile_classification", [], [small, plain, data, *keys])
        step = hedgerow.run_experiment(config, tmp_path / name, "train")["step"]
        return checkpoints.read_weights(tmp_path / name / f"ckpt-{step}")

    still, slow = trained("still", "task.backbone_rate_factor=0"), trained("slow")
    # Adam's first step moves a weight by the learning rate.
    moved = np.abs(slow["backbone/top/kernel"] - still["backbone/top/kernel"])
    assert np.percentile(moved, 90) == pytest.approx(0.2 * 0.001, rel=0.05)
    np.testing.assert_array_equal(slow["head/logits/kernel"], still["head/logits/kernel"])
    techniques = [
        {"type": "filter_pruning", "keep_macs": 0.8, "batches": 1, "rounds": 1},
        {"type": "magnitude_pruning", "final_sparsity": 0.3},
        {"type": "distillation", "teacher": str(tmp_path / "slow")},
        {"type": "quantization", "calibration_batches": 1},
    ]
    trained("cut", json.dumps({"task.techniques": techniques, "trainer.train_steps": 4}))
    options = {"format": "litert", "precision": "int8", "max_drop": 100}
    assert hedgerow.export_model(tmp_path / "cut", tmp_path / "out", **options)["bytes"] < 2.8e6
