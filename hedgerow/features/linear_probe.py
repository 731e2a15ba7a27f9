"""Fits a classifier's last layer to frozen features, with a penalty chosen by cross-validation."""

import dataclasses

import numpy as np
from sklearn import kernel_ridge, model_selection

from hedgerow.features import calibration

_PENALTIES = (0.1, 0.3, 1.0, 3.0)
_FOLDS = 5
# Of the mean variance. A feature that is hardly ever set would otherwise get a huge weight.
_LEAST_VARIANCE = 0.1


@dataclasses.dataclass(frozen=True)
class LinearProbe:
    """A ridge regression, scaled so that its outputs are logits."""

    kernel: np.ndarray
    bias: np.ndarray
    accuracy: float | None
    """By cross-validation. None if there are too few groups, or several labels for an image."""

    @classmethod
    def fit(
        cls, features: np.ndarray, truth: np.ndarray, groups: np.ndarray, is_multilabel: bool
    ) -> "LinearProbe":
        """Fits `truth`, which has a column for each class. No fold divides one of the `groups`."""
        middle, shares = features.mean(0), truth.mean(0)
        scale = 1 / np.sqrt(steady_variance(features) * features.shape[1])
        inputs, targets, level = (features - middle) * scale, truth - shares, shares - 0.5
        # There are seldom more images than features, and these products serve every fold.
        products = inputs @ inputs.T
        has_groups = len(set(groups.tolist())) >= _FOLDS
        if has_groups:
            folds = list(model_selection.GroupKFold(_FOLDS).split(inputs, groups=groups))
        else:
            # Neighbours are the most alike, so a fold keeps them together.
            folds = list(model_selection.KFold(min(_FOLDS, len(inputs))).split(inputs))
        fits = []
        for penalty in _PENALTIES:
            ridge = kernel_ridge.KernelRidge(penalty, kernel="precomputed")
            scores = model_selection.cross_val_predict(ridge, products, targets, cv=folds) + level
            fits.append((*calibration.best_scale(scores, truth, is_multilabel), ridge, scores))
        _, sharpness, ridge, scores = min(fits, key=lambda fit: fit[0])
        kernel = scale[:, None] * (inputs.T @ ridge.fit(products, targets).dual_coef_)
        accuracy = float(np.mean(scores.argmax(1) == truth.argmax(1)))
        return cls(
            kernel=sharpness * kernel,
            bias=sharpness * (level - middle @ kernel),
            accuracy=accuracy if has_groups and not is_multilabel else None,
        )


def steady_variance(features: np.ndarray) -> np.ndarray:
    """Each column's variance, raised a little so that it is safe to divide by."""
    variance = features.var(0)
    return variance + _LEAST_VARIANCE * variance.mean() + np.finfo("f").eps
