"""The asymmetric Laplace family."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from glmheads.domains import UNIT
from glmheads.families.distribution import Params
from glmheads.families.location_scale import LocationScale
from glmheads.families.sample import Guess, Sample
from glmheads.losses.regression import pinball_rho
from glmheads.numerics.probability import Tails, tails_from


class AsymmetricLaplace(LocationScale):
    """The likelihood of the pinball loss, whose `loc` is the `tau` quantile.

    Parameters: `loc` and `scale`. Option: `tau=0.5`.
    """

    name = "asymmetric_laplace"
    constants: ClassVar = {"tau": (0.5, UNIT)}
    exact_guess = True
    tau: float

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return math.log(self.tau * (1 - self.tau)) - pinball_rho(z, self.tau)

    def standard_tails(self, p: Params, z: Array) -> Tails:
        below, above = math.log(self.tau) + (1 - self.tau) * z, math.log1p(-self.tau) - self.tau * z
        return tails_from(z >= 0, jnp.where(z >= 0, above, below))

    def standard_quantile(self, p: Params, level: Tails) -> Array:
        below = (level[0] - math.log(self.tau)) / (1 - self.tau)
        return jnp.where(below < 0, below, (math.log1p(-self.tau) - level[1]) / self.tau)

    def standard_moments(self, p: Params) -> tuple[float, float]:
        above, below = 1 / self.tau, 1 / (1 - self.tau)
        return above - below, above**2 + below**2

    def kink(self, p: Params) -> Array:
        return p["loc"].value

    def guess(self, sample: Sample) -> Guess:
        loc = sample.quantile(self.tau)
        return {"loc": loc, "scale": sample.mean((sample.y - loc) * (self.tau - (sample.y < loc)))}
