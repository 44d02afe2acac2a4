"""Weighted summaries of observed targets, from which a family guesses its parameters."""

import dataclasses

import numpy as np

from glmheads.numerics.derivatives import align

Guess = dict[str, np.ndarray]
"""Natural parameter values by name, each with the outputs on its first axis."""


@dataclasses.dataclass(frozen=True)
class Sample:
    """Targets in float64, with examples on the first axis and outputs on the second.

    Attributes:
        y: The targets. Class vectors are on a third axis.
        weights: One weight per target, which is 0 for those left out.
        trials: The number of trials behind each target, if there are any.
        classes: The number of classes, for a family that has them.
    """

    y: np.ndarray
    weights: np.ndarray
    trials: np.ndarray | None = None
    classes: int | None = None

    def reweighted(self, factor: np.ndarray) -> "Sample":
        """The same targets with their weights multiplied."""
        return dataclasses.replace(self, weights=self.weights * factor)

    def mean(self, x: np.ndarray | None = None) -> np.ndarray:
        """The mean of `x`, by default the targets. It is NaN for an output with no examples."""
        x = self.y if x is None else x
        weights = align(self.weights, x)
        x = x if weights.all() else np.where(weights > 0, x, 0)
        return np.einsum("i...,i...->...", x, weights) / weights.sum(0)

    def variance(self, x: np.ndarray | None = None) -> np.ndarray:
        """The variance of `x`, by default the targets. It is exactly 0 for a constant."""
        x = self.y if x is None else x
        mean = self.mean(x)
        centred = x - mean
        # The second term takes out the rounding of a long sum in the mean.
        variance = self.mean(centred * centred) - self.mean(centred) ** 2
        return np.where(variance > (1e-12 * mean) ** 2, variance, 0)

    def quantile(self, level: float, x: np.ndarray | None = None) -> np.ndarray:
        """A quantile of `x`, by default the targets, midway between two that tie for it."""
        x = np.where(self.weights > 0, self.y if x is None else x, np.nan)
        order = x.argsort(0)
        x, reached = (
            np.take_along_axis(x, order, 0),
            np.take_along_axis(self.weights, order, 0).cumsum(0),
        )
        goal, slack = level * reached[-1], 1e-12 * reached[-1]
        ends = np.stack([(reached >= goal + side * slack).argmax(0) for side in (-1, 1)])
        return np.take_along_axis(x, ends, 0).mean(0)

    def positive(self, share: np.ndarray) -> np.ndarray:
        """Gives a share of exactly 0 half an example's worth, so that its logarithm is finite."""
        count = (self.weights > 0).sum(0).reshape((-1,) + (1,) * (share.ndim - 1))
        return np.where(share == 0, 0.5 / (count + 1), share)

    def proportion(self, share: np.ndarray) -> np.ndarray:
        """Moves a share of exactly 0 or 1 just inside."""
        return np.where(share < 0.5, self.positive(share), 1 - self.positive(1 - share))

    def frequencies(self) -> np.ndarray:
        """The share of each class, from labels or from vectors. None is exactly 0."""
        if self.y.ndim == 3:
            totals = self.mean()
        else:
            labels = np.where(self.weights > 0, self.y, 0).astype(int)
            columns = zip(labels.T, self.weights.T, strict=True)
            totals = np.stack([np.bincount(y, w, self.classes or 0) for y, w in columns])
        shares = totals / totals.sum(-1, keepdims=True)
        rarest = np.where(shares > 0, shares, 1).min(-1, keepdims=True)
        # Unseen classes share half an example between them, however many there are.
        unseen = np.minimum(self.positive(0 * shares), rarest / 2) / (shares == 0).sum(
            -1, keepdims=True
        )
        shares = np.where(shares == 0, unseen, shares)
        return shares / shares.sum(-1, keepdims=True)
