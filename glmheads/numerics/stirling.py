"""Stirling's remainder, through which every gamma-function normaliser is written.

The remainder is log(x!) - (x + 1/2) log(x) + x - log(2 pi) / 2. It is small where log(x!) is
huge, so differences of remainders keep the digits that differences of `gammaln` lose.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from glmheads.numerics._tables import LOG_FACTORIAL, STIRLING, STUDENT_LARGE, STUDENT_SMALL
from glmheads.numerics.derivatives import Sloped, gate, with_slopes
from glmheads.numerics.elementary import LOG_2PI, divide, log_count
from glmheads.numerics.polynomials import chebyshev


def _split(x: Array) -> tuple[Array, Array, Array]:
    """Which table serves x, and each table's argument, kept inside [0, 1]."""
    large = x >= 1
    return large, jnp.where(large, divide(1, gate(large, x)), 1), jnp.where(large, 1, x)


def remainder_slope(x: Array, log_x: Array) -> Array:
    """The derivative of Stirling's remainder in log(x)."""
    large, u, small = _split(x)
    above = -u * (chebyshev(STIRLING, u) + u * chebyshev(STIRLING, u, 1))
    digamma = chebyshev(LOG_FACTORIAL, small) + small * chebyshev(LOG_FACTORIAL, small, 1)
    return jnp.where(large, above, small * (digamma - log_x) - 0.5)


@with_slopes
def remainder(x: Array, log_x: Array) -> Sloped:
    """Stirling's remainder at x > 0. Callers have the logarithm already, so it needs none."""
    large, u, small = _split(x)
    below = small * (chebyshev(LOG_FACTORIAL, small) + 1) - (small + 0.5) * log_x - LOG_2PI / 2
    return jnp.where(large, u * chebyshev(STIRLING, u), below), lambda: (
        None,
        remainder_slope(x, log_x),
    )


def log_factorial(x: Array) -> Array:
    """log(x!) for x >= 0, which unlike `gammaln(1 + x)` keeps its relative accuracy near 0."""
    large, _, small = _split(x)
    return jnp.where(large, gammaln(1 + x), small * chebyshev(LOG_FACTORIAL, small))


def student_normaliser(df: Array, log_df: Array, inverse: Array) -> tuple[Array, Array]:
    """log(Gamma(h + 1/2) / (Gamma(h) sqrt(h))) at h = df / 2, and its slope in log(df)."""
    large, _, small = _split(df)
    u = jnp.where(large, inverse, 1)
    above = chebyshev(STUDENT_LARGE, u)
    value = jnp.where(large, u * above, chebyshev(STUDENT_SMALL, small) + log_df / 2)
    slope = -u * (above + u * chebyshev(STUDENT_LARGE, u, 1))
    return value, jnp.where(large, slope, small * chebyshev(STUDENT_SMALL, small, 1) + 0.5)


@with_slopes
def poisson_normaliser(x: Array) -> Sloped:
    """log(x!) - x log(x) + x: the Poisson negative log-likelihood of x at mean x."""
    log_x = log_count(x)
    value = jnp.where(x == 0, 0, remainder(x, log_x) + (log_x + LOG_2PI) / 2)
    # At 0, the x log(x) here and the one in the deviance both count as flat, and so cancel.
    return value, lambda: (
        jnp.where(x == 0, -np.euler_gamma, (remainder_slope(x, log_x) + 0.5) / x),
    )
