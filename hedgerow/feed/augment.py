"""Changes to an image's look. Each draws only on the generator that it is given."""

import functools
import typing
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from hedgerow.configs.classification import (
    AutoAugment,
    MixupAndCutmix,
    RandAugment,
    RandAugmentOp,
    RandomErasing,
)

Random = np.random.Generator

_GREY = 128
_ERASING_TRIES = 10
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


def color_cast(image: Image.Image, strength: float, random: Random) -> Image.Image:
    """Scales each channel on its own, as light of another colour does."""
    if not strength:
        return image
    gains = random.uniform(1 - strength, 1 + strength, (len(image.mode), 1))
    return image.point((gains * np.arange(256)).round().clip(0, 255).astype(int).ravel().tolist())


def mirrored(pixels: np.ndarray) -> np.ndarray:
    """Flips left and right. NumPy would copy value by value, which takes 25 times as long."""
    import cv2  # Late, since it takes a while to load.

    return cv2.flip(pixels, 1).reshape(pixels.shape)


def translate(image: Image.Image, share: float, random: Random) -> Image.Image:
    """Shifts by whole pixels, up to `share` of each side, and fills the gap with black."""
    x, y = (round(share * side) for side in image.size)
    left, top = int(random.integers(-x, x + 1)), int(random.integers(-y, y + 1))
    return image.crop((left, top, left + image.width, top + image.height))


def by_policy(image: Image.Image, config: RandAugment | AutoAugment, random: Random) -> Image.Image:
    if isinstance(config, RandAugment):
        return rand_augment(image, config, random)
    runs = _learned_runs(config.augmentation_name)
    for name, chance, level in runs[random.integers(len(runs))]:
        if random.random() < chance:
            image = _operation(name, image, level / 10, config, random)
    return image


def erase(pixels: np.ndarray, config: RandomErasing, random: Random) -> np.ndarray:
    """Random erasing (Zhong et al., 2017): fills a rectangle with noise like a photo's pixels."""
    height, width, channels = pixels.shape
    for _ in range(_ERASING_TRIES if random.random() < config.probability else 0):
        area = height * width * random.uniform(config.min_area, config.max_area)
        aspect = config.min_aspect ** random.uniform(-1, 1)
        high, wide = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
        if high < height and wide < width:
            top, left = random.integers([height - high + 1, width - wide + 1])
            pixels = pixels.copy()
            noise = random.normal(114, 58, (high, wide, channels))
            pixels[top : top + high, left : left + wide] = noise.clip(0, 255)
            break
    return pixels


def rand_augment(image: Image.Image, config: RandAugment, random: Random) -> Image.Image:
    """RandAugment (Cubuk et al., 2019), with Model Garden's operations and scales."""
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


@functools.cache
def _learned_runs(name: str) -> list[list[tuple[str, float, float]]]:
    from official.vision.ops import augment

    return augment.AutoAugment(name).policies


def _random_patch(shape: tuple[int, ...], reach: np.ndarray, random: Random) -> tuple[slice, ...]:
    centre = random.uniform(0, shape)
    starts, ends = np.rint([centre - reach, centre + reach]).clip(0).astype(int)
    return tuple(map(slice, starts, ends))


def _operation(
    name: str, image: Image.Image, level: float, config: RandAugment | AutoAugment, random: Random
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

    def blur() -> Image.Image:
        deviation = random.uniform(level, config.translate_const * level)
        bell = np.exp(-np.array([1, 0, 1]) / (2 * deviation**2))
        return image.filter(ImageFilter.Kernel((3, 3), np.outer(bell, bell).ravel().tolist()))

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
        "Grayscale": lambda: image.convert("L").convert(image.mode),
        "Gaussian_Noise": blur,
    }
    return operations[name]()
