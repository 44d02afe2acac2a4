"""The generalized Pareto family."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.domains import NON_NEGATIVE
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.location_scale import standardise
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.numerics.derivatives import Sloped, with_slopes
from glmheads.numerics.elementary import bounded_exp, divide, expm1, log1mexp, log1p, log1p_lag
from glmheads.numerics.probability import Tails


@with_slopes
def _hazard(z: Array, log_shape: Array) -> Sloped:
    """log(1 + shape z) / shape, which tends to z as the shape vanishes."""
    x, inverse = bounded_exp(log_shape) * z, bounded_exp(-log_shape)
    growth, faint = log1p(x), x < jnp.finfo(z.dtype).eps

    def slopes() -> tuple[Array, Array]:
        rest = divide(1, 1 + x)
        lag = log1p_lag(jnp.where(x > 1, 1 - rest, x * rest), growth)
        return rest, -jnp.where(faint, x * z / 2, lag * inverse)

    return jnp.where(faint, z, growth * inverse), slopes


class GeneralizedPareto(Family):
    """Excesses over a threshold, with a heavy tail. Parameters: `scale`, and a positive `shape`."""

    name = "generalized_pareto"
    heavy = True
    support = NON_NEGATIVE
    parameters = (Parameter("scale"), Parameter("shape", start=0.2, limits=(0.02, 5.0)))

    def log_density(self, p: Params, y: Array) -> Array:
        return (
            -(1 + bounded_exp(p["shape"].log)) * _hazard(standardise(y, p), p["shape"].log)
            - p["scale"].log
        )

    def log_tails(self, p: Params, y: Array) -> Tails:
        survival = -_hazard(standardise(y, p), p["shape"].log)
        return log1mexp(survival), survival

    def quantile(self, p: Params, level: Tails) -> Array:
        return p["scale"].value * expm1(-p["shape"].value * level[1]) / p["shape"].value

    def mean(self, p: Params) -> Array:
        shape = p["shape"].value
        return jnp.where(shape < 1, p["scale"].value / (1 - shape), jnp.inf)

    def variance(self, p: Params) -> Array:
        shape = p["shape"].value
        return jnp.where(shape < 0.5, self.mean(p) ** 2 / (1 - 2 * shape), jnp.inf)

    def mode(self, p: Params) -> Array:
        return self.blank(p)

    def guess(self, sample: Sample) -> Guess:
        median = sample.quantile(0.5)
        return {"scale": 1.35 * np.where(median > 0, median, sample.mean())}
