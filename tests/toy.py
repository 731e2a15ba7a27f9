"""Pictures of coloured rectangles, which a tiny model learns in seconds, in each task's format."""

import json

import numpy as np
import pytest
from PIL import Image

from hedgerow import loader

TASKS = ("classification", "segmentation", "detection")
MOBILE = ("mobile_classification", "mobile_segmentation", "mobile_detection")
"""The starters that the README leads with. They go wherever a task's name does."""
DETAILED = ("instance_segmentation", "keypoints")
"""The starters that give more than a box. They go there too."""
YOLOX = "yolox"
"""`mobile_detection` with a narrow YOLOX, which learns from crops. It goes there too."""
EVERY = (*TASKS, *MOBILE, *DETAILED, YOLOX)
CONSTANT_RATE = {"learning_rate": {"constant": {"learning_rate": 1e-3}}, "warmup": {"type": None}}
POINTS = ["left_top", "right_top", "tip"]
NAMES = ["blue", "green", "red"]
COLORS = [(30, 30, 220), (30, 200, 30), (220, 30, 30)]
# Wide, tall and square, so that a mix-up of the two axes shows.
SIZES = [(96, 64), (64, 96), (80, 80)]


def tasks(*quick):
    """Every kind of model as a test's parameter. Those not named run with the slow tests only."""
    return [pytest.param(task, marks=() if task in quick else pytest.mark.slow) for task in EVERY]


