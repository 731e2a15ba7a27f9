"""What segmentation and detection share: the whole image is kept, and labels move with it."""

import dataclasses

import numpy as np
from PIL import Image

from hedgerow.configs.task import Jitter
from hedgerow.data.masks import IGNORED
from hedgerow.data.records import Record
from hedgerow.feed import augment
from hedgerow.feed.batches import Random
from hedgerow.inference.geometry import Placement
from hedgerow.inference.resizing import Resizing
from hedgerow.tasks import mirroring
from hedgerow.tasks.image_task import ImageTask


class DenseTask(ImageTask):
    """A task that predicts something for each place in the image."""

    @property
    def resizing(self) -> Resizing:
        return self.resized_by("letterbox")

    def class_flips(self, keys: Jitter) -> tuple[int, ...] | None:
        return mirroring.class_flips(tuple(self.class_names)) if keys.swap_sided_classes else None

    def placed_classes(self, ids: np.ndarray, keys: Jitter, placement: Placement) -> np.ndarray:
        """Swaps left and right classes if `placement` mirrors its image. `IGNORED` stays."""
        if placement.mirror == placement.upside_down or not (flips := self.class_flips(keys)):
            return ids
        return np.array([*flips, IGNORED], ids.dtype)[ids]

    def jittered(
        self,
        record: Record,
        keys: Jitter,
        random: Random,
        crop: tuple[int, int] | None = None,
        turns: int = 0,
        focus: np.ndarray | None = None,
    ) -> tuple[Image.Image, Placement]:
        """A training image, and where it was put, so that its labels can follow.

        `focus` is a box in the image's own pixels, which the window is to show.
        """
        scale = random.uniform(keys.aug_scale_min, keys.aug_scale_max)
        placement = Placement.fit(record.size, self.canvas, scale)
        width, height = crop or self.canvas
        canvas = (height, width) if turns % 2 else (width, height)
        placement = dataclasses.replace(placement, canvas=canvas, turns=turns)
        placement = placement.jittered(
            random, bool(keys.aug_rand_hflip), keys.aug_rand_vflip, focus
        )
        largest = Placement.fit(record.size, self.canvas, keys.aug_scale_max).scaled
        image = placement.place_image(self.inputs.training_image(record, min(largest)))
        return augment.color_jitter(image, keys.color_jitter, random), placement
