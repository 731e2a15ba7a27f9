"""Pictures of the validation examples with the highest loss."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from PIL import Image

from hedgerow.inference.codecs import Codec
from hedgerow.inference.results import Classification
from hedgerow.report.charts import data_url
from hedgerow.tasks.image_task import ImageTask

_SIDE = 320


def pictures(
    task: ImageTask, codec: Codec, model: tf_keras.Model, indices: Sequence[int]
) -> list[dict[str, Any]]:
    """Returns each example's `name`, its drawn `truth`, and its drawn `prediction` or `text`."""
    feed = task.evaluation_feed(task.config.validation_data)
    indices = [index for index in indices if index < len(feed.dataset.records)]
    if not indices:
        return []
    examples = [feed.example(index) for index in indices]
    outputs = model(np.stack([example["image"] for example in examples]), training=False)
    decoded = tf.nest.map_structure(np.asarray, task.decode(outputs))
    found = []
    for row, (index, example) in enumerate(zip(indices, examples, strict=True)):
        record = feed.dataset.records[index]
        prediction = {name: values[row] for name, values in decoded.items()}
        result = codec.decode(prediction, task.resizing.load(record.image, _SIDE))
        shown: dict[str, Any] = {
            "name": os.fsencode(Path(record.name).name).decode(errors="replace"),
            "truth": _small(task.draw_example(example)),
        }
        if isinstance(result, Classification):
            chances = result.probabilities
            shown["text"] = ", ".join(f"{name} ({chances[name]:.0%})" for name in result.labels)
        else:
            shown["prediction"] = _small(result.draw())
        found.append(shown)
    return found


def _small(image: Image.Image) -> str:
    image = image.convert("RGB")
    image.thumbnail((_SIDE, _SIDE))
    return data_url(image, "jpeg")
