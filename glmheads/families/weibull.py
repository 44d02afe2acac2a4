"""The Weibull family."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.domains import POSITIVE
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.numerics.elementary import bounded_exp, exp_excess, expm1, log
from glmheads.numerics.probability import Tails, hazard_tails
from glmheads.numerics.stirling import log_factorial


class Weibull(Family):
    """Lifetimes with survival exp(-(y / scale)^shape). Parameters: `scale` and `shape`."""

    name = "weibull"
    support = POSITIVE
    parameters = (Parameter("scale"), Parameter("shape"))

    def _log_hazard(self, p: Params, y: Array) -> Array:
        return bounded_exp(p["shape"].log) * p["scale"].log_ratio(y)

    def log_density(self, p: Params, y: Array) -> Array:
        return p["shape"].log - 1 - exp_excess(self._log_hazard(p, y)) - log(y)

    def log_tails(self, p: Params, y: Array) -> Tails:
        return hazard_tails(self._log_hazard(p, y))

    def quantile(self, p: Params, level: Tails) -> Array:
        return jnp.exp(p["scale"].log + jnp.log(-level[1]) / p["shape"].value)

    def mean(self, p: Params) -> Array:
        return jnp.exp(p["scale"].log + log_factorial(1 / p["shape"].value))

    def variance(self, p: Params) -> Array:
        x = 1 / p["shape"].value
        return self.mean(p) ** 2 * expm1(log_factorial(2 * x) - 2 * log_factorial(x))

    def mode(self, p: Params) -> Array:
        x = 1 / p["shape"].value
        return p["scale"].value * jnp.maximum(1 - x, 0) ** x

    def guess(self, sample: Sample) -> Guess:
        log_y = np.log(sample.y)
        width = np.sqrt(6 * sample.variance(log_y)) / np.pi
        return {"scale": np.exp(sample.mean(log_y) + np.euler_gamma * width), "shape": 1 / width}
