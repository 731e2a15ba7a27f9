"""How much each output channel of a layer matters."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import distance
from tf_keras import layers

from hedgerow.graph import flat, folding
from hedgerow.graph.flat import Node


def of_weights(node: Node, method: str, alive: np.ndarray) -> np.ndarray:
    """Scores filters by `l1`, `l2` or `geometric_median` (distance to those still `alive`)."""
    filters = flat.by_output_channel(flat.kernel(node.layer).numpy(), node.layer).T
    # Batch norm undoes a filter's own scale, so what counts is the filter with the norm folded in.
    if (norm := folding.following_norm(node)) and (affine := folding.affine(norm)):
        filters = filters * affine[0][:, None]
    if method == "geometric_median":
        return distance.cdist(filters, filters[alive]).sum(axis=1)
    return np.linalg.norm(filters, ord=1 if method == "l1" else 2, axis=1)


def taylor(layer: layers.Layer, gradients: Sequence[np.ndarray]) -> np.ndarray:
    """Scores each filter by the first-order change of the loss if its weights were zero.

    Each weight's share is squared before the sum. Batch norm makes the loss blind to a filter's
    scale, so the plain sum over a filter is zero.
    """
    kernel = flat.kernel(layer).numpy()
    shares = np.mean([np.square(kernel * gradient) for gradient in gradients], axis=0)
    return np.sqrt(flat.by_output_channel(shares, layer).sum(axis=0))
