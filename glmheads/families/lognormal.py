"""The lognormal family."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.domains import POSITIVE
from glmheads.families.base import Family
from glmheads.families.distribution import Params, normal_score
from glmheads.families.location_scale import standardise
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.numerics import sampling
from glmheads.numerics.elementary import expm1, log
from glmheads.numerics.normal import log_ndtr, log_normal_density
from glmheads.numerics.probability import Tails


class LogNormal(Family):
    """The likelihood of the squared log error. Parameters: `median`, and the `scale` of log(Y)."""

    name = "lognormal"
    support = POSITIVE
    parameters = (Parameter("median"), Parameter("scale"))
    exact_guess = True

    def log_density(self, p: Params, y: Array) -> Array:
        z = standardise(p["median"].log_ratio(y), p)
        return log_normal_density(z) - p["scale"].log - log(y)

    def log_tails(self, p: Params, y: Array) -> Tails:
        z = standardise(p["median"].log_ratio(y), p)
        return log_ndtr(z), log_ndtr(-z)

    def quantile(self, p: Params, level: Tails) -> Array:
        return jnp.exp(p["median"].log + p["scale"].value * normal_score(level))

    def mean(self, p: Params) -> Array:
        return jnp.exp(p["median"].log + p["scale"].value ** 2 / 2)

    def variance(self, p: Params) -> Array:
        return self.mean(p) ** 2 * expm1(p["scale"].value ** 2)

    def mode(self, p: Params) -> Array:
        return jnp.exp(p["median"].log - p["scale"].value ** 2)

    def sample(self, p: Params, key: Array) -> Array:
        centre = p["median"].log
        return jnp.exp(centre + p["scale"].value * sampling.normal(key, centre))

    def dispersion(self, p: Params) -> Array:
        return p["scale"].value ** 2

    def guess(self, sample: Sample) -> Guess:
        log_y = np.log(sample.y)
        return {"median": np.exp(sample.mean(log_y)), "scale": np.sqrt(sample.variance(log_y))}
