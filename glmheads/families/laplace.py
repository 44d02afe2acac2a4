"""The Laplace family."""

import numpy as np
from jax import Array

from glmheads.families.distribution import Params
from glmheads.families.location_scale import Symmetric
from glmheads.families.sample import Guess, Sample
from glmheads.numerics.elementary import LOG_2, magnitude


class Laplace(Symmetric):
    """The likelihood of the absolute error. Parameters: `loc` and `scale`."""

    name = "laplace"
    exact_guess = True

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return -magnitude(z) - LOG_2

    def log_outer(self, p: Params, z: Array) -> Array:
        return -z - LOG_2

    def outer_quantile(self, p: Params, log_outer: Array) -> Array:
        return -log_outer - LOG_2

    def standard_moments(self, p: Params) -> tuple[float, float]:
        return 0.0, 2.0

    def kink(self, p: Params) -> Array:
        return p["loc"].value

    def guess(self, sample: Sample) -> Guess:
        median = sample.quantile(0.5)
        return {"loc": median, "scale": sample.mean(np.abs(sample.y - median))}
