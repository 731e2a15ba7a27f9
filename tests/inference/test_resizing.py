import hypothesis
import numpy as np
from hypothesis import strategies
from PIL import Image

from hedgerow.inference.resizing import Resizing

SIDES = strategies.sampled_from([1, 97, 360, 480, 500, 640, 720, 1000])


@hypothesis.given(SIDES, SIDES, strategies.sampled_from([(320, 256), (100, 340)]))
def test_prediction_resizes_as_training_does(width, height, canvas):
    image = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(height, width, 3), dtype="u1")
    )
    for resizing in (Resizing("letterbox", canvas), Resizing("stretch", canvas)):
        expected = resizing.placement(image.size).place_image(image)
        assert np.array_equal(resizing.apply(image), expected)
