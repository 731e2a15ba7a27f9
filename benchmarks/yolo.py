"""Times the float ONNX files of the mobile detectors against YOLO11n's, in turn, on one thread.

Run it as `python -m benchmarks.yolo PYTHON_WITH_ULTRALYTICS [STARTER...]`. Both have random
weights, and COCO's 80 classes or its 17 keypoints. Our file ends in NMS, and theirs stops before
it. Neither file makes whole masks.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks import tables
from hedgerow import loader, task_factory
from hedgerow.export import onnx_format
from hedgerow.export.serving import Serving
from hedgerow.graph import folding
from hedgerow.models.zoo import registry

RUNS = 15
PEERS = {
    "mobile_detection": "yolo11n",
    "instance_segmentation": "yolo11n-seg",
    "keypoints": "yolo11n-pose",
}
OF_A_PERSON = {"model.num_classes": 1, "keypoint_names": [f"point {n}" for n in range(17)]}
# What the starter chooses for hundreds of small objects in an image.
CROWDED = {
    "model": {"num_classes": 1, "min_level": 2, "detection_generator.max_num_detections": 500}
}
CASES = (
    ("mobile_detection", (256, 320), {}),
    ("mobile_detection", (640, 640), {}),
    ("instance_segmentation", (384, 384), CROWDED),
    ("instance_segmentation", (640, 640), {}),
    ("keypoints", (224, 384), OF_A_PERSON),
    ("keypoints", (640, 640), OF_A_PERSON),
)
EXPORT_THEIRS = """
import sys
from ultralytics import YOLO
YOLO(sys.argv[1]).export(format="onnx", imgsz=list(map(int, sys.argv[2:])), simplify=False)
"""


def ours(starter: str, size: tuple[int, int], more: dict, folder: Path) -> Path:
    model = {"num_classes": 80, "input_size": [*size, 3], "min_level": 3, "max_level": 5}
    keys = {"init_checkpoint": None, "model": model | dict(registry.find("yolox_nano").keys)}, more
    config = loader.load(starter, [], [json.dumps({"task": each}) for each in keys])
    task = task_factory.get_task(config.task)
    serving = Serving(folding.fold(task.build_model()), task.decode, (1, *size, 3))
    onnx_format.write(serving, folder / "ours.onnx")
    return folder / "ours.onnx"


def theirs(name: str, size: tuple[int, int], folder: Path, python: Path) -> Path:
    # Otherwise it reports its use, installs packages, and keeps settings in the home folder.
    quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    command = [python, "-c", EXPORT_THEIRS, f"{name}.yaml", *map(str, size)]
    subprocess.run(command, cwd=folder, env=os.environ | quiet, check=True, capture_output=True)
    return folder / f"{name}.onnx"


def call_of(path: Path) -> functools.partial:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    (image,) = session.get_inputs()
    pixels = np.random.default_rng(0).random(image.shape, np.float32)
    return functools.partial(session.run, None, {image.name: pixels})


def least_milliseconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """Each call's least processor time, which other programs on the machine change little."""

    def timed(call: Callable[[], object]) -> float:
        call()  # Brings its weights back into the cache.
        started = time.thread_time()
        call()
        return 1000 * (time.thread_time() - started)

    return np.min([[*map(timed, calls)] for _ in range(RUNS)], axis=0).tolist()


def main(python: Path, starters: Sequence[str]) -> None:
    for starter, size, keys in (case for case in CASES if case[0] in (starters or PEERS)):
        with tempfile.TemporaryDirectory() as scratch:
            folder, name = Path(scratch), PEERS[starter]
            files = ours(starter, size, keys, folder), theirs(name, size, folder, python)
            own, peer = least_milliseconds([*map(call_of, files)])
        print(f"{own:.1f} ms against {peer:.1f} ms")
        row = {"Starter": f"`{starter}` at {size[1]}x{size[0]}", "Against": name}
        tables.store("yolo", row | {"Speed": f"{peer / own:.1f}x"} | tables.machine())


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
