"""The Poisson family."""

import jax.numpy as jnp
from jax import Array

from glmheads.domains import COUNTS, NON_NEGATIVE
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.links import Log
from glmheads.losses.deviance import poisson_half_deviance
from glmheads.numerics import sampling
from glmheads.numerics.incomplete import gamma_tails
from glmheads.numerics.probability import Tails
from glmheads.numerics.stirling import poisson_normaliser


class Poisson(Family):
    """The likelihood of the Poisson deviance, with fractional counts too. Parameter: `mean`."""

    name = "poisson"
    support = COUNTS
    targets = NON_NEGATIVE
    parameters = (Parameter("mean"),)
    canonical = Log()
    exact_guess = True

    def log_density(self, p: Params, y: Array) -> Array:
        return -poisson_half_deviance(p["mean"], y) - poisson_normaliser(y)

    def log_tails(self, p: Params, y: Array) -> Tails:
        mean, log_next = p["mean"].value, jnp.log(y + 1)
        return gamma_tails(y + 1, log_next, mean, (mean - y) - 1, p["mean"].log - log_next)[::-1]

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        return p["mean"].value

    def mode(self, p: Params) -> Array:
        return jnp.floor(p["mean"].value)

    def sample(self, p: Params, key: Array) -> Array:
        return sampling.poisson(key, p["mean"].value)

    def guess(self, sample: Sample) -> Guess:
        return {"mean": sample.positive(sample.mean())}
