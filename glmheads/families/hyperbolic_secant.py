"""The hyperbolic secant family."""

import math

import jax.numpy as jnp
from jax import Array

from glmheads.families.distribution import Params
from glmheads.families.location_scale import Symmetric
from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import asinh, log_cosh
from glmheads.numerics.probability import cauchy_outer_quantile


class HyperbolicSecant(Symmetric):
    """The likelihood of the log-cosh loss. Parameters: `loc` and `scale`."""

    name = "hyperbolic_secant"

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return -log_cosh(z) - math.log(math.pi)

    def log_outer(self, p: Params, z: Array) -> Array:
        log_angle = branch(z > 20, jnp.negative, lambda z: jnp.log(jnp.arctan(jnp.exp(-z))), z)
        return log_angle + math.log(2 / math.pi)

    def outer_quantile(self, p: Params, log_outer: Array) -> Array:
        def near(log_outer: Array) -> Array:
            return asinh(cauchy_outer_quantile(log_outer))

        return branch(log_outer < -20, lambda t: math.log(2 / math.pi) - t, near, log_outer)

    def standard_moments(self, p: Params) -> tuple[float, float]:
        return 0.0, math.pi**2 / 4
