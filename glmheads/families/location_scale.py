"""What all location-scale families share. Each supplies only its standard distribution."""

import abc

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.domains import REAL
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter, real
from glmheads.families.sample import Guess, Sample
from glmheads.numerics import sampling
from glmheads.numerics.elementary import bounded_exp
from glmheads.numerics.probability import Tails, symmetric_tails


class LocationScale(Family):
    """Y = loc + scale * Z, with the mode of Z at 0."""

    support = REAL
    parameters: tuple[Parameter, ...] = (real("loc"), Parameter("scale"))

    @abc.abstractmethod
    def standard_log_density(self, p: Params, z: Array) -> Array:
        """The log density of Z."""

    @abc.abstractmethod
    def standard_tails(self, p: Params, z: Array) -> Tails:
        """The log tails of Z."""

    @abc.abstractmethod
    def standard_quantile(self, p: Params, level: Tails) -> Array:
        """The quantile of Z."""

    @abc.abstractmethod
    def standard_moments(self, p: Params) -> tuple[Array | float, Array | float]:
        """The mean and variance of Z."""

    def log_density(self, p: Params, y: Array) -> Array:
        def of_residual(residual: Array) -> Array:
            return self.standard_log_density(p, standardise(residual, p)) - p["scale"].log

        residual = y - p["loc"].value
        if "rounding" not in p:
            return of_residual(residual)
        # Blends both sides at a distance that is never 0, so abs(r) becomes hypot(r, rounding).
        reach = jnp.sqrt(residual**2 + p["rounding"].eta ** 2)
        above, below = of_residual(reach), of_residual(-reach)
        return (above + below) / 2 + residual / reach * (above - below) / 2

    def log_tails(self, p: Params, y: Array) -> Tails:
        return self.standard_tails(p, standardise(y - p["loc"].value, p))

    def quantile(self, p: Params, level: Tails) -> Array:
        return p["loc"].value + p["scale"].value * self.standard_quantile(p, level)

    def mean(self, p: Params) -> Array:
        shift = self.standard_moments(p)[0]
        return p["loc"].value + jnp.where(shift == 0, 0, p["scale"].value) * shift

    def variance(self, p: Params) -> Array:
        return p["scale"].value ** 2 * self.standard_moments(p)[1]

    def mode(self, p: Params) -> Array:
        return p["loc"].value

    def guess(self, sample: Sample) -> Guess:
        return {"loc": sample.quantile(0.5), "scale": self.spread(sample) / 1.4826}

    def spread(self, sample: Sample) -> np.ndarray:
        # A few outliers would set the standard deviation of a heavy-tailed target.
        robust = 1.4826 * sample.quantile(0.5, np.abs(sample.y - sample.quantile(0.5)))
        return np.where(robust > 0, robust, super().spread(sample))


class Symmetric(LocationScale):
    """A location-scale family whose two tails mirror each other."""

    @abc.abstractmethod
    def log_outer(self, p: Params, z: Array) -> Array:
        """log P(Z > z), for z >= 0."""

    @abc.abstractmethod
    def outer_quantile(self, p: Params, log_outer: Array) -> Array:
        """The inverse of `log_outer`."""

    def standard_tails(self, p: Params, z: Array) -> Tails:
        return symmetric_tails(z, lambda z: self.log_outer(p, z))

    def standard_quantile(self, p: Params, level: Tails) -> Array:
        lower = level[0] < level[1]
        return jnp.where(lower, -1, 1) * self.outer_quantile(p, jnp.where(lower, *level))

    def sample(self, p: Params, key: Array) -> Array:
        u = sampling.uniform(key, self.blank(p))
        size = self.outer_quantile(p, jnp.log(jnp.minimum(u, 1 - u)))
        return p["loc"].value + p["scale"].value * jnp.where(u < 0.5, -size, size)


def standardise(residual: Array, p: Params) -> Array:
    """residual / scale. An exact fit gives 0 even when the scale has underflowed."""
    return residual * bounded_exp(-p["scale"].log)
