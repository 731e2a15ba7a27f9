"""Rounds a kernel to int8 so that the layer's outputs, not its weights, change least.

Each weight makes up for the errors of those rounded before it, as far as their inputs go together
(Frantar et al., 2022). The bias then takes up the mean of what is left (Nagel et al., 2019).
"""

import numpy as np
from tf_keras import layers

from hedgerow.export.statistics import Windows
from hedgerow.graph import flat

_DAMPING = 0.01


def rounded(layer: layers.Layer, windows: Windows, limit: int) -> list[np.ndarray]:
    """Returns the kernel in whole steps from `-limit` to `limit`, and a bias to go with it."""
    kernel, groups = flat.kernel(layer).numpy(), len(windows.mean)
    columns = flat.by_output_channel(kernel, layer)
    exact = columns.reshape(len(columns), groups, -1).swapaxes(0, 1)
    steps = np.maximum(np.abs(exact).max(1, keepdims=True), 1e-12) / limit
    wanted = exact / steps
    whole = (
        np.rint(wanted) if windows.products is None else _round_row_by_row(wanted, windows, limit)
    )
    lost = np.einsum("gr,gro->go", windows.mean, exact - whole * steps).ravel()
    return [(whole * steps).swapaxes(0, 1).reshape(kernel.shape), layer.bias.numpy() + lost]


def _round_row_by_row(wanted: np.ndarray, windows: Windows, limit: int) -> np.ndarray:
    # Pruned weights stay zero. The largest stays too, since converters take the step from it.
    whole = np.rint(wanted)
    is_free = (wanted != 0) & (np.abs(whole) < limit)
    errors, carries = np.zeros_like(wanted), _carries(windows)
    for row in range(wanted.shape[1]):
        aim = wanted[:, row] + (carries[:, row, None, :row] @ errors[:, :row])[:, 0]
        moved = np.rint(aim).clip(-limit, limit)
        whole[:, row] = np.where(is_free[:, row], moved, whole[:, row])
        errors[:, row] = wanted[:, row] - whole[:, row]
    return whole


def _carries(windows: Windows) -> np.ndarray:
    """Returns how much of each earlier row's error a row takes on: `[groups, row, earlier]`."""
    mean, products = windows.mean.astype(float), np.asarray(windows.products, float)
    covariance = products - mean[:, :, None] * mean[:, None, :]
    rows, squares = mean.shape[1], np.einsum("grr->gr", products)
    variances = np.einsum("grr->gr", covariance)
    # The fewer the windows, the less their correlations are believed. The last term outweighs
    # float32's errors in the sums, and gives an input that is always zero a variance.
    variances += variances.clip(0) * (_DAMPING + rows / windows.count)
    variances += 1e-4 * (squares + squares.mean(1, keepdims=True)) + 1e-20
    factor = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1].swapaxes(1, 2)
    return np.ascontiguousarray(factor / np.einsum("grr->gr", factor)[:, :, None], np.float32)
