"""The Cauchy family."""

import math

from jax import Array

from glmheads.families.distribution import Params
from glmheads.families.location_scale import Symmetric
from glmheads.numerics.elementary import log1p_square
from glmheads.numerics.probability import cauchy_log_outer, cauchy_outer_quantile


class Cauchy(Symmetric):
    """The likelihood of the Cauchy loss. It has no mean. Parameters: `loc` and `scale`."""

    name = "cauchy"

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return -log1p_square(z) - math.log(math.pi)

    def log_outer(self, p: Params, z: Array) -> Array:
        return cauchy_log_outer(z)

    def outer_quantile(self, p: Params, log_outer: Array) -> Array:
        return cauchy_outer_quantile(log_outer)

    def standard_moments(self, p: Params) -> tuple[float, float]:
        return math.nan, math.nan
