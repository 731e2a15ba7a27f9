"""Toy tfrecords for tests, with Model Garden's feature keys and function names."""

import io
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

__all__ = [
    "create_classification_example",
    "create_detection_test_example",
    "create_segmentation_test_example",
    "dump_to_tfrecord",
]


def make_example(features: dict[str, Sequence[Any]]) -> tf.train.Example:
    """Builds an example from lists of bytes, whole numbers or floats."""
    example = tf.train.Example()
    for key, values in features.items():
        feature = example.features.feature[key]
        if len(values) and isinstance(values[0], bytes):
            feature.bytes_list.value.extend(values)
        elif np.asarray(values).dtype.kind in "iub":
            feature.int64_list.value.extend(map(int, values))
        else:
            feature.float_list.value.extend(values)
    return example


def dump_to_tfrecord(
    record_file: str | os.PathLike, tf_examples: Iterable[tf.train.Example | bytes]
) -> None:
    """Writes examples, serialized or not, to one file.

    Args:
        record_file: The file to write.
        tf_examples: What goes in it.

    Example:
        dump_to_tfrecord("toy.tfrecord", [create_classification_example(32, 32)] * 8)
    """
    with tf.io.TFRecordWriter(os.fspath(record_file)) as writer:
        for example in tf_examples:
            writer.write(example if isinstance(example, bytes) else example.SerializeToString())


def create_classification_example(
    image_height: int,
    image_width: int,
    image_format: str = "JPEG",
    *,
    output_serialized_example: bool = True,
    label: int | None = None,
    seed: int | None = None,
) -> tf.train.Example | bytes:
    """Builds an example of noise with the label 0 or 1, unless `label` is given.

    Args:
        image_height: In pixels.
        image_width: In pixels.
        image_format: How the image is encoded.
        output_serialized_example: Whether to give bytes.
        label: The class.
        seed: Makes the example repeatable.

    Returns:
        A `tf.train.Example`, or its bytes.

    Example:
        example = create_classification_example(32, 32)
    """
    random = np.random.default_rng(seed)
    features = _image(image_height, image_width, 3, image_format, random)
    features["image/class/label"] = [random.integers(2) if label is None else label]
    return _finish(features, output_serialized_example)


def create_segmentation_test_example(
    image_height: int,
    image_width: int,
    image_channel: int = 3,
    output_serialized_example: bool = False,
    *,
    seed: int | None = None,
) -> tf.train.Example | bytes:
    """Builds an example of noise with a mask of the classes 0, 1 and 2.

    Args:
        image_height: In pixels.
        image_width: In pixels.
        image_channel: The image's channels.
        output_serialized_example: Whether to give bytes.
        seed: Makes the example repeatable.

    Returns:
        A `tf.train.Example`, or its bytes.

    Example:
        example = create_segmentation_test_example(32, 32)
    """
    random = np.random.default_rng(seed)
    features = _image(image_height, image_width, image_channel, "PNG", random)
    mask = random.integers(3, size=(image_height, image_width), dtype=np.uint8)
    features["image/segmentation/class/encoded"] = [_encoded(mask, "PNG")]
    return _finish(features, output_serialized_example)


def create_detection_test_example(
    image_height: int,
    image_width: int,
    image_channel: int = 3,
    num_instances: int = 3,
    *,
    output_serialized_example: bool = False,
    seed: int | None = None,
) -> tf.train.Example | bytes:
    """Builds an example of noise with boxes of the classes 0 and 1.

    Args:
        image_height: In pixels.
        image_width: In pixels.
        image_channel: The image's channels.
        num_instances: The number of boxes.
        output_serialized_example: Whether to give bytes.
        seed: Makes the example repeatable.

    Returns:
        A `tf.train.Example`, or its bytes.

    Example:
        example = create_detection_test_example(32, 32)
    """
    random = np.random.default_rng(seed)
    features = _image(image_height, image_width, image_channel, "PNG", random)
    starts = random.uniform(0, 0.5, (2, num_instances))
    ends = starts + random.uniform(0.2, 0.5, starts.shape)
    for name, values in zip(("xmin", "ymin", "xmax", "ymax"), [*starts, *ends], strict=True):
        features[f"image/object/bbox/{name}"] = values
    features["image/object/class/label"] = random.integers(2, size=num_instances)
    return _finish(features, output_serialized_example)


def _image(
    height: int, width: int, channels: int, image_format: str, random: np.random.Generator
) -> dict[str, Any]:
    shape = (height, width, channels) if channels > 1 else (height, width)
    noise = random.integers(256, size=shape, dtype=np.uint8)
    return {
        "image/encoded": [_encoded(noise, image_format)],
        "image/height": [height],
        "image/width": [width],
    }


def _encoded(array: np.ndarray, image_format: str) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(array).save(buffer, image_format)
    return buffer.getvalue()


def _finish(features: dict[str, Any], serialized: bool) -> tf.train.Example | bytes:
    example = make_example(features)
    return example.SerializeToString() if serialized else example
