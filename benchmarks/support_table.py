"""Tries each technique and each export format on each model family, and prints a Markdown table.

Run it as `python -m benchmarks.support_table [FAMILY]...`. A technique must take a training step
and give a finished model. A float file must give the model's outputs, and an int8 one must run.
"""

import functools
import json
import sys
import tempfile
import traceback
from pathlib import Path

import hedgerow  # isort: skip
import numpy as np
import tensorflow as tf

from hedgerow.cli import process
from hedgerow.export import formats
from hedgerow.export.int8 import Int8Model
from hedgerow.export.serving import Serving
from hedgerow.graph import cost, folding
from hedgerow.tasks import resolving
from tests import toy

_SPINE = {"input_size": [128, 128, 3], "decoder.type": "identity", "max_level": 7}
_DEEPLAB = {
    "decoder.aspp.dilation_rates": [2],
    "head": {"level": 4, "low_level": 2, "feature_fusion": "deeplabv3plus"},
}
_AUTOSEG = {
    "decoder.bifpn.num_repeats": 1,
    "min_level": 3,
    "max_level": 6,
    "head": {"level": 3, "feature_fusion": "autoseg"},
}
FAMILIES = {
    "ResNet, ResNet-RS": (
        "classification",
        {"resnet": {"model_id": 10, "stem_type": "v1", "se_ratio": 0.25, "resnetd_shortcut": True}},
        {},
    ),
    "RevNet": ("classification", {"revnet.model_id": 38}, {}),
    "MobileNet": ("classification", {"mobilenet.model_id": "MobileNetV3Small"}, {}),
    "EfficientNet": ("classification", {"efficientnet.se_ratio": 0.25}, {}),
    "MobileNet-EdgeTPU": (
        "classification",
        {"mobilenet_edgetpu": {"model_id": "mobilenet_edgetpu_v2_tiny", "depth_coefficient": 0.3}},
        {},
    ),
    "ViT, DeiT": ("classification", {"vit.model_name": "vit-ti16"}, {}),
    "DeepLab, dilated ResNet": ("segmentation", {"dilated_resnet.model_id": 50}, _DEEPLAB),
    "Autoseg-EdgeTPU": (
        "segmentation",
        {"mobilenet_edgetpu.model_id": "autoseg_edgetpu_backbone_xs"},
        _AUTOSEG,
    ),
    "RetinaNet, MobileDet": ("detection", {"mobiledet.model_id": "MobileDetGPU"}, {}),
    "RetinaNet, NAS-FPN": (
        "detection",
        {"resnet.model_id": 10},
        {**_SPINE, "decoder.type": "nasfpn", "decoder.nasfpn.num_repeats": 1},
    ),
    "RetinaNet, SpineNet": ("detection", {"spinenet.model_id": "49S"}, _SPINE),
    "RetinaNet, mobile SpineNet": ("detection", {"spinenet_mobile.model_id": "49XS"}, _SPINE),
}
_NOW = {"start": 0, "end": 1}
_PRIVATE = {
    "model.norm_activation.norm": "frozen_batch",
    "differential_privacy_config.noise_multiplier": 1,
}
# The techniques that only mask, scale or add a loss share a column.
TECHNIQUES = {
    "sparsity, freezing, rates, decay": {
        "techniques": [
            {"type": "magnitude_pruning", **_NOW},
            {"type": "learned_sparsity", "layers": "head", **_NOW},
            {"type": "freeze", "layers": "re:backbone/(block1/|[^/]+$)"},
            {"type": "learning_rate_multiplier"},
            {"type": "weight_decay"},
        ]
    },
    "filter pruning": {
        "techniques": [
            {"type": "filter_pruning", "keep_macs": 0.8, "start": 0, "rounds": 1, "batches": 0}
        ]
    },
    "quantization": {"techniques": [{"type": "quantization", "calibration_batches": 1}]},
    "distillation": {"techniques": [{"type": "distillation", "teacher": "TEACHER"}]},
    "privacy": _PRIVATE,
}
EXPORTS = {
    "SavedModel": ("saved_model", "float32"),
    "LiteRT": ("litert", "float32"),
    "LiteRT int8": ("litert", "int8"),
    "ONNX": ("onnx", "float32"),
    "ONNX int8": ("onnx", "int8"),
}


