"""The negative binomial family, and the geometric."""

import jax
import jax.numpy as jnp
from jax import Array

from glmheads.domains import COUNTS
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.losses import counts
from glmheads.numerics import sampling
from glmheads.numerics.elementary import log1mexp
from glmheads.numerics.incomplete import beta_tails
from glmheads.numerics.probability import Tails, logistic
from glmheads.numerics.roots import reaches
from glmheads.numerics.saddlepoint import split


def _failures(p: Params, log_survival: Array) -> Array:
    """The first geometric count whose survival falls below a level."""
    return jnp.floor(log_survival / -jnp.abs(logistic(p["mean"].log).log_p))


class NegativeBinomial(Family):
    """Counts with variance mean + dispersion * mean^2. Parameters: `mean` and `dispersion`."""

    name = "negative_binomial"
    heavy = True
    support = COUNTS
    parameters = (Parameter("mean"), Parameter("dispersion", limits=(1e-3, 1e4)))

    def log_density(self, p: Params, y: Array) -> Array:
        return -counts.negative_binomial_loss(p["mean"], y, p["dispersion"])

    def log_tails(self, p: Params, y: Array) -> Tails:
        if p["dispersion"].fixed == 1:
            survival = (y + 1) * logistic(p["mean"].log).log_p
            return log1mexp(survival), survival
        log_size = counts.log_size(p["dispersion"])
        share = logistic(p["mean"].log - log_size)
        return beta_tails(split(y + 1, jnp.exp(log_size), jnp.log(y + 1), log_size, share))[::-1]

    def quantile(self, p: Params, level: Tails) -> Array:
        if p["dispersion"].fixed != 1:
            return super().quantile(p, level)
        # At an exact tie, rounding may put the quotient just past a whole number.
        count = _failures(p, level[1])
        below = jnp.maximum(count - 1, 0)
        return jnp.where(reaches(self.log_tails(p, below), level), below, count)

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        return p["mean"].value * (1 + p["dispersion"].value * p["mean"].value)

    def mode(self, p: Params) -> Array:
        return jnp.floor(p["mean"].value * jnp.maximum(1 - p["dispersion"].value, 0))

    def sample(self, p: Params, key: Array) -> Array:
        if p["dispersion"].fixed == 1:
            return _failures(p, jnp.log(sampling.uniform(key, self.blank(p))))
        first, second = jax.random.split(key)
        log_rate = p["mean"].log + sampling.log_unit_gamma(first, 1 / p["dispersion"].value)
        return sampling.poisson(second, jnp.exp(log_rate))

    def guess(self, sample: Sample) -> Guess:
        mean = sample.positive(sample.mean())
        return {"mean": mean, "dispersion": (sample.variance() - mean) / mean**2}


class Geometric(NegativeBinomial):
    """The negative binomial with its dispersion fixed at 1. Parameter: `mean`."""

    name = "geometric"
    heavy = False
    parameters = (Parameter("mean"), Parameter("dispersion", mode="fixed", fixed=1.0))
    exact_guess = True
