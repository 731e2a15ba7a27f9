"""A small network that tells the class of each patch from a foundation model's features."""

import dataclasses

import numpy as np
import threadpoolctl
from sklearn.neural_network import MLPClassifier

_HIDDEN, _RATE, _DECAY, _DROPOUT = 256, 0.002, 0.3, 0.2
_PIXELS_A_ROUND = 8192
# Each round's batch size. It grows because scikit-learn's Adam cannot lower its rate.
_BATCHES = [256] * 20 + [1024] * 15 + [4096] * 15


@dataclasses.dataclass(frozen=True)
class PatchHead:
    """A perceptron with one hidden layer, on standardized features."""

    mean: np.ndarray
    deviation: np.ndarray
    network: MLPClassifier

    @classmethod
    # These matrices are too small to share out, and waiting threads would spin.
    @threadpoolctl.threadpool_limits.wrap(1, "blas")
    def fit(cls, features: np.ndarray, pixels: np.ndarray, classes: int) -> "PatchHead":
        """Fits a head. `pixels` is `[patches, some of its pixels]`: class ids, or -1 for none."""
        sample = features[:: len(features) // 10_000 + 1].astype(np.float32)
        network = MLPClassifier([_HIDDEN], alpha=_DECAY, learning_rate_init=_RATE, random_state=0)
        head = cls(sample.mean(0), sample.std(0) + 1e-3, network)
        patches, labels = np.nonzero(pixels >= 0)[0], pixels[pixels >= 0]
        # As in the mean IoU, a rare class counts for more than its pixels.
        weights = (np.log(1.02 + np.bincount(labels) / len(labels)) ** -0.5)[labels]
        random = np.random.default_rng(0)
        shape = len(_BATCHES), _PIXELS_A_ROUND
        rounds = random.choice(len(labels), shape, p=weights / weights.sum())
        for batch_size, drawn in zip(_BATCHES, rounds, strict=True):
            inputs = head._standardized(features[patches[drawn]])
            kept = random.random(inputs.shape, np.float32) > _DROPOUT
            network.set_params(batch_size=batch_size)
            network.partial_fit(
                inputs * kept / (1 - _DROPOUT), labels[drawn], classes=range(classes)
            )
        return head

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Turns `[rows, columns, width]` features into `[rows, columns, classes]` probabilities."""
        rows = self._standardized(features).reshape(-1, features.shape[-1])
        return self.network.predict_proba(rows).reshape(*features.shape[:-1], -1)

    def _standardized(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.deviation
