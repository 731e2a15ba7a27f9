"""Pictures of distinct scenes, and a way to see how data is divided without a model."""

import json

import numpy as np
from PIL import Image
from scipy import ndimage

from hedgerow import loader
from hedgerow.data.dataset import DataSet
from tests import toy


def scene(seed, size=(96, 72)):
    """Coloured blobs, which no two seeds have alike."""
    noise = np.random.default_rng(seed).normal(size=(*size[::-1], 3))
    noise = ndimage.gaussian_filter(noise, (3, 3, 0.7))
    return Image.fromarray((128 + 45 * noise / noise.std()).clip(0, 255).astype(np.uint8))


def pan(seed, count, step=3):
    """The frames of a camera that moves sideways, by `step` pixels at a time."""
    wide = scene(seed, (96 + step * count, 72))
    return [wide.crop((step * n, 0, step * n + 96, 72)) for n in range(count)]


def photos(root, names, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        toy.save(root / name, scene(seed))
    return root


def opened(path, task="classification", **keys):
    paths = list(map(str, path)) if isinstance(path, list) else str(path)
    given = {"train_data.input_path": paths, "validation_fraction": 0.2, "init_checkpoint": None}
    override = json.dumps({"task": given | keys}, default=str)
    data = DataSet(loader.load(task, [], [override]).task)
    data.settle()
    return data


def store(data, folder):
    """Makes `folder` as much of a run on `data` as a later split needs."""
    data.split_file().write(folder)
    (folder / "params.yaml").write_text("format_version: 1")
    return folder


def divided(path, task="classification", **keys):
    """Each file's entry in `split.json`."""
    return {entry.file: entry for entry in opened(path, task, **keys).split_file().images}


def held(entries):
    return sorted(file for file, entry in entries.items() if entry.split == "validation")
