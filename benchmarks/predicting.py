"""Times what `hedgerow.load(...).predict(...)` adds to the bare runtime.

Run it as `python -m benchmarks.predicting EXPORT...`, with LiteRT or ONNX exports of a mobile
detector. It ends with status 1 if a ratio is over its limit.
"""

import functools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import hedgerow
from benchmarks import tables
from hedgerow import processor
from hedgerow.inference.runtimes import timing

START_LIMIT, CALL_LIMIT = 1.5, 1.25
STARTS = 15

OURS = "import hedgerow; hedgerow.load({export!r}).predict({photo!r})"
# The least that a user could write: no rotation, no letterbox, no way back to the photo's pixels.
BARE = """
import numpy as np
from PIL import Image
pixels = np.asarray(Image.open({photo!r}).resize({canvas}, Image.BILINEAR), "{dtype}")[None]
"""
RUNTIMES = {
    "model.tflite": """
from ai_edge_litert.interpreter import Interpreter
Interpreter({file!r}, num_threads={threads}).get_signature_runner()(image=pixels)
""",
    "model.onnx": """
import onnxruntime
onnxruntime.InferenceSession({file!r}).run(None, {{"image": pixels}})
""",
}


def start_seconds(export: Path, photo: Path) -> list[float]:
    """From a fresh process to its first prediction: ours, then the bare runtime's."""
    model = hedgerow.load(export)
    values = {
        "export": str(export),
        "photo": str(photo),
        "file": str(export / model.runtime.file),
        "canvas": model.codec.resizing.canvas,
        "dtype": np.dtype(model.runtime.dtype).name,
        "threads": processor.cores(),
    }
    programs = [text.format(**values) for text in (OURS, BARE + RUNTIMES[model.runtime.file])]
    times: list[list[float]] = [[], []]
    for _ in range(STARTS):
        for program, taken in zip(programs, times, strict=True):
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken) for taken in times]


def call_milliseconds(export: Path, array: np.ndarray, threads: int) -> list[float]:
    """One prediction on an array: ours, then the model's own time on a ready input."""
    model = hedgerow.load(export, threads=threads)
    ready = model.runtime.arrange(model.codec.encode(Image.fromarray(array))[None])
    calls = functools.partial(model.predict, array), functools.partial(model.runtime.invoke, ready)
    return [latency.median_ms for latency in timing.latencies(calls, seconds=2)]


def main() -> int:
    noise = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    picture, passed = Image.fromarray(noise).resize((640, 480)), []
    for export in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            picture.save(photo := Path(folder, "photo.jpg"))
            ours, bare = start_seconds(export, photo)
        row = {"Export": export.name, "New process to first prediction": f"{ours / bare:.2f}x"}
        passed.append(ours / bare <= START_LIMIT)
        for threads in sorted({1, processor.cores()}):
            ours, own = call_milliseconds(export, np.asarray(picture), threads)
            row[f"A 640x480 array, {threads} thread(s)"] = f"{ours / own:.2f}x"
            passed.append(ours / own <= CALL_LIMIT)
        tables.store("predicting", row | tables.machine())
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
