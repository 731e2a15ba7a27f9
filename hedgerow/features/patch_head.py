"""A small network that tells the class of each patch from a foundation model's features."""

import dataclasses

import numpy as np
import threadpoolctl
from scipy import special

_HIDDEN = 256
_STEPS, _BATCH = 800, 512
_RATE, _DECAY = 0.004, 0.1
_DROPOUT = 0.2


@dataclasses.dataclass(frozen=True)
class PatchHead:
    """A perceptron with one hidden layer, fitted in NumPy on each patch's counts of pixels.

    scikit-learn's takes neither such counts nor dropout, and Keras would follow the run's
    strategy and precision.
    """

    mean: np.ndarray
    deviation: np.ndarray
    weights: list[np.ndarray]

    @classmethod
    # These matrices are too small to share out, and waiting threads would spin.
    @threadpoolctl.threadpool_limits.wrap(1, "blas")
    def fit(cls, features: np.ndarray, pixels: np.ndarray, classes: int) -> "PatchHead":
        """Fits a head. `pixels` is `[patches, some of its pixels]`: class ids, or -1 for none."""
        random, width = np.random.default_rng(0), features.shape[1]
        sample = features[:: len(features) // 10_000 + 1].astype(np.float32)
        first = random.normal(0, width**-0.5, (width, _HIDDEN)).astype(np.float32)
        shapes = (_HIDDEN,), (_HIDDEN, classes), (classes,)
        weights = [first, *(np.zeros(shape, np.float32) for shape in shapes)]
        head = cls(sample.mean(0), sample.std(0) + 1e-3, weights)
        shares = np.bincount(pixels[pixels >= 0], minlength=classes) / (pixels >= 0).sum()
        # As in the mean IoU, a rare class counts for more than its pixels.
        balance = (np.log(1.02 + shares) ** -0.5).astype(np.float32)
        moments = [np.zeros((2, *each.shape), np.float32) for each in weights]
        for step in range(1, _STEPS + 1):
            rows = random.integers(len(features), size=_BATCH)
            inputs = head._normalized(features[rows])
            inputs *= (random.random(inputs.shape, np.float32) > _DROPOUT) / np.float32(
                1 - _DROPOUT
            )
            gradients = head._gradients(inputs, _counts(pixels[rows], classes) * balance)
            _adamw(weights, gradients, moments, step, _RATE * (1 - step / _STEPS))
        return head

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Turns `[rows, columns, width]` features into `[rows, columns, classes]` probabilities."""
        return special.softmax(self._forward(self._normalized(features))[1], axis=-1)

    def _normalized(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.deviation

    def _forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, first_bias, second, second_bias = self.weights
        hidden = np.maximum(inputs @ first + first_bias, 0)
        return hidden, hidden @ second + second_bias

    def _gradients(self, inputs: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """The gradients of all the pixels' cross-entropy."""
        hidden, logits = self._forward(inputs)
        errors = special.softmax(logits, axis=1) * counts.sum(1, keepdims=True) - counts
        back = errors @ self.weights[2].T * (hidden > 0)
        return [inputs.T @ back, back.sum(0), hidden.T @ errors, errors.sum(0)]


def _counts(pixels: np.ndarray, classes: int) -> np.ndarray:
    """`[patches, classes]`: how many of each patch's pixels are of each class."""
    ids = pixels + 1
    places = ids + (classes + 1) * np.arange(len(ids))[:, None]
    counts = np.bincount(places.ravel(), minlength=len(ids) * (classes + 1))
    return counts.reshape(len(ids), -1)[:, 1:].astype(np.float32)


def _adamw(
    weights: list[np.ndarray],
    gradients: list[np.ndarray],
    moments: list[np.ndarray],
    step: int,
    rate: float,
) -> None:
    for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient * gradient - square)
        size = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weight -= size * mean / (np.sqrt(square) + 1e-8) + rate * _DECAY * weight