def configured(family: str, data: dict[str, Path], keys: dict):
    kind, backbone, model = FAMILIES[family]
    model = {"input_size": [64, 64, 3], "backbone": backbone, **model}
    sizes = {
        "task": {
            "model": model,
            "train_data.global_batch_size": 2,
            "validation_data.global_batch_size": 8,
        }
    }
    if "differential_privacy_config.noise_multiplier" in keys:
        sizes |= toy.private_keys(kind)
    return resolving.resolve_with_task(
        toy.config(kind, data[kind], json.dumps(sizes), json.dumps({"task": keys}))
    )


def try_technique(family: str, data: dict[str, Path], keys: dict) -> None:
    config, task = configured(family, data, keys)
    model, privacy = task.build_model(), config.task.differential_privacy_config
    before = cost.totals(cost.by_layer(model))["macs"]
    optimizer = task.create_optimizer(config.trainer.optimizer_config, config.runtime, privacy)
    batch = tf.nest.map_structure(tf.constant, task.training_feed(config.task.train_data).batch(0))
    assert np.isfinite(task.train_step(batch, model, optimizer)["loss"])
    finished = task.finalize(model)
    assert np.isfinite(task.validation_step(batch, finished)["loss"])
    if "filter_pruning" in str(keys):
        assert cost.totals(cost.by_layer(finished))["macs"] <= 0.8 * before


def try_export(task, model, name: str, precision: str, folder: Path) -> None:
    pixels = task.evaluation_feed(task.config.validation_data).batch(0)["image"][:1]
    network = Int8Model(model, pixels, "minmax") if precision == "int8" else folding.fold(model)
    file_format = formats.get(name)

    def joined(outputs) -> dict[str, tf.Tensor]:
        # The logits too, since an untrained model decodes to much the same whatever they are.
        logits = tf.concat([tf.reshape(each, [1, -1]) for each in tf.nest.flatten(outputs)], 1)
        return {**task.decode(outputs), "logits": logits}

    file_format.write(Serving(network, joined, pixels.shape, precision), folder / file_format.file)
    found = file_format.load(folder / file_format.file, 1).run(pixels)["logits"]
    expected = joined(model(pixels))["logits"].numpy()
    assert found.shape == expected.shape
    if precision == "float32":
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


def outcome(attempt, *arguments) -> str:
    try:
        attempt(*arguments)
    except hedgerow.UserError as error:
        print(error, file=sys.stderr)
        return "refused"
    except Exception:
        traceback.print_exc()
        return "fails"
    return "yes"


def main() -> None:
    process.configure(verbosity=0)
    print(f"| Family | {' | '.join([*TECHNIQUES, *EXPORTS])} |")
    print("| --- " * (1 + len(TECHNIQUES) + len(EXPORTS)) + "|")
    with tempfile.TemporaryDirectory() as root:
        data = toy.write_all(Path(root))

        @functools.cache
        def teacher(kind: str) -> str:
            hedgerow.run_experiment(
                toy.config(kind, data[kind], steps=0), f"{root}/{kind}.run", "train"
            )
            return f"{root}/{kind}.run"

        for family in sys.argv[1:] or FAMILIES:
            techniques = json.dumps(TECHNIQUES).replace("TEACHER", teacher(FAMILIES[family][0]))
            cells = [
                outcome(try_technique, family, data, keys)
                for keys in json.loads(techniques).values()
            ]
            task = configured(family, data, {"model.norm_activation.norm_momentum": 0})[1]
            model = task.build_model()
            # Gives batch norm its statistics, without which a deep model's activations vanish.
            model(
                task.evaluation_feed(task.config.validation_data).batch(0)["image"], training=True
            )
            for name, precision in EXPORTS.values():
                with tempfile.TemporaryDirectory() as folder:
                    cells.append(outcome(try_export, task, model, name, precision, Path(folder)))
            print(f"| {family} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
