"""The Huber family."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from glmheads.domains import POSITIVE
from glmheads.families.distribution import Params, normal_score
from glmheads.families.location_scale import Symmetric
from glmheads.losses.regression import huber_rho
from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import LOG_2PI, log_add, log_subtract
from glmheads.numerics.normal import hazard_excess, log_ndtr


class Huber(Symmetric):
    """The likelihood of the Huber loss: Gaussian within `delta` scales and Laplace beyond.

    Parameters: `loc` and `scale`. Option: `delta=1.0`.
    """

    name = "huber"
    constants: ClassVar = {"delta": (1.0, POSITIVE)}
    delta: float

    @property
    def _core(self) -> float:
        """The integral of exp(-z^2 / 2) within delta of 0."""
        return math.sqrt(2 * math.pi) * math.erf(self.delta / math.sqrt(2))

    @property
    def _log_total(self) -> float:
        return math.log(self._core + 2 / self.delta * math.exp(-(self.delta**2) / 2))

    def _log_surplus(self, like: Array) -> Array:
        """How much more one tail holds than the Gaussian's would, before normalising."""
        excess = hazard_excess(jnp.asarray(self.delta, like.dtype))
        return jnp.log(excess / self.delta) - jnp.log(self.delta + excess) - self.delta**2 / 2

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return -huber_rho(z, self.delta) - self._log_total

    def log_outer(self, p: Params, z: Array) -> Array:
        inner = log_add(log_ndtr(-z) + LOG_2PI / 2, self._log_surplus(z))
        outer = -huber_rho(z, self.delta) - math.log(self.delta)
        return jnp.where(z < self.delta, inner, outer) - self._log_total

    def outer_quantile(self, p: Params, log_outer: Array) -> Array:
        def inner(log_area: Array) -> Array:
            gaussian = log_subtract(log_area, self._log_surplus(log_area)) - LOG_2PI / 2
            return -normal_score((gaussian, jnp.zeros_like(gaussian)))

        def outer(log_area: Array) -> Array:
            return self.delta / 2 - (log_area + math.log(self.delta)) / self.delta

        log_area = log_outer + self._log_total
        return branch(outer(log_area) < self.delta, inner, outer, log_area)

    def standard_moments(self, p: Params) -> tuple[float, float]:
        tails = 4 * math.exp(-(self.delta**2) / 2) * (1 / self.delta + 1 / self.delta**3)
        return 0.0, (self._core + tails) / math.exp(self._log_total)
