"""The Dirichlet family."""

import jax
import jax.numpy as jnp
from jax import Array

from glmheads.domains import POSITIVE, Vectors
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter, class_probabilities
from glmheads.families.sample import Guess, Sample
from glmheads.losses import routes
from glmheads.numerics import sampling
from glmheads.numerics.derivatives import Sloped, with_slopes
from glmheads.numerics.elementary import bounded_exp, exp, half_deviance, log
from glmheads.numerics.fusion import fence
from glmheads.numerics.saddlepoint import gamma_log_kernel
from glmheads.numerics.softmax import one_hot
from glmheads.numerics.stirling import remainder_slope


@with_slopes
def _part(log_mean: Array, log_precision: Array, y: Array) -> Sloped:
    """The log density at y of a gamma with this mean, and the precision for its rate."""
    precision, mean, log_y = bounded_exp(log_precision), exp(log_mean), log(y)
    a, log_a = precision * mean, log_precision + log_mean
    gap, log_ratio = precision * (y - mean), log_y - log_mean

    def slopes() -> tuple[Array | None, ...]:
        deviance, rest = half_deviance(a, gap, log_ratio), 0.5 - remainder_slope(a, log_a)
        pull = jnp.where(gap < 2 * a, gap - deviance, a * log_ratio)
        return pull + rest, rest - deviance, -(gap + 1) / y

    return gamma_log_kernel(a, log_a, gap, log_ratio) - log_y, slopes


class Dirichlet(Family):
    """Positive shares that sum to 1. Parameters: `mean` and `precision`."""

    name = "dirichlet"
    heavy = True
    support = Vectors(POSITIVE, normalised=True)
    parameters = (class_probabilities("mean"), Parameter("precision", start=4.0))

    def _shapes(self, p: Params) -> Array:
        return bounded_exp(p["precision"].log)[..., None] * p["mean"].value

    def log_density(self, p: Params, y: Array) -> Array:
        # Independent gamma densities at precision * y, over that of their total.
        log_precision, zero = p["precision"].log, self.blank(p)
        parts = routes.cellwise(_part, "heavy", p["mean"].log, log_precision[..., None], y)
        total = gamma_log_kernel(bounded_exp(log_precision), log_precision, zero, zero)
        return fence(parts).sum(-1) - total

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
