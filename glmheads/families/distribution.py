"""Extends a family's formulas, which hold inside its support, to every argument."""

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from glmheads.domains import Domain
from glmheads.families.censored import Censored
from glmheads.links import Linked
from glmheads.numerics.derivatives import branch, gate
from glmheads.numerics.intervals import log_interval, three_point_rule
from glmheads.numerics.probability import Tails
from glmheads.numerics.roots import invert_tails, overshoot, reaches

if TYPE_CHECKING:
    from glmheads.families.base import Family

Params = dict[str, Linked]
"""A family's parameters by name, all broadcast to one batch.

Trials are under `"trials"`. While `fit` rounds off a kink, its width is under `"rounding"`.
"""


def trials_of(p: Params) -> Array | None:
    """The numbers of trials, if there are any."""
    return p["trials"].eta if "trials" in p else None


def number_line(family: "Family") -> Domain:
    """The support, for a family whose values are ordered."""
    if not family.ordered:
        raise TypeError(f"The values of {family.name} have no order, so it has no cdf or quantile.")
    assert isinstance(family.support, Domain)
    return family.support


def bounds(family: "Family", p: Params) -> tuple[Array, Array]:
    """The ends of each example's support."""
    low, like = number_line(family).low, family.blank(p)
    return like + low, like + family.largest(family.classes(p), trials_of(p))


def floor_to(support: Domain, y: Array) -> Array:
    """Rounds down to the points of a discrete support. A continuous one changes nothing."""
    if not support.step:
        return y
    return support.low + support.step * jnp.floor((y - support.low) / support.step)


def ceil_to(support: Domain, y: Array) -> Array:
    """Rounds up to the points of a discrete support."""
    below = floor_to(support, y)
    return jnp.where(below < y, below + support.step, y)


def share_of_second(family: "Family", y: Array) -> Array:
    """For a family with two outcomes, a target as its share of the larger one."""
    support = number_line(family)
    return (y - support.low) / support.step


def log_likelihood(family: "Family", p: Params, y: Any) -> Array:
    """The log-likelihood of valid targets, which may be censored."""
    if not isinstance(y, Censored):
        return family.log_density(p, y)
    return branch(
        y.lower == y.upper,
        lambda p, y: family.log_density(p, y.lower),
        lambda p, y: family.log_between(p, y.lower, y.upper),
        *(p, y),
    )


def log_prob(family: "Family", p: Params, y: Any) -> Array:
    """The log-likelihood of any targets, which is -inf outside the support."""
    vectors = not isinstance(y, Censored) and y.ndim > family.blank(p).ndim
    inside = family.accepts(y, vectors, family.classes(p), trials_of(p))
    missing = functools.reduce(jnp.logical_or, map(jnp.isnan, jax.tree.leaves(y)))
    outside = jnp.where(missing.any(-1) if vectors else missing, jnp.nan, -jnp.inf)
    return jnp.where(inside, log_likelihood(family, *gate(inside, (p, y))), outside)


def log_tails(family: "Family", p: Params, y: Array) -> Tails:
    """log P(Y <= y) and log P(Y > y), for any y."""
    support, (low, high) = number_line(family), bounds(family, p)
    y = floor_to(support, y)
    under, over = y < low if support.step or family.atom else y <= low, y >= high
    inside = ~(under | over)
    # A harmless stand-in keeps any series from iterating on a value that is thrown away.
    y = jnp.where(inside, y, floor_to(support, jnp.full_like(y, support.middle)))
    lower, upper = family.log_tails(gate(inside, p), y)
    return (
        jnp.where(inside, lower, jnp.where(over, 0, -jnp.inf)),
        jnp.where(inside, upper, jnp.where(over, -jnp.inf, 0)),
    )


