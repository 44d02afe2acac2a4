"""The Dirichlet family."""

import jax
import jax.numpy as jnp
from jax import Array

from glmheads.domains import POSITIVE, Vectors
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter, class_probabilities
from glmheads.families.sample import Guess, Sample
from glmheads.numerics import sampling
from glmheads.numerics.elementary import bounded_exp
from glmheads.numerics.saddlepoint import gamma_log_kernel
from glmheads.numerics.softmax import one_hot


class Dirichlet(Family):
    """Positive shares that sum to 1. Parameters: `mean` and `precision`."""

    name = "dirichlet"
    support = Vectors(POSITIVE, normalised=True)
    parameters = (class_probabilities("mean"), Parameter("precision", start=4.0))

    def _shapes(self, p: Params) -> Array:
        return bounded_exp(p["precision"].log)[..., None] * p["mean"].value

    def log_density(self, p: Params, y: Array) -> Array:
        # Independent gamma densities at precision * y, over that of their total.
        log_precision, log_y = p["precision"].log, jnp.log(y)
        precision = bounded_exp(log_precision)
        gap, log_mean = precision[..., None] * (y - p["mean"].value), p["mean"].log
        parts = gamma_log_kernel(
            self._shapes(p), log_precision[..., None] + log_mean, gap, log_y - log_mean
        )
        zero = jnp.zeros_like(precision)
        return (parts - log_y).sum(-1) - gamma_log_kernel(precision, log_precision, zero, zero)

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        mean = p["mean"].probability
        return mean.p * mean.q / (1 + p["precision"].value[..., None])

    def mode(self, p: Params) -> Array:
        # With every shape at most 1, the density grows fastest towards the largest one's corner.
        shapes = self._shapes(p)
        excess = jnp.maximum(shapes - 1, 0)
        total = excess.sum(-1, keepdims=True)
        return jnp.where(total > 0, excess / total, one_hot(shapes.argmax(-1), shapes))

    def sample(self, p: Params, key: Array) -> Array:
        return jax.nn.softmax(p["mean"].log + sampling.log_unit_gamma(key, self._shapes(p)))

    def guess(self, sample: Sample) -> Guess:
        mean = sample.frequencies()
        return {
            "mean": mean,
            "precision": (mean * (1 - mean)).sum(-1) / sample.variance().sum(-1) - 1,
        }
