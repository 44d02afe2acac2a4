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
from glmheads.numerics.incomplete import beta_tails
from glmheads.numerics.probability import Tails, logistic
from glmheads.numerics.saddlepoint import split


class NegativeBinomial(Family):
    """Counts with variance mean + dispersion * mean^2. Parameters: `mean` and `dispersion`."""

    name = "negative_binomial"
    support = COUNTS
    parameters = (Parameter("mean"), Parameter("dispersion", limits=(1e-3, 1e4)))

    def log_density(self, p: Params, y: Array) -> Array:
        return -counts.negative_binomial_loss(p["mean"], y, p["dispersion"])

    def log_tails(self, p: Params, y: Array) -> Tails:
        log_size = counts.log_size(p["dispersion"])
        share = logistic(p["mean"].log - log_size)
        return beta_tails(split(y + 1, jnp.exp(log_size), jnp.log(y + 1), log_size, share))[::-1]

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        return p["mean"].value * (1 + p["dispersion"].value * p["mean"].value)

    def mode(self, p: Params) -> Array:
        return jnp.floor(p["mean"].value * jnp.maximum(1 - p["dispersion"].value, 0))

    def sample(self, p: Params, key: Array) -> Array:
        first, second = jax.random.split(key)
        log_rate = p["mean"].log + sampling.log_unit_gamma(first, 1 / p["dispersion"].value)
        return sampling.poisson(second, jnp.exp(log_rate))

    def guess(self, sample: Sample) -> Guess:
        mean = sample.positive(sample.mean())
        return {"mean": mean, "dispersion": (sample.variance() - mean) / mean**2}


class Geometric(NegativeBinomial):
    """The negative binomial with its dispersion fixed at 1. Parameter: `mean`."""

    name = "geometric"
    parameters = (Parameter("mean"), Parameter("dispersion", mode="fixed", fixed=1.0))
    exact_guess = True
