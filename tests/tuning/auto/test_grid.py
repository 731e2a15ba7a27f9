import numpy as np
import pytest

from hedgerow.tuning.auto import grid
from tests.data.reading import Read, write


def stripes(folder, width, scale=1):
    """A task with an input of 256x128, whose masks have a stripe so wide in each 64 pixels."""
    mask = np.tile((np.arange(256 * scale) // scale - 5) % 64 < width, (128 * scale, 1)).astype("B")
    write(folder, {"images/a.png": 200 * mask, "masks/a.png": mask})
    return Read("segmentation", folder, "", "task.model.input_size=[128,256,3]").task


@pytest.mark.parametrize("scale", [1, 6])
@pytest.mark.parametrize(("width", "is_coarse"), [(1, True), (32, False)])
def test_only_thin_things_need_a_finer_grid(width, is_coarse, scale, tmp_path):
    assert grid.is_too_coarse(stripes(tmp_path, width, scale), 1) is is_coarse


def test_a_cell_for_each_pixel_is_fine_enough_for_anything(tmp_path):
    assert not grid.is_too_coarse(stripes(tmp_path, 1), 16)
