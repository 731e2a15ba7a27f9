import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hedgerow import run_experiment
from hedgerow.configs.classification import MixupAndCutmix, RandAugment
from hedgerow.data.order import Order
from hedgerow.data.records import Record, Subset
from hedgerow.feed import augment
from hedgerow.feed.batches import TrainingFeed
from hedgerow.inference.geometry import Placement
from hedgerow.tasks import resolving
from tests import toy

EVERYTHING = "task.train_data={color_jitter: 0.3, aug_type: {type: randaug}, mixup_and_cutmix: {}}"
SIDES = st.integers(8, 90)


@given(st.integers(1, 1200), st.integers(0, 2**32 - 1), st.integers(0, 5), st.booleans())
def test_each_epoch_has_every_example_once(count, seed, epoch, sequential):
    order = Order(count, seed, sequential)
    assert sorted(order[epoch * count + place] for place in range(count)) == list(range(count))


def test_sequential_data_is_read_from_few_blocks_at_a_time():
    order = Order(102_400, 0, sequential=True)
    assert len({order[position] // 256 for position in range(8192)}) == 32


def _batches(path, count, *, first=0, seed=0, context=None):
    config, task = resolving.resolve_with_task(toy.config("classification", path, EVERYTHING))
    task.context.first_step, task.context.seed = first, seed
    return list(task.build_inputs(config.task.train_data, context).take(count).as_numpy_iterator())


def test_a_batch_depends_only_on_the_seed_and_the_step(toy_data):
    path = toy_data["classification"]
    whole = _batches(path, 8)[7]
    np.testing.assert_equal(_batches(path, 1, first=7)[0], whole)
    assert not np.array_equal(_batches(path, 1, first=7, seed=1)[0]["image"], whole["image"])
    # Two workers with two replicas each.
    contexts = [tf.distribute.InputContext(2, worker, 4) for worker in (0, 1)]
    parts = [part for context in contexts for part in _batches(path, 2, first=7, context=context)]
    np.testing.assert_equal({n: np.concatenate([part[n] for part in parts]) for n in whole}, whole)


def test_no_tuner_thread_can_keep_a_finished_run_waiting(toy_data, tmp_path, monkeypatch):
    tuned, iterate = [], tf.data.Dataset.__iter__

    def noting(dataset):
        tuned.append(dataset.options().autotune.enabled)
        return iterate(dataset)

    monkeypatch.setattr(tf.data.Dataset, "__iter__", noting)
    config, task = resolving.resolve_with_task(
        toy.config("classification", toy_data["classification"])
    )
    run_experiment(config, tmp_path)
    for params in config.task.train_data, config.task.validation_data:
        iter(task.build_inputs(params))
    assert len(tuned) >= 4
    assert set(tuned) == {False}


@pytest.mark.parametrize("seed", [0, 2**32 - 1, 2**32 + 5])
def test_an_example_draws_the_numbers_that_released_runs_drew(seed):
    dataset = Subset("", [Record("a", None)])
    feed = TrainingFeed(dataset, 4, 0.0, seed, lambda *_: {})
    expected = [np.random.default_rng([seed, 0, n, 1]).integers(2**31) for n in range(8, 12)]
    assert feed.batch(2)["key"].tolist() == expected


@pytest.mark.parametrize("shape", [(3, 5, 3), (4, 2, 1), (1, 1, 3)])
def test_mirroring_reverses_each_row(shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    np.testing.assert_array_equal(augment.mirrored(pixels), pixels[:, ::-1], strict=True)


@pytest.mark.parametrize("alphas", [{"mixup_alpha": 0.0}, {"cutmix_alpha": 0.0}])
@given(seed=st.integers(0, 1000))
def test_the_label_is_mixed_as_the_pixels_are(alphas, seed):
    black, white = np.zeros((20, 30, 3), np.uint8), np.full((20, 30, 3), 255, np.uint8)
    mixed, share = augment.mix(black, white, MixupAndCutmix(**alphas), np.random.default_rng(seed))
    assert mixed.mean() / 255 == pytest.approx(share, abs=0.003)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_rand_augment_has_many_effects_and_keeps_the_form(mode):
    image = Image.fromarray(toy.scene(0)[0]).convert(mode)
    config = RandAugment(num_layers=1, magnitude=7)
    results = [augment.rand_augment(image, config, np.random.default_rng(n)) for n in range(150)]
    assert {(result.size, result.mode) for result in results} == {(image.size, mode)}
    assert len({result.tobytes() for result in results}) > 20


@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), st.floats(0.5, 2), st.integers(0, 99))
def test_pixels_masks_and_boxes_move_together(size, canvas, scale, seed):
    mask = np.zeros(size[::-1], np.uint8)
    box = np.array([[size[0] // 4, size[1] // 8, size[0] // 2 + 2, size[1] // 2 + 1]])
    mask[box[0, 1] : box[0, 3], box[0, 0] : box[0, 2]] = 9
    placement = Placement.fit(size, canvas, scale).jittered(np.random.default_rng(seed), True, True)
    x0, y0, x1, y1 = placement.place_boxes(box)[0]
    ys, xs = np.mgrid[: canvas[1], : canvas[0]] + 0.5
    depth = np.minimum.reduce([xs - x0, x1 - xs, ys - y0, y1 - ys])
    placed = placement.place_mask(mask, -1)
    assert set(np.unique(placed)) <= {-1, 0, 9}
    assert (placed[depth > 0.01] == 9).all()
    assert (placed[depth < -0.01] != 9).all()
    image = np.asarray(placement.place_image(Image.fromarray(mask * 28)))
    assert (image[depth > max(1, placement.scaled[0] / size[0])] > 200).all()


@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES))
def test_restoring_undoes_fitting(size, canvas):
    placement, box = Placement.fit(size, canvas), np.array([[1.0, 2.0, 7.5, 6.0]])
    np.testing.assert_allclose(placement.restore_boxes(placement.place_boxes(box)), box)
    restored = placement.restore_mask(placement.place_mask(np.ones(size[::-1]), -1))
    np.testing.assert_array_equal(restored, np.ones(size[::-1]))
