"""Times one epoch of YOLOv8n at 640 pixels on this machine's CPU, from random weights.

Run it as `PYTHON_WITH_ULTRALYTICS benchmarks/yolo_epoch.py FOLDER`, with a folder in YOLO's layout.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import yaml


def main(data: Path, scratch: Path) -> None:
    # Otherwise it reports its use, installs packages, and keeps settings in the home folder.
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(scratch))
    import torch
    from ultralytics import YOLO, utils

    # It would download this font, which only its plots use.
    (utils.USER_CONFIG_DIR / "Arial.ttf").touch()
    # It writes its caches beside the labels.
    copy = shutil.copytree(data, scratch / "data", copy_function=shutil.copyfile)
    names = yaml.safe_load((data / "data.yaml").read_text())["names"]
    keys = {"path": str(copy), "train": "train/images", "val": "val/images", "names": names}
    (scratch / "data.yaml").write_text(yaml.safe_dump(keys))
    times = []

    def begin(_: object) -> None:
        # By itself it would leave one core idle.
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        times.append(time.monotonic())

    model = YOLO("yolov8n.yaml")
    model.add_callback("on_train_epoch_start", begin)
    model.add_callback("on_train_epoch_end", lambda _: times.append(time.monotonic()))
    model.train(data=scratch / "data.yaml", epochs=1, device="cpu", plots=False, project=scratch)
    seconds = times[1] - times[0]
    print(f"An epoch takes {seconds:.0f} s without validation, and 100 take {seconds / 36:.1f} h.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
