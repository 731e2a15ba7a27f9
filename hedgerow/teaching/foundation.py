"""The teacher that is a frozen foundation model, with a head fitted on the labelled images."""

import collections
import functools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from hedgerow.data.order import sample
from hedgerow.data.records import Record, Subset
from hedgerow.errors import UserError
from hedgerow.features.extraction import Features
from hedgerow.features.image_head import ImageHead
from hedgerow.features.patch_head import PatchHead
from hedgerow.feed.pseudo_labels import GradedSegmentation, Student, readable
from hedgerow.inference.codecs import ClassificationCodec, SegmentationCodec
from hedgerow.inference.images import Size
from hedgerow.inference.results import Classification, Result
from hedgerow.models import dinov2
from hedgerow.teaching.teachers import Labeller, Teacher

logger = logging.getLogger(__name__)

# These hold a head's fitting to a few hundred megabytes, and it gains little from more.
_MOST_IMAGES, _MOST_MASKS, _MOST_PATCHES = 20_000, 2_000, 250_000
# A tiny image is enlarged, since the model makes much less of a handful of patches.
_SMALLEST_GRID, _LARGEST_GRID = 64, 1024
_SAMPLES_A_SIDE = 4

Seen = Iterator[tuple[Record, Image.Image, np.ndarray]]


class FoundationTeacher(Teacher):
    """DINOv2, whose head is fitted when it is first asked."""

    @classmethod
    def accepts(cls, source: str) -> bool:
        return dinov2.is_named_by(source)

    def runs_live(self) -> bool:
        return False

    def predict(self, images: object) -> None:
        raise NotImplementedError("it gives pseudo-labels only")

    def labeller(self) -> Labeller:
        task = self.student
        if isinstance(task.codec, ClassificationCodec):
            return ImageLabeller(Features(self.source), task, task.codec.is_multilabel)
        if isinstance(task.codec, SegmentationCodec):
            return PatchLabeller(Features(self.source), task)
        raise UserError(
            f"{self.source} can teach classification and segmentation only. Train a larger model "
            "on the labelled images, and give that run as the distillation's teacher."
        )


class ImageLabeller:
    """Gives a class for each image."""

    # The student's pixels for each of the teacher's patches, so that their costs keep in step.
    _PIXELS_A_PATCH = 256

    def __init__(self, features: Features, task: Student, is_multilabel: bool) -> None:
        self._task, self._is_multilabel = task, is_multilabel
        self._size = _input_size(features, task, self._PIXELS_A_PATCH)
        self._see = functools.partial(_seen, features.of_images, task, self._size)

    def __call__(self, records: Sequence[Record]) -> Iterator[tuple[Record, Result]]:
        head, names = self._head, self._task.codec.names
        for record, image, features in self._see(records):
            yield record, Classification(image, names, head.probabilities(features))

    @functools.cached_property
    def _head(self) -> ImageHead:
        task = self._task
        labelled = _some(task.dataset(task.config.train_data), _MOST_IMAGES)
        others = _some(task.inputs.unlabelled, _MOST_IMAGES)
        logger.info(
            "Fitting the teacher on %d images at %dx%d.", len(labelled + others), *self._size
        )
        known = {record: features for record, _, features in self._see(labelled)}
        truth = np.array([task.pseudo_label_format.truth(record, self._size) for record in known])
        every = np.array([*known.values(), *(features for *_, features in self._see(others))])
        return ImageHead.fit(every[: len(known)], truth, every[len(known) :], self._is_multilabel)


class PatchLabeller:
    """Gives a class for each pixel."""

    _PIXELS_A_PATCH = 76

    def __init__(self, features: Features, task: Student) -> None:
        self._task, self._size = task, _input_size(features, task, self._PIXELS_A_PATCH)
        self._see = functools.partial(_seen, features.of_patches, task, self._size)

    def __call__(self, records: Sequence[Record]) -> Iterator[tuple[Record, Result]]:
        head, names = self._head, self._task.codec.names
        for record, image, features in self._see(records):
            planes = map(Image.fromarray, np.moveaxis(head.probabilities(features), -1, 0))
            wide = np.array([p.resize(self._size, Image.Resampling.BILINEAR) for p in planes])
            yield record, GradedSegmentation(image, names, wide.argmax(0), wide.max(0))

    @functools.cached_property
    def _head(self) -> PatchHead:
        task, random, side = self._task, np.random.default_rng(0), _SAMPLES_A_SIDE
        labelled = _some(task.dataset(task.config.train_data), _MOST_MASKS)
        logger.info("Fitting the teacher on %d images at %dx%d.", len(labelled), *self._size)
        patches, pixels = [], []
        for record, _, features in self._see(labelled):
            rows, columns, width = features.shape
            mask = task.pseudo_label_format.truth(record, (columns * side, rows * side))
            ids = mask.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(rows * columns, -1)
            # Where few pixels have a label, as with scribbles, only those are worth the room.
            usable = random.permutation(np.flatnonzero(ids.max(1) >= 0))
            kept = usable[: _MOST_PATCHES // len(labelled)]
            patches.append(features.reshape(-1, width)[kept])
            pixels.append(ids[kept])
        return PatchHead.fit(np.concatenate(patches), np.concatenate(pixels), len(task.codec.names))


def _input_size(features: Features, task: Student, pixels_a_patch: int) -> Size:
    sizes = [record.size for record in task.dataset(task.config.train_data).records]
    width, height = np.median(sizes, axis=0).astype(int).tolist()
    most = math.prod(task.codec.resizing.canvas) // pixels_a_patch
    most = min(max(most, _SMALLEST_GRID), _LARGEST_GRID)
    return features.input_size((width, height), most, _SMALLEST_GRID)


def _some(dataset: Subset | None, most: int) -> list[Record]:
    records = dataset.records if dataset else []
    return records if len(records) <= most else sample(records, most)


def _seen(
    extract: Callable[[Iterable[Image.Image], Size], Iterator[np.ndarray]],
    task: Student,
    size: Size,
    records: Sequence[Record],
) -> Seen:
    """Each image that can be read, with its features."""
    waiting: collections.deque[tuple[Record, Image.Image]] = collections.deque()

    def pictures() -> Iterator[Image.Image]:
        for record, image in readable(records, task.codec.resizing, max(size)):
            waiting.append((record, image))
            yield image

    for features in extract(pictures(), size):
        yield *waiting.popleft(), features
