"""Measures `hedgerow audit` on 2,000 and on 20,000 of Fashion-MNIST's images, as PNG files.

`python -m benchmarks.audit.scaling` fails if ten times the images need more than 12 times the
processor time or the memory. Each count runs twice, in new processes: with an empty cache, and then
with its features cached, which shows the work that they would hide. 5% of the labels are changed.
"""

import gzip
import multiprocessing
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import huggingface_hub.constants
import numpy as np
from PIL import Image

from benchmarks.audit import labels, running

COUNTS = 2_000, 20_000
MOST_GROWTH = 12
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def write(root: Path, count: int) -> set[str]:
    """Returns the files whose labels are wrong."""
    pixels, ids = (
        np.frombuffer(gzip.decompress((FASHION_MNIST / name).read_bytes()), np.uint8, offset=start)
        for name, start in (("train-images-idx3-ubyte.gz", 16), ("train-labels-idx1-ubyte.gz", 8))
    )
    right = [str(number) for number in ids[:count]]
    new = labels.changed(right, seed=1)
    for row, image in enumerate(pixels.reshape(-1, 28, 28)[:count]):
        (folder := root / new.get(row, right[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row}.png")
    return {f"{label}/{row}.png" for row, label in new.items()}


def measure(data: Path) -> tuple[dict[str, float], list[dict]]:
    from hedgerow.cli import process

    process.configure(0)
    with process.quiet_libraries():
        from hedgerow.report import audit  # noqa: F401
    start, loaded = time.process_time(), _peak_megabytes()
    found = running.findings(data)
    return {
        "processor time (s)": time.process_time(),
        "time after loading (s)": time.process_time() - start,
        "peak memory (MB)": _peak_megabytes(),
        "memory after loading (MB)": _peak_megabytes() - loaded,
    }, found


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    # The weights stay where they are, though the cache of features moves.
    os.environ["HF_HOME"] = huggingface_hub.constants.HF_HOME
    runs: dict[str, list[dict[str, float]]] = {"empty cache": [], "features cached": []}
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as root:
            os.environ["XDG_CACHE_HOME"] = root
            wrong = write(data := Path(root, "data"), count)
            for figures in runs.values():
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    measured, found = pool.apply(measure, (data,))
                figures.append(measured)
        pairs, share = sum("other" in f for f in found), labels.share_first(found, "label", wrong)
        print(f"{count} images: {share:.3f} of the changed labels come first; {pairs} pairs")
    for name, (few, many) in runs.items():
        growth = (f"{k} {few[k]:.1f} to {many[k]:.1f} ({many[k] / few[k]:.2f}x)" for k in few)
        print(f"{name}: {'; '.join(growth)}")
    if any(b[k] / a[k] > MOST_GROWTH for a, b in runs.values() for k in a if "loading" not in k):
        sys.exit(f"A figure grew more than {MOST_GROWTH} times.")


if __name__ == "__main__":
    main()