def scene(number):
    """An image with one rectangle, its class and its box."""
    random = np.random.default_rng(number)
    width, height = SIZES[number // 3 % 3]
    pixels = random.integers(100, 140, (height, width, 3), dtype=np.uint8)
    w, h = random.integers(28, 44, 2).tolist()
    x, y = int(random.integers(4, width - w - 4)), int(random.integers(4, height - h - 4))
    pixels[y : y + h, x : x + w] = COLORS[number % 3]
    return pixels, number % 3, [x, y, x + w, y + h]


def shield(number):
    """`scene` with its rectangle's lower half cut to a tip, and that outline's five corners."""
    pixels, label, (x0, y0, x1, y1) = scene(number)
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    rows, columns = np.indices(pixels.shape[:2]) + 0.5
    is_cut = np.abs(columns - x) / (x1 - x) > (y1 - rows) / (y1 - y)
    pixels[is_cut & (pixels == COLORS[label]).all(axis=-1)] = 120
    return pixels, [[x0, y0], [x1, y0], [x1, y], [x, y1], [x0, y]]


def save(path, pixels, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(path, **keys)
    return path


def save_sideways(path, pixels, orientation=6):
    """Stores `pixels` as a camera held upright does: turned, with a tag that turns them back."""
    stored = {
        5: pixels.swapaxes(0, 1),
        6: np.rot90(pixels),
        7: np.rot90(pixels, 2).swapaxes(0, 1),
        8: np.rot90(pixels, -1),
    }[orientation]
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save(path, np.ascontiguousarray(stored), exif=exif, quality=95)


def write_all(root):
    """Every fourth photo lies on its side."""
    for split, numbers in (("train", range(48)), ("val", range(100, 113))):
        coco = {"images": [], "annotations": []}
        coco["categories"] = [{"id": 10 * n + 7, "name": name} for n, name in enumerate(NAMES)]
        details = []
        for number in numbers:
            pixels, label, (x0, y0, x1, y1) = scene(number)
            write = save_sideways if number % 4 == 0 else save
            name = f"{number}.png"
            write(root / "classification" / split / NAMES[label] / name, pixels)
            write(root / "segmentation" / split / "images" / name, pixels)
            write(root / "detection" / split / name, pixels)
            mask = np.zeros(pixels.shape[:2], np.uint8)
            mask[y0:y1, x0:x1], mask[:2] = label + 1, 255
            save(root / "segmentation" / split / "masks" / name, mask)
            size = {"width": pixels.shape[1], "height": pixels.shape[0]}
            coco["images"].append({"id": number, "file_name": name, **size})
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
            ids = {"id": number + 1, "image_id": number, "category_id": 10 * label + 7}
            coco["annotations"].append(ids | box)
            pixels, corners = shield(number)
            write(root / "detailed" / split / name, pixels)
            points = [value for n in (0, 1, 3) for value in (*corners[n], 2)]
            outline = {"segmentation": [np.ravel(corners).tolist()], "area": 0.75 * box["area"]}
            details.append(ids | box | outline | {"keypoints": points, "num_keypoints": 3})
        (root / "detection" / f"instances_{split}.json").write_text(json.dumps(coco))
        named = {"keypoints": POINTS, "skeleton": [[1, 3], [2, 3]]}
        coco |= {"annotations": details, "categories": [c | named for c in coco["categories"]]}
        (root / "detailed" / f"instances_{split}.json").write_text(json.dumps(coco))
    paths = {task: root / task.removeprefix("mobile_") for task in (*TASKS, *MOBILE)}
    return paths | dict.fromkeys(DETAILED, root / "detailed") | {YOLOX: root / "detection"}


_MODELS = {
    "classification": {"input_size": [32, 32, 3], "dropout_rate": 0.1},
    "segmentation": {
        "input_size": [48, 64, 3],
        "decoder": {"fpn": {"num_filters": 16}},
        "min_level": 1,
        "max_level": 3,
        "head": {"level": 1, "num_filters": 16},
    },
    "detection": {
        "input_size": [48, 64, 3],
        "decoder": {"fpn": {"num_filters": 16}},
        "min_level": 3,
        "max_level": 4,
        "head": {"num_convs": 1, "num_filters": 16},
    },
    "mobile_segmentation": {
        "input_size": [48, 64, 3],
        "decoder": {"tapered": {"num_filters": 8}},
        "min_level": 1,
        "max_level": 3,
        "head": {"level": 1},
    },
    "mobile_detection": {
        "input_size": [48, 64, 3],
        "decoder": {"pan": {"num_filters": 16, "use_separable_conv": True}},
        "min_level": 3,
        "max_level": 4,
        "head": {"num_filters": 16},
    },
    YOLOX: {
        "input_size": [64, 96, 3],
        "backbone": {"csp_darknet": {"stem_filters": 8, "use_separable_conv": True}},
        "decoder": {"csp_pan": {"use_separable_conv": True}},
        "max_level": 4,
        "head": {"num_convs": 1, "num_filters": 16, "decoupled": True},
    },
}
# 200 steps on so small an input are too few to learn classes beside a heavy loss of another kind.
_OTHER_KEYS = {
    "instance_segmentation": {"losses.mask_loss_weight": 1},
    "keypoints": {"losses.point_loss_weight": 0.5},
    YOLOX: {"train_data.parser.crop_size": [64, 64]},
}
_MODELS |= dict.fromkeys(DETAILED, _MODELS["mobile_detection"])
_MODELS["mobile_classification"] = _MODELS["classification"]


def overrides(task, path, steps=4):
    return json.dumps(
        {
            "task": {
                "init_checkpoint": None,
                "train_data": {"input_path": str(path), "global_batch_size": 8},
                "model": {
                    "backbone": {"small_cnn": {"widths": [8, 16, 16, 32], "convs_per_stage": 1}},
                    **_MODELS[task],
                },
                **_OTHER_KEYS.get(task, {}),
            },
            "trainer": {
                "train_steps": steps,
                "validation_interval": "50%",
                "checkpoint_interval": "50%",
                "optimizer_config.ema": None,
                "optimizer_config.learning_rate.cosine.initial_learning_rate": 0.01,
            },
            "runtime": {"mixed_precision_dtype": None},
        }
    )


def overrides_for_auto(task, epochs):
    """The tiny model, with the data and the length left open. An epoch has up to six steps."""
    keys = json.loads(overrides(task, ""))
    del keys["task"]["train_data"]["input_path"], keys["trainer"]["train_steps"]
    keys["task"]["sizing"] = {"max_epochs": epochs}
    return json.dumps(keys)


def config(task, path, *more, steps=4):
    """The task's starter, with a tiny model."""
    experiment = "mobile_detection" if task == YOLOX else task
    return loader.load(experiment, params_overrides=[overrides(task, path, steps), *more])


def private_keys(task):
    """What a private run must state of the task's toy data, and the mosaics that it must forgo."""
    keys = {"task.class_names": NAMES}
    if task.removeprefix("mobile_") == "segmentation":
        keys = {"task.class_names": list("0123"), "task.mask_values": [0, 1, 2, 3]}
    if task == "keypoints":
        keys |= {"task.keypoint_names": POINTS, "task.skeleton": [[0, 2], [1, 2]]}
        keys |= {"task.keypoint_flips": [1, 0, 2], "task.keypoint_sigmas": 0.05}
    if task in ("mobile_detection", *DETAILED, YOLOX):
        keys["task.train_data.parser.mosaic"] = 0
    return keys


def convolutions(task):
    """The names of two of the backbone's convolutions, of which the second has the coarser map."""
    if task == YOLOX:
        return "backbone/level3/mix/conv", "backbone/level4/mix/conv"
    return "backbone/conv2", "backbone/conv3"


def history(run):
    """What a run logged, without its speeds."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in line.items() if k != "examples_per_second"} for line in lines]


def results(run):
    return json.loads((run / "results.json").read_text())


def split_of(folder):
    """Each file's split, as `split.json` has it."""
    images = json.loads((folder / "split.json").read_text())["images"]
    return {image["file"]: image["split"] for image in images}
