"""Reads tfrecord shards, through a cached index of everything but their images."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from hedgerow.errors import UserError, suggest
from hedgerow.inference import images
from hedgerow.io import files
from hedgerow.io.cache import cache_folder

# Each record has its length and a checksum before it, and a checksum after.
_HEAD, _TAIL = 12, 4
PLACE, FAULT = "hedgerow/place", "hedgerow/fault"
_OTHER_IMAGES = "/encoded", "/mask", "segmentation_label"
_INDEX_VERSION = 2
# A smaller shard is indexed in an instant, and would only litter the cache.
_CACHE_FROM_BYTES = 2**24


def is_shard(path: Path) -> bool:
    with contextlib.suppress(tf.errors.OpError):
        return next(_serialized(path), None) is not None
    return False


def image_in(serialized: bytes, key: str) -> bytes:
    return _encoded(tf.train.Example.FromString(serialized), key)


def _serialized(path: Path) -> Iterator[bytes]:
    return iter(tf.compat.v1.io.tf_record_iterator(str(path)))


def require(name: str, features: Any, key: str) -> None:
    if key not in features:
        present = sorted(known for known in features if known != PLACE)
        raise UserError(f"{name} has no feature {key}. {suggest(key, present)}")


def _encoded(example: tf.train.Example, key: str) -> bytes:
    return b"".join(example.features.feature[key].bytes_list.value)


def entries(shard: Path, image_key: str) -> Iterator[tf.train.Example]:
    """Yields a shard's examples, each with its image's place in the file in place of the image."""
    stat = shard.stat()
    if stat.st_size < _CACHE_FROM_BYTES:
        return _scan(shard, image_key)
    identity = (_INDEX_VERSION, str(shard.resolve()), stat.st_size, stat.st_mtime_ns, image_key)
    cached = cache_folder() / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.index"
    if cached.exists():
        return map(tf.train.Example.FromString, _serialized(cached))
    examples = list(_scan(shard, image_key))
    # A cache that cannot be written only costs the next run some time.
    with (
        contextlib.suppress(OSError, tf.errors.OpError),
        files.replacing(cached) as draft,
        tf.io.TFRecordWriter(str(draft)) as writer,
    ):
        for example in examples:
            writer.write(example.SerializeToString())
    return iter(examples)


def _scan(shard: Path, image_key: str) -> Iterator[tf.train.Example]:
    offset = number = 0
    try:
        for serialized in _serialized(shard):
            example = tf.train.Example.FromString(serialized)
            require(f"{shard} #{number}", example.features.feature, image_key)
            yield _summary(example, image_key, offset + _HEAD, len(serialized))
            offset += _HEAD + len(serialized) + _TAIL
            number += 1
    except (tf.errors.OpError, DecodeError):
        raise UserError(
            f"{shard} cannot be read from record {number} on. It is cut short, compressed, or no "
            "tfrecord of tf.train.Example. Write it again, uncompressed."
        ) from None


def _summary(example: tf.train.Example, key: str, offset: int, length: int) -> tf.train.Example:
    # A new message, since one that is emptied keeps its memory.
    summary = tf.train.Example()
    features = summary.features.feature
    for name, feature in example.features.feature.items():
        is_image = name == key or name.endswith(_OTHER_IMAGES)
        features[name].CopyFrom(tf.train.Feature() if is_image else feature)
    try:
        with images.open_encoded(io.BytesIO(_encoded(example, key))) as image:
            turn = images.orientation(image)
            size = images.turned(image.size, turn)
        digest = hashlib.blake2b(_encoded(example, key), digest_size=7).digest()
        features[PLACE].int64_list.value.extend(
            [offset, length, *size, turn, int.from_bytes(digest)]
        )
    except images.UNREADABLE as error:
        features[FAULT].bytes_list.value.append(images.reason(error).encode())
    return summary
