"""Measures time and memory with 2,000 images and with ten times as many.

`python -m benchmarks.scaling` measures the whole `hedgerow data` command, grouping included, beside
a floor: one process that decodes every image with Pillow. It fails if ten times the images need
more than 12 times the time or the memory. With `--train` it measures start-up and step time with a
tiny model. Memory is read from Linux's `/proc`.
"""

import argparse
import functools
import io
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import tables
from tests import toy

COUNTS = 2_000, 20_000
TASKS = {
    "folders": "classification",
    "CSV of ids": "classification",
    "COCO JSON": "detection",
    "tfrecords": "classification",
}
MOST_GROWTH = 12
_STEPS = 300


def write(root: Path, count: int) -> dict[str, Path]:
    from hedgerow.data import tfexample_utils

    for number in range(3):
        (root / "images" / str(number)).mkdir(parents=True)

    @functools.cache
    def distinct(number: int) -> bytes:
        """A 640x480 JPEG. Every tenth shows the scene before it, a little shifted."""
        is_again = number % 10 == 9
        blobs = np.random.default_rng(number - is_again).integers(256, size=(18, 24, 3), dtype="B")
        window = 0.3 * is_again, 0, 23 + 0.3 * is_again, 18
        picture = Image.fromarray(blobs).resize((640, 480), Image.Resampling.BILINEAR, window)
        picture.save(file := io.BytesIO(), "JPEG", quality=85)
        return file.getvalue()

    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": n, "name": str(n)} for n in range(3)],
    }
    for number in range(count):
        name = f"{number % 3}/{number}.jpg"
        (root / "images" / name).write_bytes(distinct(number))
        coco["images"].append({"id": number, "file_name": name, "width": 640, "height": 480})
        for place in range(3):
            box = {"bbox": [4 * place, 4, 16, 16], "category_id": number % 3}
            coco["annotations"].append({"id": 3 * number + place, "image_id": number, **box})
    (root / "instances.json").write_text(json.dumps(coco))
    (root / "labels.csv").write_text("id,label\n" + "".join(f"{n},{n % 3}\n" for n in range(count)))
    for shard in range(10):
        records = (
            tfexample_utils.make_example(
                {"image/encoded": [distinct(n)], "image/class/label": [n % 3]}
            )
            for n in range(shard, count, 10)
        )
        tfexample_utils.dump_to_tfrecord(root / f"train-{shard}.tfrecord", records)
    places = "images", "labels.csv", "instances.json", "train-*.tfrecord"
    return {name: root / place for name, place in zip(TASKS, places, strict=True)}


def inspect(task: str, path: Path, output: str) -> dict[str, float]:
    start = time.perf_counter()
    code = "import sys; from hedgerow.cli.main import run; assert not run(sys.argv[1:])"
    code += "; print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", code, "data", f"--data={path}", f"--output={output}"]
    status = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    seconds, start = time.perf_counter() - start, time.perf_counter()
    for file in Path(output).parent.glob("images/*/*.jpg"):
        Image.open(file).load()
    return {
        "time (s)": seconds,
        "over the floor": seconds / (time.perf_counter() - start),
        "peak memory (MB)": _peak_megabytes(status),
    }


def train(task: str, path: Path, run: str) -> dict[str, float]:
    import official.vision  # noqa: F401

    from hedgerow import run_experiment

    keys = "task.validation_fraction=0,trainer={steps_per_loop: 1, summary_interval: 100%}"
    times = [time.perf_counter()]
    note = [lambda _: times.append(time.perf_counter())]
    run_experiment(toy.config(task, path, keys, steps=_STEPS), run, "train", train_actions=note)
    return {
        "start-up (s)": times[1] - times[0],
        "step (ms)": 1000 * statistics.median(np.diff(times[2:])),
        "peak memory (MB)": _peak_megabytes(Path("/proc/self/status").read_text()),
    }


def _peak_megabytes(status: str) -> float:
    # Not `ru_maxrss`, which a child takes over from its parent.
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--formats", nargs="+", choices=TASKS, default=list(TASKS))
    flags = parser.parse_args()
    measure = train if flags.train else inspect
    found: dict[str, list[dict[str, float]]] = {name: [] for name in flags.formats}
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as root:
            os.environ["XDG_CACHE_HOME"] = root
            paths = write(Path(root), count)
            for name in found:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    found[name].append(
                        pool.apply(measure, (TASKS[name], paths[name], f"{root}/run {name}"))
                    )
    for name, (few, many) in found.items():
        figures = (
            f"{key} {few[key]:.1f} to {many[key]:.1f} ({many[key] / few[key]:.2f}x)" for key in few
        )
        print(f"{name}: {'; '.join(figures)}")
        if not flags.train:
            cells = {key[0].upper() + key[1:]: f"{few[key]:.1f} to {many[key]:.1f}" for key in few}
            tables.store("scale", {"Format": name} | cells | tables.machine())
    growths = (many[k] / few[k] for few, many in found.values() for k in few)
    if max(growths) > MOST_GROWTH:
        sys.exit(f"A figure grew more than {MOST_GROWTH} times.")


if __name__ == "__main__":
    main()
