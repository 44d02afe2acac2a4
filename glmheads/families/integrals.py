"""Integrals over a distribution's tails, for the moments and scores that have no closed form."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.families import distribution
from glmheads.families.distribution import Params
from glmheads.numerics.intervals import three_point_rule
from glmheads.numerics.normal import log_ndtr

if TYPE_CHECKING:
    from glmheads.families.base import Family


def quantile_knots(family: "Family", p: Params) -> Array:
    """Quantiles on a new first axis, evenly spaced in normal score out to tails of 1e-13."""
    blank = family.blank(p)

    def at(z: Array) -> Array:
        return distribution.quantile(family, p, (blank + log_ndtr(z), blank + log_ndtr(-z)))

    return lax.map(at, jnp.linspace(-7.4, 7.4, 39, dtype=blank.dtype))


def with_knot(knots: Array, new: Array) -> Array:
    """Puts a point in its place among sorted knots, many times faster than sorting them again."""
    far = jnp.full_like(new, jnp.inf)[None]
    before, after = jnp.concatenate([-far, knots]), jnp.concatenate([knots, far])
    return jnp.where(new[None] <= before, before, jnp.where(new[None] > after, after, new[None]))


def integrate_tails(
    family: "Family", p: Params, pivot: Array, integrand: Callable[[Array, Array], Any]
) -> Any:
    """Integrates `integrand(x - pivot, tail)` over x.

    `tail` is P(Y > x) from the pivot on, and -P(Y <= x) below it.
    On a discrete support the pivot is one of its points, and x is the middle of each step.
    """
    step = distribution.number_line(family).step
    knots = family.knots(lax.stop_gradient(p))
    # A quantile that overflows ends the integral at the last one that does not.
    finite = jnp.where(jnp.isinf(knots), lax.stop_gradient(pivot)[None], knots)
    knots = with_knot(jnp.clip(knots, finite.min(0)[None], finite.max(0)[None]), pivot)

    def panel(ends: tuple[Array, Array]) -> Any:
        start, unit = ends[0], step or 1
        offsets, weights = three_point_rule(
            jnp.zeros_like(start), (ends[1] - start) / unit, step > 0
        )
        tails = jax.vmap(functools.partial(distribution.log_tails, family, p))(
            start[None] + unit * offsets
        )
        tail = jnp.where((start >= pivot)[None], jnp.exp(tails[1]), -jnp.exp(tails[0]))
        values = integrand((start - pivot)[None] + unit * offsets + step / 2, tail)
        return jax.tree.map(lambda value: unit * (weights * value).sum(0), values)

    return jax.tree.map(lambda parts: parts.sum(0), lax.map(panel, (knots[:-1], knots[1:])))


def moments(family: "Family", p: Params) -> tuple[Array, Array]:
    """The mean and variance, by integration about the median."""
    half = family.blank(p) + jnp.log(0.5)
    median = distribution.quantile(family, lax.stop_gradient(p), (half, half))
    shift, square = integrate_tails(family, p, median, lambda x, tail: (tail, 2 * x * tail))
    return median + shift, square - shift * shift
