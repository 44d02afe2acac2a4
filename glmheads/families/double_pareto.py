"""The double Pareto family."""

import jax.numpy as jnp
from jax import Array

from glmheads.families.distribution import Params
from glmheads.families.location_scale import Symmetric
from glmheads.families.parameter import Parameter
from glmheads.numerics.elementary import LOG_2, bounded_exp, expm1, log1p, magnitude


class DoublePareto(Symmetric):
    """The likelihood of the logarithmic loss. Parameters: `loc`, `scale` and `tail`."""

    name = "double_pareto"
    parameters = (*Symmetric.parameters, Parameter("tail", start=3.0, limits=(0.5, 30.0)))

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return p["tail"].log - LOG_2 - (bounded_exp(p["tail"].log) + 1) * log1p(magnitude(z))

    def log_outer(self, p: Params, z: Array) -> Array:
        return -LOG_2 - p["tail"].value * log1p(z)

    def outer_quantile(self, p: Params, log_outer: Array) -> Array:
        return expm1(-(log_outer + LOG_2) / p["tail"].value)

    def standard_moments(self, p: Params) -> tuple[Array, Array]:
        tail = p["tail"].value
        variance = jnp.where(tail > 2, 2 / ((tail - 1) * (tail - 2)), jnp.inf)
        return jnp.where(tail > 1, 0.0, jnp.nan), jnp.where(tail > 1, variance, jnp.nan)

    def kink(self, p: Params) -> Array:
        return p["loc"].value