def _snapped(family: "Family", p: Params, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Moves an interval's ends inwards onto the support."""
    support, (low, high) = number_line(family), bounds(family, p)
    lower, upper = jnp.where(lower < low, low, lower), jnp.where(upper > high, high, upper)
    return ceil_to(support, lower), floor_to(support, upper)


def tails_at_ends(family: "Family", p: Params, lower: Array, upper: Array) -> tuple[Tails, Tails]:
    """The log tails just before `lower`, and through `upper`."""
    support, (lower, upper) = number_line(family), _snapped(family, p, lower, upper)
    before = jnp.where(lower <= support.low, -jnp.inf, lower - support.step)
    return log_tails(family, p, before), log_tails(family, p, upper)


def log_between(family: "Family", p: Params, lower: Array, upper: Array) -> Array:
    """log P(lower <= Y <= upper), for a family whose density is smooth but for one kink."""
    support, tails = number_line(family), tails_at_ends(family, p, lower, upper)
    lower, upper = _snapped(family, p, lower, upper)

    def rule(args: tuple[Params, Array, Array]) -> tuple[Array, Array]:
        p, lower, upper = args
        kink = family.kink(p)
        if kink is None:
            return three_point_rule(lower, upper - lower + support.step, support.step > 0)
        # Moving the cut moves no mass, and following it would only add cancellation.
        cut = lax.stop_gradient(
            jnp.where((kink > lower) & (kink < upper), kink, (lower + upper) / 2)
        )
        halves = three_point_rule(lower, cut - lower), three_point_rule(cut, upper - cut)
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), *halves)

    def log_density(args: tuple[Params, Array, Array], y: Array) -> Array:
        return family.log_density(args[0], y)

    mass = log_interval(*tails, log_density, rule, (p, lower, upper))
    return jnp.where(lower > upper, -jnp.inf, mass)


def quantile(family: "Family", p: Params, level: Tails) -> Array:
    """The quantile of any level, given as its two log tails."""
    low, high = bounds(family, p)
    bottom, top = jnp.isneginf(level[0]), jnp.isneginf(level[1])
    if family.atom:
        bottom |= reaches(log_tails(family, p, low), level)
    inside = ~(bottom | top)
    level = (jnp.where(inside, level[0], jnp.nan), jnp.where(inside, level[1], jnp.nan))
    value = family.quantile(gate(inside, p), level)
    value = jnp.where(bottom, low, jnp.where(top, high, value))
    return jnp.where(inside & jnp.isnan(level[0] + level[1]), jnp.nan, value)


def normal_score(level: Tails) -> Array:
    """The standard normal quantile of a level."""
    lower = level[0] < level[1]
    return jnp.where(lower, 1, -1) * ndtri(jnp.exp(jnp.where(lower, level[0], level[1])))


def matched_quantile(family: "Family", p: Params, level: Tails) -> Array:
    """The quantile of the normal, or if bounded below the lognormal, with the same moments."""
    z, mean, variance, low = (
        normal_score(level),
        family.mean(p),
        family.variance(p),
        number_line(family).low,
    )
    if low == -jnp.inf:
        return mean + z * jnp.sqrt(variance)
    spread = jnp.log1p(variance / (mean - low) / (mean - low))
    return low + (mean - low) * jnp.exp(z * jnp.sqrt(spread) - spread / 2)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def solved_quantile(family: "Family", p: Params, level: Tails) -> Array:
    """A quantile by root-finding, differentiated implicitly."""

    def evaluate(y: Array) -> tuple[Tails, Array]:
        return log_tails(family, p, y), family.log_density(p, y)

    guess, discrete = family.rough_quantile(p, level), number_line(family).step > 0
    return invert_tails(evaluate, level, guess, bounds(family, p), discrete)


@solved_quantile.defjvp
def _solved_quantile_jvp(family: "Family", primals: Any, tangents: Any) -> tuple[Array, Array]:
    y = solved_quantile(family, *primals)
    if number_line(family).step:
        return y, jnp.zeros_like(y)

    def excess(p: Params, level: Tails) -> tuple[Array, Array]:
        return overshoot(log_tails(family, p, y), level)

    _, step, log_tail = jax.jvp(excess, primals, tangents, has_aux=True)
    return y, -step * jnp.exp(log_tail - family.log_density(primals[0], y))


def unit_deviance(family: "Family", p: Params, y: Any) -> Array | None:
    """Twice the log-likelihood that an exact fit would gain, times the dispersion, if defined."""
    exact = None if isinstance(y, Censored) else family.saturated(p, y)
    if exact is None:
        return None
    gain = family.log_density(exact, y) - family.log_density(p, y)
    return 2 * family.dispersion(p) * gain
