"""Stores what a release writes, for later releases to be tested against.

Run it once for each new format version, with that release's hedgerow on the path:

    python tests/stored/make.py 1

It works in `/stored`, since runs record absolute paths, and packs the outcome beside this file.
"""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from hedgerow import Config, exp_factory, loader
from hedgerow.configs.exp_factory import experiments

ROOT = Path("/stored")
COLORS = {"blue": (30, 30, 220), "red": (220, 30, 30)}
# Charts and event files are large, and nothing reads them again.
LEFT_OUT = ("*.html", "events.*", "candidates.png", "pareto.png", ".lock")
COMPRESS = ("compress", "--model_dir=classification", "--output=compress", "--max_drop=30")
SEARCH = (
    *("search", "--experiment=digits", "--model_dir=search", "--space=space.yaml"),
    "--params_override=trainer.train_steps=4",
    "--params_override=task.model.backbone.small_cnn.widths=[4]",
)
_TINY_DETECTOR = {
    "init_checkpoint": None,
    "validation_fraction": 0.3,
    "sizing.max_epochs": 100,
    "model": {"input_size": [32, 32, 3], "min_level": 2, "max_level": 3, "head.num_filters": 8},
    "model.backbone.small_cnn": {"widths": [4, 8, 8], "convs_per_stage": 1},
    "model.decoder.pan.num_filters": 8,
}
AUTO = (
    *("auto", "--data=data/boxes.json", "--output=auto"),
    f"--params_override={json.dumps({'task': _TINY_DETECTOR, 'trainer.max_to_keep': 1})}",
)


def write_data():
    """Rectangles on grey. One set of images serves all three tasks."""
    coco = {"categories": [{"id": n, "name": name} for n, name in enumerate(COLORS)]}
    coco |= {"images": [], "annotations": []}
    rows = ["file,label"]
    for folder in ("images", "masks"):
        (ROOT / "data" / folder).mkdir(parents=True)
    for number in range(12):
        width, height = [(48, 32), (32, 48), (40, 40)][number % 3]
        x, y, side, label = 2 + number % 5 * 2, 3 + number % 4 * 2, 16 + number % 3, number % 2
        pixels = np.full((height, width, 3), 120, np.uint8)
        mask = np.zeros((height, width), np.uint8)
        pixels[y : y + side, x : x + side] = list(COLORS.values())[label]
        mask[y : y + side, x : x + side] = label + 1
        Image.fromarray(pixels).save(ROOT / f"data/images/{number}.png")
        Image.fromarray(mask).save(ROOT / f"data/masks/{number}.png")
        rows.append(f"images/{number}.png,{list(COLORS)[label]}")
        size = {"width": width, "height": height}
        coco["images"].append({"id": number, "file_name": f"images/{number}.png", **size})
        ids = {"id": number + 1, "image_id": number, "category_id": label}
        coco["annotations"].append(ids | {"bbox": [x, y, side, side]})
    (ROOT / "data/labels.csv").write_text("\n".join(rows) + "\n")
    (ROOT / "data/boxes.json").write_text(json.dumps(coco))
    for category in coco["categories"]:
        category["keypoints"] = ["left", "right"]
    for item in coco["annotations"]:
        x, y, side, _ = item["bbox"]
        item["segmentation"] = [[x, y, x + side, y, x + side, y + side, x, y + side]]
        item["keypoints"] = [x, y, 2, x + side, y, 2]
    (ROOT / "data/details").mkdir()
    (ROOT / "data/details/all.json").write_text(json.dumps(coco))


def hedgerow(*arguments):
    subprocess.run([sys.executable, "-m", "hedgerow", *arguments], check=True, cwd=ROOT)


def keys(data, *more, steps=100):
    tiny = {
        "task.init_checkpoint": None,
        "task.validation_fraction": 0.3,
        "task.train_data": {"input_path": f"data/{data}", "global_batch_size": 4},
        "task.model.input_size": [32, 32, 3],
        "task.model.backbone.small_cnn": {"widths": [4, 8, 8], "convs_per_stage": 1},
        "trainer": {"train_steps": steps, "checkpoint_interval": steps, "max_to_keep": 1},
        "trainer.optimizer_config.learning_rate.cosine.initial_learning_rate": 0.02,
        "runtime.mixed_precision_dtype": None,
    }
    return [f"--params_override={json.dumps(each)}" for each in (tiny, *more)]


def export(run, name, *flags):
    hedgerow("export", f"--model_dir={run}", f"--output={name}", "--max_drop=100", *flags)
    predict(name)


def predict(name):
    command = "predict", f"--model={name}", "--input=data/images", "--output=scratch"
    hedgerow(*command)
    if '"detections"' in (ROOT / "scratch/predictions.jsonl").read_text():
        hedgerow(*command, "--min_score=0.001")
    lines = list(map(json.loads, (ROOT / "scratch/predictions.jsonl").read_text().splitlines()))
    for line in lines:
        if "mask" in line:
            with Image.open(ROOT / "scratch" / line["mask"]) as mask:
                line["mask"] = ["".join(map(str, row)) for row in np.asarray(mask)]
    (ROOT / "predictions").mkdir(exist_ok=True)
    (ROOT / f"predictions/{name}.json").write_text(json.dumps(lines[:3]) + "\n")
    shutil.rmtree(ROOT / "scratch")


