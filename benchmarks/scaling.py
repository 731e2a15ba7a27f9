"""Measures start-up, step time and memory with 10,000 images and with ten times as many.

Run it as `python -m benchmarks.scaling`. The images are 64-pixel JPEGs, and the model is tiny, so
that the data's share shows. Start-up runs from a loaded TensorFlow to the end of the first step.
"""

import io
import json
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tests import toy

COUNTS = 10_000, 100_000
TASKS = {"folders": "classification", "COCO JSON": "detection", "tfrecords": "classification"}
_STEPS = 300


def write(root: Path, count: int) -> dict[str, Path]:
    from hedgerow.data import tfexample_utils

    encoded = []
    for number in range(3):
        Image.fromarray(toy.scene(number)[0]).resize((64, 64)).save(file := io.BytesIO(), "JPEG")
        encoded.append(file.getvalue())
        (root / "images" / str(number)).mkdir(parents=True)
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": n, "name": str(n)} for n in range(3)],
    }
    for number in range(count):
        name = f"{number % 3}/{number}.jpg"
        (root / "images" / name).write_bytes(encoded[number % 3])
        coco["images"].append({"id": number, "file_name": name, "width": 64, "height": 64})
        for place in range(3):
            box = {"bbox": [8 * place, 8, 32, 32], "category_id": number % 3}
            coco["annotations"].append({"id": 3 * number + place, "image_id": number, **box})
    (root / "instances.json").write_text(json.dumps(coco))
    examples = [
        tfexample_utils.make_example(
            {"image/encoded": [image], "image/class/label": [label]}
        ).SerializeToString()
        for label, image in enumerate(encoded)
    ]
    for shard in range(10):
        records = (examples[number % 3] for number in range(count // 10))
        tfexample_utils.dump_to_tfrecord(root / f"train-{shard}.tfrecord", records)
    places = "images", "instances.json", "train-*.tfrecord"
    return {name: root / place for name, place in zip(TASKS, places, strict=True)}


def measure(task: str, path: Path, run: str) -> dict[str, float]:
    import official.vision  # noqa: F401

    from hedgerow.workflows.train import run_experiment

    keys = "task.validation_fraction=0,trainer={steps_per_loop: 1, summary_interval: 100%}"
    times = [time.perf_counter()]
    note = [lambda _: times.append(time.perf_counter())]
    run_experiment(toy.config(task, path, keys, steps=_STEPS), run, "train", train_actions=note)
    return {
        "start-up (s)": times[1] - times[0],
        "step (ms)": 1000 * statistics.median(np.diff(times[2:])),
        "peak memory (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def main() -> None:
    found: dict[str, list[dict[str, float]]] = {name: [] for name in TASKS}
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as root:
            os.environ["XDG_CACHE_HOME"] = root
            for name, path in write(Path(root), count).items():
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    found[name].append(
                        pool.apply(measure, (TASKS[name], path, f"{root}/run {name}"))
                    )
    for name, (few, many) in found.items():
        figures = (
            f"{key} {few[key]:.1f} to {many[key]:.1f} ({many[key] / few[key]:.2f}x)" for key in few
        )
        print(f"{name}: {'; '.join(figures)}")


if __name__ == "__main__":
    main()
