"""The probability of an interval, accurate however narrow it is and however far out."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import log, log_subtract
from glmheads.numerics.probability import Tails
from glmheads.numerics.softmax import log_sum


def three_point_rule(start: Array, length: Array, discrete: bool = False) -> tuple[Array, Array]:
    """Gauss's nodes and weights, on a new first axis, for an integral over `length` from `start`.

    The discrete rule sums over `length` whole numbers. Its nodes are the whole numbers nearest to
    Gauss's, and it is exact for up to three terms, or for a quadratic.
    """
    if not discrete:
        reach = math.sqrt(0.15)
        nodes = jnp.stack([start + length * (0.5 + side * reach) for side in (-1, 0, 1)])
        return nodes, jnp.stack([length * (share / 18) for share in (5, 8, 5)])

    start, length = start[None], length[None]
    centre, span = (length - 1) / 2, jnp.maximum(length, 3)
    inset = jnp.round((span - 1) / 2 - span * jnp.sqrt(0.15 - 0.35 / span**2))
    steps = jnp.concatenate([inset, jnp.floor((span - 1) / 2), span - 1 - inset])
    own = (steps - centre) / span
    a, b = jnp.roll(own, 1, 0), jnp.roll(own, 2, 0)
    variance = ((length / span) ** 2 - 1 / span**2) / 12
    fitted = length * (variance + a * b) / ((own - a) * (own - b))
    weights = jnp.where(length > 3, fitted, steps < length)
    return start + jnp.minimum(steps, jnp.maximum(length - 1, 0)), weights


def _smaller_side(before: Tails, through: Tails) -> tuple[Array, Array]:
    left = through[0] < before[1]
    return jnp.where(left, through[0], before[1]), jnp.where(left, before[0], through[1])


def log_difference(before: Tails, through: Tails) -> Array:
    """The log probability between two points, as a difference of the smaller tails."""
    return log_subtract(*_smaller_side(before, through))


def narrow_limit(like: Array) -> float:
    """The relative width at which the rule's sixth-order error equals a difference's rounding."""
    return float(jnp.finfo(like.dtype).eps) ** (1 / 7)


def log_interval(
    before: Tails,
    through: Tails,
    log_density: Callable[[Any, Array], Array],
    rule: Callable[[Any], tuple[Array, Array]],
    args: Any,
) -> Array:
    """The log probability between two points, given the log tails at each.

    It is a difference of the smaller tails. Where those are nearly equal and the density is nearly
    flat, it is instead the quadrature `rule(args)` of `log_density(args, x)`.
    """
    large, small = _smaller_side(before, through)
    limit = narrow_limit(large)

    def terms(args: Any) -> tuple[Array, Array]:
        nodes, weights = rule(args)
        return jax.vmap(log_density, (None, 0))(args, nodes), weights

    def summed(args: Any, *_: Array) -> Array:
        heights, weights = terms(args)
        return log_sum(heights + log(weights), 0)

    heights, _ = terms(lax.stop_gradient(args))
    narrow = (large - small < limit) & (heights.max(0) - heights.min(0) < 5 * limit)
    return branch(narrow, summed, lambda _, a, b: log_subtract(a, b), args, large, small)