def run_commands():
    """The command that trains each run."""
    levels = {"decoder.fpn.num_filters": 8, "head.num_filters": 8, "head.num_convs": 1}
    levels |= {"min_level": 2, "max_level": 3}
    pruning = {"type": "filter_pruning", "keep_macs": 0.7, "batches": 2}
    sparsity = {"type": "magnitude_pruning", "final_sparsity": 0.3}
    quantization = {"type": "quantization", "calibration_batches": 2}
    compressed = {"techniques": [pruning, sparsity, quantization]}
    compressed["init_checkpoint"] = "classification"
    taught = {"techniques": [{"type": "distillation", "teacher": "stage://dense"}]}
    stages = [{"name": "dense"}, {"name": "taught", "task": taught}]
    private = {"model.norm_activation.norm": "group", "class_names": sorted(COLORS)}
    private["differential_privacy_config"] = {"noise_multiplier": 0.5}
    light = {"min_level": 2, "max_level": 3, "decoder.pan.num_filters": 8, "head.num_filters": 8}
    light = {"task.model": light}
    tapered = {"task.model": {"max_level": 3, "decoder.tapered.num_filters": 8}}
    stored_answers = {"type": "distillation", "teacher": "classification", "store_answers": True}
    runs = {
        "classification": ("classification", keys("labels.csv")),
        "segmentation": ("segmentation", keys("", {"task.model": levels}, steps=400)),
        "detection": ("detection", keys("boxes.json", {"task.model": levels}, steps=400)),
        "compressed": ("classification", keys("labels.csv", {"task": compressed}, steps=40)),
        "staged": ("classification", keys("labels.csv", {"stages": stages}, steps=40)),
        "private": ("classification", keys("labels.csv", {"task": private}, steps=10)),
        "mobile_segmentation": ("mobile_segmentation", keys("", tapered, steps=200)),
        "mobile_detection": ("mobile_detection", keys("boxes.json", light, steps=400)),
        "masks": ("instance_segmentation", keys("details/all.json", light, steps=400)),
        "keypoints": ("keypoints", keys("details/all.json", light, steps=400)),
        "taught": (
            "mobile_classification",
            keys("labels.csv", {"task.techniques": [stored_answers]}, steps=40),
        ),
    }
    return {
        name: [
            *("train", f"--experiment={experiment}", f"--model_dir={name}", *flags),
            "--mode=train_and_eval" if name == "classification" else "--mode=train_and_post_eval",
        ]
        for name, (experiment, flags) in runs.items()
    }


def make_runs():
    for name, command in run_commands().items():
        hedgerow(*command)
        predict(name)


def make_exports():
    export("compressed", "classification_litert", "--format=litert", "--precision=int8")
    export("classification", "classification_weights", "--format=weights")
    export("classification", "classification_saved_model", "--format=saved_model")
    export("segmentation", "segmentation_onnx", "--format=onnx")
    export("detection", "detection_litert", "--format=litert")
    export("detection", "detection_raw_onnx", "--format=onnx", "--raw_outputs")
    export("masks", "masks_litert", "--format=litert")
    export("keypoints", "keypoints_onnx", "--format=onnx")


def make_searches():
    hedgerow(*COMPRESS, "--budget_minutes=0")
    (ROOT / "space.yaml").write_text("space: {task.model.dropout_rate: {low: 0.0, high: 0.5}}\n")
    hedgerow(*SEARCH, "--trials=1")
    hedgerow(*AUTO, "--budget_minutes=3")
    predict("auto")


def record_next_losses():
    """What four more steps log. It depends on the batches, the augmentation and the losses."""
    losses = {}
    for name in run_commands().keys() - {"staged", "private"}:
        run = shutil.copytree(ROOT / name, ROOT / "scratch")
        step = json.loads((run / "results.json").read_text())["step"]
        more = f"--params_override=trainer.train_steps={step + 4}"
        hedgerow("train", "--model_dir=scratch", "--mode=train", more)
        losses[name] = json.loads((run / "results.json").read_text())["train"]["loss"]
        shutil.rmtree(run)
    (ROOT / "next_losses.json").write_text(json.dumps(losses, indent=2) + "\n")


def record_defaults():
    """Each block's own defaults, which are what a key that a stored config leaves out means."""
    exp_factory.get_exp_config("digits")  # Imports every block.
    blocks, defaults = [Config], {}
    for block in blocks:
        blocks += block.__subclasses__()
        if dataclasses.is_dataclass(block):
            defaults[block.__name__] = vars(block())
    text = json.dumps(defaults, sort_keys=True, default=lambda block: block.as_dict())
    (ROOT / "defaults.json").write_text(text + "\n")


def record_experiments():
    """What each experiment's name stands for in a command."""
    texts = {name: loader.dump(loader.load(name)) for name in experiments()}
    (ROOT / "experiments.json").write_text(json.dumps(texts) + "\n")


if __name__ == "__main__":
    ROOT.mkdir()
    write_data()
    record_defaults()
    record_experiments()
    make_runs()
    record_next_losses()
    make_exports()
    make_searches()
    for pattern in LEFT_OUT:
        for path in ROOT.rglob(pattern):
            path.unlink()
    shutil.make_archive(str(Path(__file__).parent / sys.argv[1]), "xztar", ROOT)
    shutil.rmtree(ROOT)
