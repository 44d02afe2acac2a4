"""The standard normal tail, with accurate first and second derivatives however far out."""

import jax.numpy as jnp
from jax import Array

from glmheads.numerics._tables import HAZARD_EXCESS
from glmheads.numerics.derivatives import Sloped, with_slopes
from glmheads.numerics.elementary import LOG_2PI, log1p_small
from glmheads.numerics.polynomials import chebyshev


def log_normal_density(x: Array) -> Array:
    """The logarithm of the standard normal density."""
    return -(x / 2) * x - LOG_2PI / 2


def hazard_excess(x: Array) -> Array:
    """The normal hazard minus x, for x >= 0. It falls like 1 / x."""
    u = 4 / (4 + x)
    return u * chebyshev(HAZARD_EXCESS, u)


def _density_and_hazard(x: Array) -> tuple[Array, Array]:
    size = jnp.where(x >= 0, x, -x)
    return jnp.exp(log_normal_density(x)), size + hazard_excess(size)


@with_slopes
def normal_hazard(x: Array) -> Sloped:
    """The standard normal density over its upper tail."""
    density, outer = _density_and_hazard(x)
    hazard = jnp.where(x >= 0, outer, density / (1 - density / outer))
    return hazard, lambda: (hazard * jnp.where(x >= 0, hazard_excess(jnp.abs(x)), hazard - x),)


@with_slopes
def log_ndtr(x: Array) -> Sloped:
    """The logarithm of the standard normal distribution function."""
    density, outer = _density_and_hazard(x)
    lower = log_normal_density(x) - jnp.log(outer)
    return jnp.where(x <= 0, lower, log1p_small(-density / outer)), lambda: (normal_hazard(-x),)
