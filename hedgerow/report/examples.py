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
    """For each, its `name`, its labels drawn as `truth`, and the model's `guess` or `text`."""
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
        line = result.as_dict() if isinstance(result, Classification) else {}
        labels = line.get("labels", [line] if "label" in line else [])
        found.append(
            {
                "name": os.fsencode(Path(record.name).name).decode(errors="replace"),
                "truth": _small(task.draw_example(example)),
                "guess": None if isinstance(result, Classification) else _small(result.draw()),
                "text": ", ".join(f"{each['label']} ({each['score']:.0%})" for each in labels),
            }
        )
    return found


def _small(image: Image.Image) -> str:
    image = image.convert("RGB")
    image.thumbnail((_SIDE, _SIDE))
    return data_url(image, "jpeg")
