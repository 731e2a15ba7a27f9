"""DINOv2 (Oquab et al., 2023), frozen, at any input size."""

import functools
import hashlib
import json
import math
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from hedgerow.errors import UserError
from hedgerow.inference.images import IMAGENET_DEVIATION, IMAGENET_MEAN
from hedgerow.models import published

SMALL = "hf://facebook/dinov2-small"


def is_named_by(source: str) -> bool:
    """Whether `source` is on the hub, or is a folder with a copy of such a model."""
    return source.startswith(published.HUB) or Path(source, published.WEIGHTS).exists()


class Dinov2:
    """Computes DINOv2's tokens. It is never trained or exported, so it is no Keras model.

    Args:
        source: `hf://NAME`, or a folder with the model's `model.safetensors` and `config.json`.
    """

    def __init__(self, source: str = SMALL) -> None:
        config = _read_config(source, _fetch(source, published.CONFIG))
        self.patch: int = config["patch_size"]
        self.width: int = config["hidden_size"]
        self._depth, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config.get("layer_norm_eps", 1e-6)
        self._file = _fetch(source, published.WEIGHTS)
        self._places = functools.cache(self._regridded)

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of the weights' file."""
        with self._file.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Returns `[batch, 1 + patches, width]`: the class token, then the patches row by row.

        `pixels` is `[batch, height, width, 3]` from 0 to 255. What fills no patch is left out.
        """
        rows, columns = (side // self.patch for side in pixels.shape[1:3])
        mean, deviation = 255 * np.array([IMAGENET_MEAN, IMAGENET_DEVIATION], np.float32)
        values = (pixels[:, : rows * self.patch, : columns * self.patch] - mean) / deviation
        patches = values.reshape(-1, rows, self.patch, columns, self.patch, 3)
        patches = patches.transpose(0, 1, 3, 5, 2, 4).reshape(len(pixels), rows * columns, -1)
        return self._encoder(patches.astype(np.float32), self._places(rows, columns)).numpy()

    @functools.cached_property
    def _tensors(self) -> dict[str, np.ndarray]:
        return published.tensors(str(self._file))

    @functools.cached_property
    def _encoder(self) -> tf.types.experimental.PolymorphicFunction:
        """The transformer, as a function that is traced once for all sizes."""
        weights = {
            name: tf.constant(value.reshape(len(value), -1).T if _is_kernel(name, value) else value)
            for name, value in self._tensors.items()
        }

        def dense(x: tf.Tensor, name: str) -> tf.Tensor:
            return tf.nn.bias_add(x @ weights[f"{name}.weight"], weights[f"{name}.bias"])

        def normalized(x: tf.Tensor, name: str) -> tf.Tensor:
            x -= tf.reduce_mean(x, -1, keepdims=True)
            scale = tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + self._epsilon)
            return x * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]

        def attended(x: tf.Tensor, name: str, batch: tf.Tensor) -> tf.Tensor:
            depth = self.width // self._heads
            query, key, value = (
                tf.transpose(tf.reshape(each, [batch, -1, self._heads, depth]), [0, 2, 1, 3])
                for each in (dense(x, f"{name}.attention.{n}") for n in ("query", "key", "value"))
            )
            shares = tf.nn.softmax(tf.matmul(query / math.sqrt(depth), key, transpose_b=True))
            mixed = tf.transpose(tf.matmul(shares, value), [0, 2, 1, 3])
            return dense(tf.reshape(mixed, [-1, self.width]), f"{name}.output.dense")

        def encode(patches: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
            batch = tf.shape(patches)[0]
            rows = tf.reshape(patches, [-1, patches.shape[-1]])
            x = dense(rows, "embeddings.patch_embeddings.projection")
            first = tf.tile(weights["embeddings.cls_token"], [batch, 1, 1])
            x = tf.concat([first, tf.reshape(x, [batch, -1, self.width])], 1) + places
            x = tf.reshape(x, [-1, self.width])
            for name in (f"encoder.layer.{number}" for number in range(self._depth)):
                change = attended(normalized(x, f"{name}.norm1"), f"{name}.attention", batch)
                x += change * weights[f"{name}.layer_scale1.lambda1"]
                hidden = tf.nn.gelu(dense(normalized(x, f"{name}.norm2"), f"{name}.mlp.fc1"))
                change = dense(hidden, f"{name}.mlp.fc2")
                x += change * weights[f"{name}.layer_scale2.lambda1"]
            return tf.reshape(normalized(x, "layernorm"), [batch, -1, self.width])

        shapes = [None, None, 3 * self.patch**2], [None, self.width]
        signature = [tf.TensorSpec(shape) for shape in shapes]
        return tf.function(encode, input_signature=signature, autograph=False)

    def _regridded(self, rows: int, columns: int) -> np.ndarray:
        """Resizes the position embedding to a grid of patches. The class token's comes first."""
        places = self._tensors["embeddings.position_embeddings"][0]
        side = math.isqrt(len(places) - 1)
        planes = np.ascontiguousarray(places[1:].T).reshape(-1, side, side)
        # OpenCV has PyTorch's cubic kernel. TensorFlow and Pillow have another.
        grid = [cv2.resize(each, (columns, rows), interpolation=cv2.INTER_CUBIC) for each in planes]
        return np.concatenate([places[:1], np.reshape(grid, (self.width, -1)).T])


def _is_kernel(name: str, value: np.ndarray) -> bool:
    return name.endswith(".weight") and value.ndim > 1


def _fetch(source: str, file: str) -> Path:
    if source.startswith(published.HUB):
        return published.download(source, file, "that folder's path in its place")
    return Path(source, file).expanduser()


def _read_config(source: str, path: Path) -> dict:
    try:
        config = json.loads(path.read_bytes())
        kind = config.get("model_type")
    except (OSError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is not a readable config ({error}). Fetch it again.") from None
    if kind != "dinov2" or config.get("use_swiglu_ffn"):
        raise UserError(
            f"{source} is not DINOv2 small, base or large, which are the foundation models that "
            f"can be read. Give {SMALL}."
        )
    return config
