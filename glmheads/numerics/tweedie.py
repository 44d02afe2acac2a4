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

    def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """Each element walks down from the centre, then up. Its index is NaN once it is done."""
        count, index, total = state
        n = jnp.where(smooth, centre, nearest) + index * step
        gap, inside = jnp.where(smooth, -index * step, centre - n), n > 0.5
        n = jnp.where(inside, n, 1)
        latest = jnp.where(inside, term(n, jnp.log(n), gap, log_centre - jnp.log(n)), -jnp.inf)
        total = log_add(total, latest)
        matters, down = latest > total - depth, index <= 0
        onward = jnp.where(
            down,
            jnp.where(matters & (n - step > 0.5), index - 1, 1),
            jnp.where(matters, index + 1, jnp.nan),
        )
        return count + 1, lax.stop_gradient(onward), total

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] < _MOST_STEPS) & ~jnp.isnan(state[1]).all()

    start = jnp.array(0), jnp.zeros_like(centre), jnp.full_like(centre, -jnp.inf)
    total = lax.while_loop(unfinished, add, start)[2]
    return total + jnp.log(step)


@pointwise
def log_normaliser(log_centre: Array, log_alpha: Array) -> Array:
    """log(y f(y)), for the density f whose mean is y."""
    alpha = jnp.exp(log_alpha)

    def term(n: Array, log_n: Array, gap: Array, log_ratio: Array) -> Array:
        remainders = remainder(n, log_n) + remainder(n * alpha, log_n + log_alpha)
        return -(1 + alpha) * half_deviance(n, gap, log_ratio) - remainders

    return _log_series(term, log_centre, alpha, 1 + alpha) + log_alpha / 2 - LOG_2PI


@pointwise
def log_tail(side: Array, log_centre: Array, log_alpha: Array, t: Array) -> Array:
    """log P(Y > y) where `side` is 1, else log P(0 < Y <= y), for t = log(y / mean)."""
    alpha, centre = jnp.exp(log_alpha), jnp.exp(log_centre)
    # The Poisson mean and the gamma argument over alpha, as log ratios to the centre.
    of_rate, of_size = -t * alpha / (1 + alpha), t / (1 + alpha)

    def term(n: Array, log_n: Array, gap: Array, log_ratio: Array) -> Array:
        log_mass = (
            gamma_log_kernel(n, log_n, gap + centre * expm1(of_rate), log_ratio + of_rate) - log_n
        )
        size = alpha * jnp.exp(log_centre + of_size)
        excess = alpha * (gap + centre * expm1(of_size))
        lower, upper = gamma_tails(n * alpha, log_n + log_alpha, size, excess, log_ratio + of_size)
        return log_mass + jnp.where(side > 0, upper, lower)

    return _log_series(term, log_centre, alpha, 1.0)
