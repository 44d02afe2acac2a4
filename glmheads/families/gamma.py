"""The gamma family, and the exponential."""

import jax.numpy as jnp
from jax import Array

from glmheads.domains import POSITIVE
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.links import Power
from glmheads.losses.deviance import gamma_half_deviance
from glmheads.numerics import sampling
from glmheads.numerics.elementary import LOG_2PI, bounded_exp, exp, expm1, log
from glmheads.numerics.incomplete import gamma_tails
from glmheads.numerics.probability import Tails, hazard_tails
from glmheads.numerics.stirling import remainder


class Gamma(Family):
    """Positive values with variance dispersion * mean^2. Parameters: `mean` and `dispersion`."""

    name = "gamma"
    heavy = True
    support = POSITIVE
    parameters = (Parameter("mean"), Parameter("dispersion"))
    canonical = Power(-1, factor=-1)

    def log_density(self, p: Params, y: Array) -> Array:
        if p["dispersion"].fixed == 1:
            return -y * exp(-p["mean"].log) - p["mean"].log
        log_shape = -p["dispersion"].log
        shape = bounded_exp(log_shape)
        normaliser = remainder(shape, log_shape) + (LOG_2PI - log_shape) / 2 + log(y)
        return -shape * gamma_half_deviance(p["mean"], y) - normaliser

    def log_tails(self, p: Params, y: Array) -> Tails:
        if p["dispersion"].fixed == 1:
            return hazard_tails(p["mean"].log_ratio(y))
        log_shape, t = -p["dispersion"].log, p["mean"].log_ratio(y)
        shape = bounded_exp(log_shape)
        return gamma_tails(shape, log_shape, shape * exp(t), shape * expm1(t), t)

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        return p["dispersion"].value * p["mean"].value ** 2

    def mode(self, p: Params) -> Array:
        return p["mean"].value * jnp.maximum(1 - p["dispersion"].value, 0)

    def quantile(self, p: Params, level: Tails) -> Array:
        if p["dispersion"].fixed == 1:
            return -p["mean"].value * level[1]
        return super().quantile(p, level)

    def sample(self, p: Params, key: Array) -> Array:
        if p["dispersion"].fixed == 1:
            return super().sample(p, key)
        return p["mean"].value * jnp.exp(sampling.log_unit_gamma(key, 1 / p["dispersion"].value))

    def dispersion(self, p: Params) -> Array:
        return p["dispersion"].value

    def guess(self, sample: Sample) -> Guess:
        return {"mean": sample.mean(), "dispersion": sample.variance() / sample.mean() ** 2}


class Exponential(Gamma):
    """The gamma with its dispersion fixed at 1. Parameter: `mean`."""

    name = "exponential"
    heavy = False
    parameters = (Parameter("mean"), Parameter("dispersion", mode="fixed", fixed=1.0))
    exact_guess = True
