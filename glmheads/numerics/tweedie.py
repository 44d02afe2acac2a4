"""The series behind the Tweedie density and distribution function, for powers between 1 and 2.

A Tweedie variable is a sum of n gamma variables of shape alpha, with n Poisson. Both series run
over n, outwards from their largest term, which lies near the `centre` y^(2-p) / (dispersion (2-p)).
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.derivatives import pointwise
from glmheads.numerics.elementary import LOG_2PI, expm1, half_deviance, log_add
from glmheads.numerics.incomplete import gamma_tails
from glmheads.numerics.saddlepoint import gamma_log_kernel
from glmheads.numerics.stirling import remainder

# Far more than any power from 1.01 up needs; it only stops a runaway.
_MOST_STEPS = 1000

Term = Callable[[Array, Array, Array, Array], Array]


def _log_series(term: Term, log_centre: Array, alpha: Array, decay: Array | float) -> Array:
    """Sums exp(term(n, log(n), centre - n, log(centre / n))) over n = 1, 2, ...

    Where the terms are smooth in n and have died out by n = 0, which takes `decay` per unit of n,
    the sum equals an integral. A trapezoid rule then needs the same few terms at any centre, and
    since its nodes move with the centre, their derivatives do not cancel.
    """
    depth = 2 - math.log(jnp.finfo(alpha.dtype).eps)
    centre = jnp.exp(log_centre)
    variance = centre / (1 + alpha)
    smooth = (variance > depth / 10) & (centre * decay > depth + 2)
    step = jnp.where(smooth, jnp.sqrt(variance * (16 / (depth + 8))), 1)
    nearest = jnp.maximum(jnp.round(centre), 1)

    def pair(k: Array) -> Array:
        offset = jnp.stack([k * step, -(k + 1) * step])
        middle, log_middle, continuous = centre[None], log_centre[None], smooth[None]
        n = jnp.where(continuous, middle, nearest[None]) + offset
        gap, inside = jnp.where(continuous, -offset, middle - n), n > 0.5
        n = jnp.where(inside, n, 1)
        terms = jnp.where(inside, term(n, jnp.log(n), gap, log_middle - jnp.log(n)), -jnp.inf)
        return log_add(terms[0], terms[1])

    def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, total, _ = state
        latest = pair(k)
        total = log_add(total, latest)
        return k + 1, total, (latest > total - depth).any()

    start = jnp.zeros((), alpha.dtype), jnp.full_like(centre, -jnp.inf), jnp.array(True)
    total = lax.while_loop(lambda state: state[2] & (state[0] < _MOST_STEPS), add, start)[1]
    return total + jnp.log(step)


@pointwise
def log_normaliser(log_centre: Array, log_alpha: Array) -> Array:
    """log(y f(y)), for the density f whose mean is y."""
    alpha = jnp.exp(log_alpha)

    def term(n: Array, log_n: Array, gap: Array, log_ratio: Array) -> Array:
        remainders = remainder(n, log_n) + remainder(n * alpha[None], log_n + log_alpha[None])
        return -(1 + alpha[None]) * half_deviance(n, gap, log_ratio) - remainders

    return _log_series(term, log_centre, alpha, 1 + alpha) + log_alpha / 2 - LOG_2PI


@pointwise
def log_tail(side: Array, log_centre: Array, log_alpha: Array, t: Array) -> Array:
    """log P(Y > y) where `side` is 1, else log P(0 < Y <= y), for t = log(y / mean)."""
    alpha, centre = jnp.exp(log_alpha)[None], jnp.exp(log_centre)[None]
    # The Poisson mean and the gamma argument over alpha, as log ratios to the centre.
    of_rate, of_size = -t[None] * alpha / (1 + alpha), t[None] / (1 + alpha)

    def term(n: Array, log_n: Array, gap: Array, log_ratio: Array) -> Array:
        log_mass = (
            gamma_log_kernel(n, log_n, gap + centre * expm1(of_rate), log_ratio + of_rate) - log_n
        )
        size = jnp.broadcast_to(alpha * jnp.exp(log_centre[None] + of_size), n.shape)
        excess = alpha * (gap + centre * expm1(of_size))
        lower, upper = gamma_tails(
            n * alpha, log_n + log_alpha[None], size, excess, log_ratio + of_size
        )
        return log_mass + jnp.where(side[None] > 0, upper, lower)

    return _log_series(term, log_centre, alpha[0], 1.0)
