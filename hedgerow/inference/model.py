"""A trained model, ready to predict."""

import contextlib
import dataclasses
import html
import numbers
import threading
from collections.abc import Mapping
from typing import Any, overload

import numpy as np
from PIL import Image

from hedgerow.errors import UserError, suggest
from hedgerow.inference import sources, tiles
from hedgerow.inference.codecs import Codec
from hedgerow.inference.results import Result
from hedgerow.inference.runtimes.runtime import Runtime
from hedgerow.inference.sources import Given

MinScore = float | Mapping[str, float] | None
Several = list[Given] | tuple[Given, ...]


class Model:
    """A trained model that predicts on images, as `hedgerow.load` returns it. Threads may share it.

    Args:
        codec: How an image is resized for the model, and its outputs are read.
        runtime: What runs the model.

    Example:
        results = hedgerow.load("export").predict(["a.jpg", "b.jpg"])
    """

    def __init__(self, codec: Codec, runtime: Runtime) -> None:
        self.codec, self.runtime = codec, runtime
        self.report: dict[str, Any] = {}
        """What the export's `report.json` holds. It is empty for a run, or a model file alone."""
        self._lock = contextlib.nullcontext() if runtime.is_thread_safe else threading.Lock()

    def __repr__(self) -> str:
        width, height = self.codec.resizing.canvas
        return f"<Model for {self.task} of {len(self.names)} classes at {width}x{height}>"

    def _repr_html_(self) -> str:
        """What a notebook displays."""
        lines = [repr(self).strip("<>") + "."]
        if "verdict" in self.report:
            lines += [f"It is {self.report['verdict']}. {' '.join(self.report['reasons'])}"]
            lines += self.report["next_steps"]
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines)

    @property
    def task(self) -> str:
        """The name of the kind of task, such as `classification` or `detection`."""
        return self.codec.task

    @property
    def names(self) -> list[str]:
        """The classes, in the order of their ids."""
        return list(self.codec.names)

    @property
    def min_score(self) -> float | None:
        """The single threshold with the best F1 on validation data, if the task has thresholds."""
        return self.codec.thresholds.min_score if self.codec.thresholds else None

    @property
    def min_scores(self) -> dict[str, float] | None:
        """Each class's own threshold, by its name, if the task has thresholds."""
        if (found := self.codec.thresholds) is None:
            return None
        return {name: found.by_class.get(name, found.min_score) for name in self.names}

    @overload
    def predict(
        self, image: Given, *, min_score: MinScore = None, tile_size: int | None = None
    ) -> Result: ...

    @overload
    def predict(
        self, image: Several, *, min_score: MinScore = None, tile_size: int | None = None
    ) -> list[Result]: ...

    def predict(
        self, image: Given | Several, *, min_score: MinScore = None, tile_size: int | None = None
    ) -> Result | list[Result]:
        """Runs the model on an image, or on each of a list of them.

        A detector gives the objects that reach their class's threshold, each with one class.

        Args:
            image: A path, a file's bytes, a PIL image or a uint8 RGB array.
            min_score: Replaces the model's thresholds: a number, or one for each class by name.
                At 0.001 a detector gives every box that AP counts, even an object's second class.
                No value gives boxes under the model's own `pre_nms_score_threshold`.
            tile_size: Predicts on overlapping tiles whose longer side has this many pixels, and
                merges them. It finds objects that are too small to see in the whole image.

        Example:
            found = model.predict("photo.jpg", min_score=0.8)
        """
        self.check(min_score, tile_size)
        if isinstance(image, list | tuple):
            return [self.unfiltered(each, min_score, tile_size).confident() for each in image]
        return self.unfiltered(image, min_score, tile_size).confident()

    def unfiltered(
        self, given: Given, min_score: MinScore = None, tile_size: int | None = None
    ) -> Result:
        """Runs the model on one image, and keeps even the boxes that `predict` drops.

        The result holds the thresholds, so its `confident()` is what `predict` gives.
        """
        image, codec = sources.read(given, self.codec.resizing), self.codec
        if min_score is not None and codec.thresholds:
            thresholds = dataclasses.replace(codec.thresholds, by_class=self._by_class(min_score))
            codec = dataclasses.replace(codec, thresholds=thresholds)

        def run(picture: Image.Image) -> Result:
            pixels = codec.encode(picture)[np.newaxis]
            with self._lock:
                outputs = self.runtime.run(pixels)
            return codec.decode(codec.finish({k: v[0] for k, v in outputs.items()}), picture)

        return run(image) if tile_size is None else tiles.predict(run, image, codec, tile_size)

    def check(self, min_score: MinScore, tile_size: int | None) -> None:
        """Refuses options of `predict` that make no sense for this model."""
        if tile_size is not None:
            tiles.check(self.codec, tile_size)
        if min_score is None:
            return
        if self.min_score is None:
            raise UserError(
                "min_score is for detectors and for classifiers with several labels, and this "
                f"{self.task} model has no thresholds. Remove it."
            )
        for name, score in self._by_class(min_score).items():
            if name not in self.codec.names:
                hint = suggest(str(name), self.names)
                raise UserError(f"min_score names {name}, which is not a class. {hint}")
            if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
                raise UserError(f"min_score is {score!r}. Give a number from 0 to 1.")

    def _by_class(self, min_score: float | Mapping[str, float]) -> dict[str, float]:
        """Returns each class's threshold. One that `min_score` leaves out keeps the model's own."""
        if isinstance(min_score, Mapping):
            return {**(self.min_scores or {}), **min_score}
        return dict.fromkeys(self.names, min_score)
