"""The Gaussian family."""

import numpy as np
from jax import Array

from glmheads.families.distribution import Params, normal_score
from glmheads.families.location_scale import LocationScale
from glmheads.families.sample import Guess, Sample
from glmheads.links import Identity
from glmheads.numerics import sampling
from glmheads.numerics.normal import log_ndtr, log_normal_density
from glmheads.numerics.probability import Tails


class Gaussian(LocationScale):
    """The likelihood of the squared error. Parameters: `loc` and `scale`."""

    name = "gaussian"
    canonical = Identity()
    exact_guess = True

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return log_normal_density(z)

    def standard_tails(self, p: Params, z: Array) -> Tails:
        return log_ndtr(z), log_ndtr(-z)

    def standard_quantile(self, p: Params, level: Tails) -> Array:
        return normal_score(level)

    def standard_moments(self, p: Params) -> tuple[float, float]:
        return 0.0, 1.0

    def sample(self, p: Params, key: Array) -> Array:
        loc = p["loc"].value
        return loc + p["scale"].value * sampling.normal(key, loc)

    def dispersion(self, p: Params) -> Array:
        return p["scale"].value ** 2

    def guess(self, sample: Sample) -> Guess:
        return {"loc": sample.mean(), "scale": self.spread(sample)}

    def spread(self, sample: Sample) -> np.ndarray:
        return np.sqrt(sample.variance())
