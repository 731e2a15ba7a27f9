"""Fills in a keypoint task's keys from the data: its OKS sigmas, skeleton, flips and turns."""

import logging
from collections.abc import Sequence

import numpy as np

from hedgerow.configs.instances import DEFAULT_SIGMA, KeypointConfig
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Subset
from hedgerow.errors import UserError
from hedgerow.tasks.detection.scenes import VISIBLE

logger = logging.getLogger(__name__)

# COCO measured how far its labellers disagree on each point: cocodataset.org/#keypoints-eval.
_PAIRED = {
    "eye": 0.025,
    "ear": 0.035,
    "shoulder": 0.079,
    "elbow": 0.072,
    "wrist": 0.062,
    "hip": 0.107,
    "knee": 0.087,
    "ankle": 0.089,
}
_COCO_SIGMAS = {"nose": 0.026} | {
    f"{side}_{part}": sigma for part, sigma in _PAIRED.items() for side in ("left", "right")
}
# Of the mean of unit vectors: 1 if they all point one way, and 0 if they point every way.
_MOST_AGREEMENT = 0.5


def settle(config: KeypointConfig, dataset: Subset) -> None:
    """Fills in the keys that are still unset. `dataset` has its points in the model's order."""
    skeleton, parser = dataset.skeleton, config.train_data.parser
    assert skeleton is not None
    every = [objects_of(record).keypoints for record in dataset.records]
    points = np.concatenate([each for each in every if each is not None])
    if not (points[..., 2] == VISIBLE).any():
        raise UserError(
            f"{dataset.source} has no visible keypoint, so the model would show none. Give "
            f"visible points a visibility of {VISIBLE}, as COCO does."
        )
    if config.skeleton is None:
        config.skeleton = [list(link) for link in skeleton.links]
    if config.keypoint_flips is None and skeleton.flips is not None:
        config.keypoint_flips = list(skeleton.flips)
    if config.keypoint_sigmas is None:
        config.keypoint_sigmas = list(skeleton.sigmas or usual_sigmas(skeleton.names))
    if config.keypoint_flips is None:
        _forbid_mirroring(config)
    if parser.aug_rand_turn == "auto":
        classes = np.concatenate([objects_of(record).classes for record in dataset.records])
        by_class = (points[classes == number] for number in np.unique(classes))
        parser.aug_rand_turn = all(map(_lie_every_way, by_class))


def usual_sigmas(names: Sequence[str]) -> list[float]:
    """Returns COCO's OKS sigmas if these are COCO's points, and otherwise the default."""
    plain = [name.lower().replace(" ", "_").replace("-", "_") for name in names]
    if sorted(plain) == sorted(_COCO_SIGMAS):
        return [_COCO_SIGMAS[name] for name in plain]
    return [DEFAULT_SIGMA] * len(names)


def _forbid_mirroring(config: KeypointConfig) -> None:
    parser = config.train_data.parser
    if parser.aug_rand_hflip is True or parser.aug_rand_vflip:
        raise UserError(
            "the keypoints' names do not tell which ones swap left and right, so a mirror could "
            "mislabel them. Set task.keypoint_flips, or set aug_rand_hflip and aug_rand_vflip of "
            "task.train_data.parser to false."
        )
    if parser.aug_rand_hflip:
        logger.info("No image is mirrored, since task.keypoint_flips is not known.")
    parser.aug_rand_hflip = False


def _lie_every_way(keypoints: np.ndarray) -> bool:
    """Whether the objects have no usual direction, as tools on a table do and people do not."""
    places, is_labelled = keypoints[..., 0] + 1j * keypoints[..., 1], keypoints[..., 2] > 0
    lines, is_known = np.diff(places), is_labelled[:, 1:] & is_labelled[:, :-1]
    angles = [np.angle(line[known]) for line, known in zip(lines.T, is_known.T, strict=True)]
    # Doubled, the angles also agree for fish that swim either left or right.
    means = [np.exp(1j * times * each).mean() for each in angles if len(each) for times in (1, 2)]
    return bool(means) and bool(np.abs(means).max() < _MOST_AGREEMENT)
