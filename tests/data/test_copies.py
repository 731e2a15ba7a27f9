import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage
from sklearn.neighbors import NearestNeighbors

from hedgerow.data import copies, neighbours, thumbnails
from hedgerow.data.records import Record
from hedgerow.inference import images


@pytest.mark.parametrize(("count", "least"), [(2, 1), (6, 1), (300, 1), (3000, 0.97)])
def test_neighbours_agree_with_brute_force(count, least):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(count, 8)) @ random.normal(size=(8, 64))
    rows, similarities = neighbours.nearest(vectors, 5)
    search = NearestNeighbors(n_neighbors=min(5, count - 1), metric="cosine").fit(vectors)
    distances, expected = search.kneighbors()
    assert np.mean(rows == expected) >= least
    np.testing.assert_allclose(
        similarities[rows == expected], 1 - distances[rows == expected], atol=1e-5
    )


def _texture(seed):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(240, 330, 3)), (4, 4, 1)
    )
    return Image.fromarray((128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8))


def _recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=25)
    return Image.open(file)


def _with_a_small_object(image):
    image.paste("black", (100, 100, 120, 120))
    return image


@pytest.mark.parametrize(
    ("change", "is_copy"),
    [
        (lambda image: image.resize((100, 100)), True),
        (_recompressed, True),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.85), True),
        (lambda image: ImageEnhance.Brightness(image).enhance(1.25), True),
        (lambda image: image.crop((16, 12, 330, 240)), True),
        *((lambda image, turn=turn: image.transpose(turn), True) for turn in Image.Transpose),
        (lambda image: Image.fromarray(np.roll(image, 6, axis=1)), False),
        (lambda image: Image.fromarray(np.asarray(image)[..., ::-1]), False),
        (_with_a_small_object, False),
    ],
)
def test_a_copy_is_told_from_a_next_frame(change, is_copy):
    pictures = _texture(0), _texture(1), change(_texture(0))
    records = [Record("", images.Row(np.asarray(picture)[None], 0)) for picture in pictures]
    small, _ = thumbnails.decode(records, images.WHOLE_RANGE)
    assert copies.of([0], small, np.array([(0, 1), (0, 2)])) == ({2: 0} if is_copy else {})


def test_plain_pictures_of_two_sizes_of_object_are_no_crops_of_each_other():
    small, large = (Image.new("RGB", (96, 96), "grey") for _ in range(2))
    small.paste("blue", (30, 30, 66, 66))
    large.paste("blue", (27, 27, 69, 69))
    assert copies.likeness(small, large) == 0


def test_the_pairs_of_copies_are_found_among_other_images():
    pictures = _texture(0), _texture(1), _recompressed(_texture(0))
    records = [Record("", images.Row(np.asarray(picture)[None], 0)) for picture in pictures]
    small, _ = thumbnails.decode(records, images.WHOLE_RANGE)
    assert [pair[:2] for pair in copies.pairs(small)] == [(0, 2)]
