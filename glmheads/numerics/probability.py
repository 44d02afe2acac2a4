"""A probability and its complement, each accurate however close to 0 or 1 it is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import exp, exp_remainder, log1mexp, log1p_small, log1p_unit
from glmheads.numerics.fusion import fence

Tails = tuple[Array, Array]
"""The logarithms of a probability and of its complement."""


class Probability(NamedTuple):
    """p, q = 1 - p and their logarithms. Under `jit`, only the fields that are used cost time."""

    p: Array
    q: Array
    log_p: Array
    log_q: Array

    @classmethod
    def from_logs(cls, log_p: Array, log_q: Array) -> "Probability":
        """Builds all four from the logarithms."""
        return cls(jnp.exp(log_p), jnp.exp(log_q), log_p, log_q)

    @property
    def tails(self) -> Tails:
        """`(log_p, log_q)`."""
        return self.log_p, self.log_q


def swap(condition: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """`(b, a)` where the condition holds and `(a, b)` elsewhere."""
    return jnp.where(condition, b, a), jnp.where(condition, a, b)


def logistic(x: Array) -> Probability:
    """The standard logistic distribution function."""
    size = jnp.abs(x)
    small = exp(-size)
    large, log_large = fence(1 / (1 + small)), -log1p_unit(small)
    return Probability(
        *swap(x >= 0, small * large, large), *swap(x >= 0, log_large - size, log_large)
    )


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return -logistic(x).log_q


def symmetric_tails(x: Array, log_outer: Callable[[Array], Array]) -> Tails:
    """Both tails of a symmetric distribution, from log P(X > x) for x >= 0."""
    outer = log_outer(jnp.abs(x))
    return swap(x >= 0, outer, log1p_small(-jnp.exp(outer)))


def cauchy_log_outer(x: Array) -> Array:
    """log P(X > x) of the standard Cauchy distribution, for x >= 0."""
    far = x > 1 / jnp.finfo(x.dtype).eps
    log_angle = branch(far, lambda x: -jnp.log(x), lambda x: jnp.log(jnp.arctan2(1, x)), x)
    return log_angle - math.log(math.pi)


def cauchy_outer_quantile(log_outer: Array) -> Array:
    """The inverse of `cauchy_log_outer`."""
    tail = jnp.exp(log_outer)
    return jnp.sin(math.pi * (0.5 - tail)) / jnp.sin(math.pi * tail)


def tails_from(upper: Array, log_tail: Array) -> Tails:
    """Both tails from one: the upper where `upper` holds, and the lower elsewhere."""
    return swap(upper, log_tail, log1mexp(log_tail))


def smaller_first(tails: Tails) -> Tails:
    """Recomputes the larger of two tails from the smaller, which holds more of their digits."""
    upper = tails[1] < tails[0]
    return tails_from(upper, jnp.where(upper, tails[1], tails[0]))


def hazard_tails(log_hazard: Array) -> Tails:
    """Both tails of a distribution, from the logarithm of its cumulative hazard."""

    def small(log_hazard: Array) -> Array:
        hazard = jnp.exp(log_hazard)
        return log_hazard + log1p_small(-hazard * exp_remainder(-hazard))

    def large(log_hazard: Array) -> Array:
        return log1p_small(-jnp.exp(-exp(log_hazard)))

    return branch(log_hazard < 0, small, large, log_hazard), -exp(log_hazard)
