"""The inverse Gaussian family."""

import jax
import jax.numpy as jnp
from jax import Array

from glmheads import links
from glmheads.domains import POSITIVE
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.numerics import sampling
from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import asinh, bounded_exp, expm1, log, log1mexp, log_add
from glmheads.numerics.intervals import narrow_limit, three_point_rule
from glmheads.numerics.normal import hazard_excess, log_ndtr, log_normal_density, normal_hazard
from glmheads.numerics.probability import Tails, logistic, smaller_first


def _log_mills(x: Array) -> Array:
    """The logarithm of the normal's upper tail over its density."""
    return branch(
        x > 0,
        lambda x: -jnp.log(normal_hazard(x)),
        lambda x: log_ndtr(-x) - log_normal_density(x),
        x,
    )


def _mills_drop(start: Array, width: Array) -> Array:
    """How far `_log_mills` falls from `start` over `width`."""

    def integrated(start: Array, width: Array) -> Array:
        # XLA is slow to sum a short first axis, so the nodes go one by one.
        terms = (
            weight * branch(x > 0, hazard_excess, lambda x: normal_hazard(x) - x, x)
            for x, weight in zip(*three_point_rule(start, width), strict=True)
        )
        return sum(terms, jnp.zeros_like(start))

    narrow = width < 2 * narrow_limit(width) * (1 + jnp.abs(start))
    return branch(narrow, integrated, lambda a, w: _log_mills(a) - _log_mills(a + w), start, width)


class InverseGaussian(Family):
    """Positive values with variance dispersion * mean^3. Parameters: `mean` and `dispersion`."""

    name = "inverse_gaussian"
    support = POSITIVE
    parameters = (Parameter("mean"), Parameter("dispersion"))
    canonical = links.Power(-2, factor=-0.5)

    def _standardised(self, p: Params, y: Array) -> tuple[Array, Array]:
        """The signed root of the scaled deviance, and log(1 / sqrt(dispersion * y))."""
        log_precision = -(p["dispersion"].log + log(y)) / 2
        return expm1(p["mean"].log_ratio(y)) * bounded_exp(log_precision), log_precision

    def log_density(self, p: Params, y: Array) -> Array:
        z, log_precision = self._standardised(p, y)
        return log_normal_density(z) + log_precision - log(y)

    def log_tails(self, p: Params, y: Array) -> Tails:
        z, log_precision = self._standardised(p, y)
        width = 2 * jnp.exp(log_precision)
        reflected = log_normal_density(z) + _log_mills(z + width)
        survival = log_ndtr(-z) + log1mexp(-_mills_drop(z, width))
        return smaller_first((log_add(log_ndtr(z), reflected), survival))

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        return jnp.exp(p["dispersion"].log + 3 * p["mean"].log)

    def mode(self, p: Params) -> Array:
        return jnp.exp(p["mean"].log - asinh(1.5 * p["dispersion"].value * p["mean"].value))

    def sample(self, p: Params, key: Array) -> Array:
        # Michael, Schucany and Haas (1976): a chi-square has two roots, either side of the mean.
        (first, second), log_mean = jax.random.split(key), p["mean"].log
        z = sampling.normal(first, log_mean)
        spread = 2 * asinh(jnp.abs(z) * jnp.exp((p["dispersion"].log + log_mean) / 2) / 2)
        larger = sampling.uniform_tails(second, z)[0] < logistic(-spread).log_p
        return jnp.exp(log_mean + jnp.where(larger, spread, -spread))

    def dispersion(self, p: Params) -> Array:
        return p["dispersion"].value

    def guess(self, sample: Sample) -> Guess:
        mean = sample.mean()
        dispersion = sample.mean((sample.y / mean - 1) ** 2 / sample.y)
        return {"mean": mean, "dispersion": dispersion * (sample.variance() > 0)}
