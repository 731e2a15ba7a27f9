"""Opens an ONNX or LiteRT classifier that another program wrote."""

import logging
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from hedgerow.errors import UserError, suggest
from hedgerow.inference import exports
from hedgerow.inference.codecs import ClassificationCodec
from hedgerow.inference.images import IMAGENET_DEVIATION, IMAGENET_MEAN
from hedgerow.inference.model import Model
from hedgerow.inference.resizing import Resizing
from hedgerow.inference.runtimes.runtime import Outputs, Runtime
from hedgerow.inference.runtimes.timing import OperatorTime

logger = logging.getLogger(__name__)

SCALINGS: dict[str, tuple[ArrayLike, ArrayLike]] = {
    "0..255": (0.0, 1.0),
    "0..1": (0.0, 255.0),
    "-1..1": (127.5, 127.5),
    "imagenet": (255 * np.array(IMAGENET_MEAN), 255 * np.array(IMAGENET_DEVIATION)),
}
"""What is taken from pixels of 0 to 255, and what they are then divided by."""

_USUAL_SIDE = 224


class OutsideClassifier(Runtime):
    """Wraps another program's classifier, so that it takes pixels and gives probabilities."""

    def __init__(self, path: Path, threads: int) -> None:
        self._inner = inner = exports.open_runtime(path, threads)
        self.dtype, self.threads, self.scaling = inner.dtype, inner.threads, "0..255"
        if len(inner.shape) != 4 or inner.shape[1 if inner.is_channels_first else 3] not in (1, 3):
            raise UserError(
                f"{path} takes {list(inner.shape)}, which is no batch of RGB or grey images. Give "
                "an image classifier."
            )
        self.shape = (inner.shape[0], *(side or _USUAL_SIDE for side in inner.shape[1:]))
        sides = [int(side or 1) for side in self.shape[1:]]
        height, width, channels = (*sides[1:], sides[0]) if self.is_channels_first else sides
        self.resizing = Resizing("center_crop", (width, height), channels)
        noise = np.random.default_rng(0).integers(256, size=(height, width, channels), dtype="u1")
        try:
            outputs = inner.dequantized(
                self.invoke(self.arrange(noise[None].repeat(self.shape[0] or 1, 0)))
            )
        except Exception as error:  # Each runtime has its own classes of error.
            why = " ".join(str(error).split())
            raise UserError(f"{path} does not run ({why:.300}). Give one with one input.") from None
        shapes = [np.shape(each) for each in outputs.values()]
        scores = np.asarray(next(iter(outputs.values())))
        if len(shapes) > 1 or scores.dtype.kind != "f" or np.squeeze(scores[:1]).ndim != 1:
            raise UserError(
                f"{path} gives {shapes}. Of another program's files, only a classifier with one "
                "score for each class can be read."
            )
        self.classes = scores[0].size
        # Rounded to 8 bits, many small probabilities add up to well below 1.
        self._gives_logits = scores.min() < 0 or scores[0].sum() > 1.05

    def invoke(self, pixels: np.ndarray) -> Outputs:
        return self._inner.invoke(pixels)

    def profile(self, pixels: np.ndarray) -> list[OperatorTime]:
        return self._inner.profile(pixels)

    def arrange(self, pixels: np.ndarray) -> np.ndarray:
        step, zero = self._inner.input_quantization
        if self.dtype == np.uint8 and not step:
            return super().arrange(pixels)
        mean, deviation = (np.resize(each, pixels.shape[-1]) for each in SCALINGS[self.scaling])
        values = (pixels - mean) / deviation
        if step:
            limits = np.iinfo(self.dtype)
            values = np.rint(values / step + zero).clip(limits.min, limits.max)
        order = (0, 3, 1, 2) if self.is_channels_first else (0, 1, 2, 3)
        return np.ascontiguousarray(values.transpose(order), self.dtype)

    def dequantized(self, outputs: Outputs) -> Outputs:
        (scores,) = self._inner.dequantized(outputs).values()
        scores = scores.reshape(len(scores), -1).astype(np.float32)
        if self._gives_logits:
            scores = np.exp(scores - scores.max(1, keepdims=True))
        return {"probabilities": scores / scores.sum(1, keepdims=True).clip(1e-12)}


def open_classifier(
    path: Path, names: Sequence[str] | None, threads: int, scaling: str = "0..255"
) -> Model:
    """Opens the file as a model. Without `names`, the classes are called by their numbers."""
    if scaling not in SCALINGS:
        raise UserError(f"no scaling is called {scaling}. {suggest(scaling, SCALINGS)}")
    runtime = OutsideClassifier(path, threads)
    runtime.scaling, names = scaling, names or [*map(str, range(runtime.classes))]
    if len(names) != runtime.classes:
        raise UserError(
            f"{path} scores {runtime.classes} classes, and there are {len(names)} labels. Give "
            "one for each output, in the outputs' order."
        )
    return Model(ClassificationCodec(runtime.resizing, tuple(names)), runtime)


def labels_of(path: Path, stated: Path | None = None) -> list[str] | None:
    """Reads the classes from `stated`, or else from the model's file or labels.txt beside it."""
    source = stated or path.with_name("labels.txt")
    try:
        # LiteRT's metadata tools append the labels to the model as a zip archive.
        if not stated and zipfile.is_zipfile(path):
            source = path
            with zipfile.ZipFile(path) as archive:
                lists = [name for name in archive.namelist() if name.endswith(".txt")]
                content = archive.open(lists[0]).read(2**24) if lists else b""
        else:
            content = source.read_bytes() if stated or source.exists() else b""
        lines = content.decode("utf-8-sig").rstrip().splitlines()
    except (OSError, UnicodeDecodeError, zipfile.BadZipFile) as error:
        raise UserError(
            f"the labels in {source} cannot be read ({error}). Give UTF-8 text, a class a line."
        ) from None
    return [line.strip() for line in lines] or None


def choose_scaling(model: Model, examples: Iterable[tuple[Image.Image, str]]) -> str:
    """Sets the scaling under which the `examples`' own labels are likeliest, and returns it.

    No file says how its input is to be scaled, and with the wrong way it still gives answers.
    """
    runtime, places = model.runtime, {name: place for place, name in enumerate(model.names)}
    assert isinstance(runtime, OutsideClassifier)
    mode = "RGB" if runtime.resizing.channels == 3 else "L"
    log_likelihoods = dict.fromkeys(SCALINGS, 0.0)
    for image, label in examples:
        pixels = model.codec.encode(image.convert(mode))[np.newaxis]
        for scaling in SCALINGS:
            runtime.scaling = scaling
            chance = runtime.run(pixels)["probabilities"][0, places[label]]
            log_likelihoods[scaling] += float(np.log(np.nan_to_num(chance) + 0.01))
    runtime.scaling = max(log_likelihoods, key=log_likelihoods.__getitem__)
    logger.info("The file does best on pixels scaled as %s, so it gets those.", runtime.scaling)
    return runtime.scaling
