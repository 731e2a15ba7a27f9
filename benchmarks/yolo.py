"""Times the mobile detector's float ONNX file against YOLO11n's, in turn, on one thread.

Run it as `python benchmarks/yolo.py PYTHON_WITH_ULTRALYTICS`. Both have random weights and COCO's
80 classes. Our file ends in NMS, and theirs stops before it.
"""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from hedgerow import processor, task_factory
from hedgerow.configs import loading
from hedgerow.export import onnx_format
from hedgerow.export.serving import Serving
from hedgerow.graph import folding
from hedgerow.inference.runtimes import timing

SIZES = (256, 320), (640, 640)
EXPORT_THEIRS = """
import sys
from ultralytics import YOLO
YOLO("yolo11n.yaml").export(format="onnx", imgsz=list(map(int, sys.argv[1:])), simplify=False)
"""


def ours(size: tuple[int, int], folder: Path) -> Path:
    keys = f"{{num_classes: 80, input_size: {[*size, 3]}, min_level: 3, max_level: 5}}"
    config = loading.load("mobile_detection", [], [f"task.init_checkpoint=null,task.model={keys}"])
    task = task_factory.get_task(config.task)
    serving = Serving(folding.fold(task.build_model()), task.decode, (1, *size, 3))
    onnx_format.write(serving, folder / "ours.onnx")
    return folder / "ours.onnx"


def theirs(size: tuple[int, int], folder: Path, python: Path) -> Path:
    # Otherwise it reports its use, installs packages, and keeps settings in the home folder.
    quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    command = [python, "-c", EXPORT_THEIRS, *map(str, size)]
    subprocess.run(command, cwd=folder, env=os.environ | quiet, check=True, capture_output=True)
    return folder / "yolo11n.onnx"


def call_of(path: Path) -> functools.partial:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    (image,) = session.get_inputs()
    pixels = np.random.default_rng(0).random(image.shape, np.float32)
    return functools.partial(session.run, None, {image.name: pixels})


def main(python: Path) -> None:
    print(processor.describe())
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            files = ours(size, Path(scratch)), theirs(size, Path(scratch), python)
            own, peer = (each.median_ms for each in timing.latencies([*map(call_of, files)], 2))
        print(f"{size}: {own:.2f} ms against YOLO11n's {peer:.2f} ms, {peer / own:.2f}x as fast")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
