"""Real photos of every shape, and what other runtimes make of them by the docs' own code."""

import json
import os
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

from hedgerow.export.targets import browser, external, web
from tests import toy

DATA = {"classification": "flowers", "segmentation": "camvid", "detection": "bccd"}
_PHOTOS = {"classification": "*/*.jpg", "segmentation": "val/*.jpg", "detection": "JPEGImages/*"}

_EACH_PHOTO = """
import pickle, shutil, sys
sys.modules.update(dict.fromkeys(["hedgerow", "tensorflow", "openvino_telemetry"]))
results = []
for path in {paths!r}:
    shutil.copy(path, "photo.jpg")
    exec({code!r}, names := {{}})
    results.append(eval({result!r}, names))
pickle.dump(results, open("results.pickle", "wb"))
"""
_IN_BROWSER = """
import { load } from "./hedgerow.js";
export default async function () {
  const [model, results] = [await load(), []];
  for (const name of NAMES) {
    const result = await model.predict(await (await fetch(name)).blob());
    for (const { mask } of result.detections ?? []) if (mask) mask.data = Array.from(mask.data);
    results.push({ ...result, mask: result.mask && Array.from(result.mask) });
  }
  return results;
}
"""


def write(shared, task, folder):
    """Twenty of the task's photos: cut wide or tall, and half of them stored on their side."""
    files = sorted((shared / DATA[task]).glob(_PHOTOS[task]))
    for number, file in enumerate(files[:: len(files) // 20][:20]):
        pixels = np.asarray(Image.open(file).convert("RGB"))
        height, width = pixels.shape[:2]
        is_tall = number // 2 % 2
        pixels = pixels[:, : height * 3 // 4] if is_tall else pixels[: width * 5 // 8]
        if number % 2:
            toy.save_sideways(folder / f"{number:02}.jpg", pixels, 5 + number // 4 % 4)
        else:
            toy.save(folder / f"{number:02}.jpg", pixels, quality=95)
    return sorted(folder.glob("*.jpg"))


def install_empty_web_runtime(folder):
    """Lets a web export be written in or below `folder` with no npm."""
    home = folder / "node_modules" / web._PACKAGE
    (home / "dist").mkdir(parents=True)
    (home / "package.json").write_text(json.dumps({"version": web._VERSION}))
    for name in web._RUNTIME_FILES:
        (home / "dist" / name).touch()


def snippet(word):
    """The Python of docs/reference/deployment.md that has `word` in it."""
    page = (Path(__file__).parents[2] / "docs/reference/deployment.md").read_text()
    (found,) = (code for code in re.findall(r"```python\n(.*?)```", page, re.S) if word in code)
    return found


def by_the_docs(python, words, result, export, paths, scratch):
    """The value of the expression `result` after the snippets with `words`, for each photo."""
    (scratch / "export").unlink(missing_ok=True)
    (scratch / "export").symlink_to(export)
    code = "".join(map(snippet, words))
    script = _EACH_PHOTO.format(paths=[*map(str, paths)], code=code, result=result)
    environment = os.environ | external.NO_REPORTING
    subprocess.run([python, "-c", script], cwd=scratch, env=environment, check=True)
    return pickle.loads((scratch / "results.pickle").read_bytes())


def in_chromium(export, paths):
    script = _IN_BROWSER.replace("NAMES", json.dumps([path.name for path in paths]))
    return browser.run(export, script, {path.name: path.read_bytes() for path in paths})


def agreement(task, found, expected):
    """For each photo whether its top class is the same, or its share of equal pixels; or for each
    confident box its best IoU."""
    pairs = list(zip(found, expected, strict=True))
    if task == "classification":
        return np.array([ours.label == theirs["label"] for theirs, ours in pairs])
    if task == "segmentation":
        return np.array([np.mean(np.ravel(t["mask"]) == ours.mask.ravel()) for t, ours in pairs])
    return np.array(
        [
            max([_iou(box, d["box"]) for d in theirs["detections"] if d["label"] == label] or [0])
            for theirs, ours in pairs
            for box, label in zip(ours.confident().boxes, ours.confident().labels, strict=True)
        ]
    )


def _iou(a, b):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / (sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (a, b)) - shared)
