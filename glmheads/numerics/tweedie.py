"""The series behind the Tweedie density and distribution function, for powers between 1 and 2.

A Tweedie variable is a sum of n gamma variables of shape alpha, with n Poisson. Both series run
over n, outwards from their largest term, which lies near the `centre` y^(2-p) / (dispersion (2-p)).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.derivatives import pointwise
from glmheads.numerics.elementary import LOG_2PI, divide, exp, expm1, half_deviance, log, log_add
from glmheads.numerics.fusion import fence, together
from glmheads.numerics.incomplete import gamma_tails
from glmheads.numerics.saddlepoint import gamma_log_kernel
from glmheads.numerics.stirling import remainder

# Far more than any power from 1.01 up needs; it only stops a runaway.
_MOST_STEPS = 1000


class _Node(NamedTuple):
    """A place in the series: n, log(n), centre - n, log(centre / n), and the nodes' spacing."""

    n: Array
    log_n: Array
    gap: Array
    log_ratio: Array
    step: Array


def _depth(like: Array) -> float:
    """How far below the logarithm of a sum that of a term no longer counts."""
    return 2 - math.log(jnp.finfo(like.dtype).eps)


def _node(index: Array, log_centre: Array, alpha: Array, decay: Array | float) -> _Node:
    """The node so many steps from the centre.

    Where the terms are smooth in n and have died out by n = 0, which takes `decay` per unit of n,
    the sum equals an integral. A trapezoid rule then needs the same few terms at any centre, and
    since its nodes move with the centre, their derivatives do not cancel.
    """
    depth, centre = _depth(alpha), exp(log_centre)
    variance = divide(centre, 1 + alpha)
    smooth = (variance > depth / 10) & (centre * decay > depth + 2)
    step = fence(jnp.sqrt(jnp.where(smooth, variance * (16 / (depth + 8)), 1)))
    n = jnp.where(smooth, centre, jnp.maximum(jnp.round(centre), 1)) + index * step
    return _Node(n, log(n), jnp.where(smooth, -index * step, centre - n), log_centre - log(n), step)


Term = Callable[[Array], tuple[Array, _Node, list[Array]]]
"""From an index: the logarithm of a term times its step, its node, and quantities to average."""


def _log_series(term: Term, log_centre: Array, averages: int = 0) -> list[Array]:
    """The logarithm of the sum over n = 1, 2, ..., and then the averages that its terms weight."""

    def add(state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        """Each element walks down from the centre, then up."""
        count, (busy, index, total, *means) = state
        latest, node, values = term(jnp.where(busy, index, jnp.nan))
        latest = jnp.where(busy, latest, -jnp.inf)
        total = log_add(total, latest)
        share = exp(latest - total)
        means = [
            jnp.where(share > 0, m + share * (v - m), m) for m, v in zip(means, values, strict=True)
        ]
        matters, down = latest > total - _depth(total), index <= 0
        onward = jnp.where(
            down, jnp.where(matters & (node.n - node.step > 0.5), index - 1, 1), index + 1
        )
        return count + 1, together([busy & (down | matters), onward, total, *means])

    def unfinished(state: tuple[Array, list[Array]]) -> Array:
        return (state[0] < _MOST_STEPS) & state[1][0].any()

    zero = jnp.zeros_like(log_centre)
    start = [~jnp.isnan(log_centre), zero, zero - jnp.inf, *[zero] * averages]
    return lax.while_loop(unfinished, add, (jnp.array(0), start))[1][2:]


def _normaliser(log_centre: Array, log_alpha: Array, sloped: bool) -> list[Array]:
    """`log_normaliser`, and then its two slopes if they are wanted."""

    def log_term(index: Array, log_centre: Array, log_alpha: Array) -> tuple[Array, _Node]:
        alpha = exp(log_alpha)
        n, log_n, gap, log_ratio, step = node = _node(index, log_centre, alpha, 1 + alpha)
        remainders = remainder(n, log_n) + remainder(n * alpha, log_n + log_alpha)
        deviance = (1 + alpha) * half_deviance(n, gap, log_ratio)
        return log(step) + log_alpha / 2 - LOG_2PI - remainders - deviance, node

    def term(index: Array) -> tuple[Array, _Node, list[Array]]:
        at_index = functools.partial(log_term, index)
        if not sloped:
            return *at_index(log_centre, log_alpha), []
        value, pull_back, node = jax.vjp(at_index, log_centre, log_alpha, has_aux=True)
        return value, node, list(pull_back(jnp.ones_like(value)))

    return _log_series(term, log_centre, 2 * sloped)


@jax.custom_jvp
def log_normaliser(log_centre: Array, log_alpha: Array) -> Array:
    """log(y f(y)), for the density f whose mean is y."""
    return _normaliser(log_centre, log_alpha, sloped=False)[0]


@log_normaliser.defjvp
def _log_normaliser_jvp(primals: Any, steps: Any) -> tuple[Array, Array]:
    # The slopes are the terms' own, averaged in the same loop: far faster than differentiating it.
    value, *slopes = pointwise(functools.partial(_normaliser, sloped=True))(*primals)
    return value, slopes[0] * steps[0] + slopes[1] * steps[1]


@pointwise
def log_tail(side: Array, log_centre: Array, log_alpha: Array, t: Array) -> Array:
    """log P(Y > y) where `side` is 1, else log P(0 < Y <= y), for t = log(y / mean)."""
    alpha, centre = jnp.exp(log_alpha), jnp.exp(log_centre)
    # The Poisson mean and the gamma argument over alpha, as log ratios to the centre.
    of_rate, of_size = -t * alpha / (1 + alpha), t / (1 + alpha)

    def term(index: Array) -> tuple[Array, _Node, list[Array]]:
        n, log_n, gap, log_ratio, step = node = _node(index, log_centre, alpha, 1.0)
        log_mass = (
            gamma_log_kernel(n, log_n, gap + centre * expm1(of_rate), log_ratio + of_rate) - log_n
        )
        size = alpha * jnp.exp(log_centre + of_size)
        excess = alpha * (gap + centre * expm1(of_size))
        lower, upper = gamma_tails(n * alpha, log_n + log_alpha, size, excess, log_ratio + of_size)
        return log(step) + log_mass + jnp.where(side > 0, upper, lower), node, []

    return _log_series(term, log_centre)[0]
