"""Changes to an image's look. Each draws only on the generator that it is given."""

import typing
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from hedgerow.configs.classification import MixupAndCutmix, RandAugment, RandAugmentOp

Random = np.random.Generator

_GREY = 128
_ENHANCERS = {
    "Brightness": ImageEnhance.Brightness,
    "Contrast": ImageEnhance.Contrast,
    "Color": ImageEnhance.Color,
    "Sharpness": ImageEnhance.Sharpness,
}


def color_jitter(image: Image.Image, strength: float, random: Random) -> Image.Image:
    for name in ("Brightness", "Contrast", "Color") if strength else ():
        image = _ENHANCERS[name](image).enhance(random.uniform(1 - strength, 1 + strength))
    return image


def translate(image: Image.Image, share: float, random: Random) -> Image.Image:
    """Shifts by whole pixels, up to `share` of each side, and fills the gap with black."""
    x, y = (round(share * side) for side in image.size)
    left, top = int(random.integers(-x, x + 1)), int(random.integers(-y, y + 1))
    return image.crop((left, top, left + image.width, top + image.height))


def rand_augment(image: Image.Image, config: RandAugment, random: Random) -> Image.Image:
    """Cubuk et al. (2019), with the operations and scales that Model Garden gives it."""
    names = [name for name in typing.get_args(RandAugmentOp) if name not in config.exclude_ops]
    for _ in range(config.num_layers if names else 0):
        name = names[random.integers(len(names))]
        level = config.magnitude
        if config.magnitude_std:
            level = float(np.clip(random.normal(level, config.magnitude_std), 0, 10))
        if config.prob_to_apply is None or random.random() < config.prob_to_apply:
            image = _operation(name, image, level / 10, config, random)
    return image


def mix(
    image: np.ndarray, other: np.ndarray, config: MixupAndCutmix, random: Random
) -> tuple[np.ndarray, float]:
    """Mixup or cutmix. Returns the image, and the share of it that `other` makes up."""
    if random.random() >= config.prob:
        return image, 0.0
    if config.mixup_alpha and not (config.cutmix_alpha and random.random() < config.switch_prob):
        share = random.beta(config.mixup_alpha, config.mixup_alpha)
        return np.rint((1 - share) * image + share * other).astype(np.uint8), share
    side = np.sqrt(random.beta(config.cutmix_alpha, config.cutmix_alpha))
    patch = _random_patch(image.shape[:2], np.multiply(image.shape[:2], side / 2), random)
    mixed = image.copy()
    mixed[patch] = other[patch]
    return mixed, mixed[patch].size / mixed.size


def _random_patch(shape: tuple[int, ...], reach: np.ndarray, random: Random) -> tuple[slice, ...]:
    centre = random.uniform(0, shape)
    starts, ends = np.rint([centre - reach, centre + reach]).clip(0).astype(int)
    return tuple(map(slice, starts, ends))


def _operation(
    name: str, image: Image.Image, level: float, config: RandAugment, random: Random
) -> Image.Image:
    if name in _ENHANCERS:
        return _ENHANCERS[name](image).enhance(0.1 + 1.8 * level)
    signed = level if random.random() < 0.5 else -level
    grey = (_GREY,) * len(image.mode)

    def affine(*matrix: float) -> Image.Image:
        return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=grey)

    def cutout() -> Image.Image:
        array = np.array(image)
        reach = np.full(2, level * config.cutout_const)
        array[_random_patch(array.shape[:2], reach, random)] = _GREY
        return Image.fromarray(array)

    operations: dict[str, Callable[[], Image.Image]] = {
        "AutoContrast": lambda: ImageOps.autocontrast(image),
        "Equalize": lambda: ImageOps.equalize(image),
        "Invert": lambda: ImageOps.invert(image),
        "Rotate": lambda: image.rotate(30 * signed, fillcolor=grey),
        "Posterize": lambda: ImageOps.posterize(image, int(np.clip(4 * level, 1, 8))),
        "Solarize": lambda: ImageOps.solarize(image, int(256 * level)),
        "SolarizeAdd": lambda: image.point(
            lambda value: min(255, value + int(110 * level)) if value < _GREY else value
        ),
        "ShearX": lambda: affine(1, 0.3 * signed, 0, 0, 1, 0),
        "ShearY": lambda: affine(1, 0, 0, 0.3 * signed, 1, 0),
        "TranslateX": lambda: affine(1, 0, config.translate_const * signed, 0, 1, 0),
        "TranslateY": lambda: affine(1, 0, 0, 0, 1, config.translate_const * signed),
        "Cutout": cutout,
    }
    return operations[name]()
