"""The root-finder behind every quantile that has no closed form."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.probability import Tails

# After so many steps every other one bisects, which bounds the worst case.
_NEWTON_STEPS = 10


class _Search(NamedTuple):
    step: Array
    x: Array
    low: Array
    high: Array
    slope: Array
    done: Array


def _midpoint(a: Array, b: Array) -> Array:
    """The float halfway between two in order of size: 32 halvings exhaust float32."""
    kind = jnp.dtype(f"int{8 * a.dtype.itemsize}")

    def ordered(bits: Array) -> Array:
        return jnp.where(bits < 0, jnp.iinfo(kind).min - bits, bits)

    i, j = (ordered(lax.bitcast_convert_type(x, kind)) for x in (a, b))
    return lax.bitcast_convert_type(ordered((i & j) + ((i ^ j) >> 1)), a.dtype)


def overshoot(tails: Tails, target: Tails) -> tuple[Array, Array]:
    """How far past the target a point lies, in the log of the smaller tail, and that log tail."""
    lower = target[0] < target[1]
    own = jnp.where(lower, tails[0], tails[1])
    return jnp.where(lower, own - target[0], target[1] - own), own


def reaches(tails: Tails, target: Tails) -> Array:
    """Whether cdf >= level, up to rounding, so that an exact tie at a jump counts."""
    return overshoot(tails, target)[0] >= -8 * jnp.finfo(tails[0].dtype).eps


def invert_tails(
    evaluate: Callable[[Array], tuple[Tails, Array]],
    target: Tails,
    guess: Array,
    bounds: tuple[Array, Array],
    discrete: bool,
) -> Array:
    """The smallest x whose distribution function reaches a level, by bracketed Newton steps.

    Args:
        evaluate: Gives the log tails and the log density, or log mass, at x.
        target: The log tails of the level. Elements that are not finite are skipped.
        guess: Where to start.
        bounds: The ends of the support.
        discrete: Whether the support is the whole numbers between those ends.
    """
    first, last = bounds
    info = jnp.finfo(guess.dtype)
    # Near a finite end the tail is a power of the distance from it, so steps scale that distance.
    anchor = jnp.where((target[0] > target[1]) & jnp.isfinite(last), last, first)

    def bisect(low: Array, high: Array) -> Array:
        return jnp.floor(_midpoint(low + 2, high + 2)) - 2 if discrete else _midpoint(low, high)

    def advance(state: _Search) -> _Search:
        x = state.x
        tails, log_density = evaluate(x)
        excess, log_tail = overshoot(tails, target)
        past = reaches(tails, target) if discrete else excess >= 0
        low, high = jnp.where(past, state.low, x), jnp.where(past, x, state.high)
        slope = jnp.exp(log_density - log_tail)
        move, middle = -excess / slope, bisect(low, high)
        trusted = jnp.isfinite(move) & ((state.step < _NEWTON_STEPS) | (state.step % 2 == 0))

        if discrete:
            proposal = jnp.where(trusted & (jnp.abs(move) < high - low), jnp.ceil(x + move), middle)
            proposal = jnp.clip(proposal, low + 1, high - 1)
            done = (high - low <= 1) | (_midpoint(low, high) == low)
            proposal = jnp.where(done, high, proposal)
        else:
            scaled = x + (x - anchor) * jnp.expm1(move / (x - anchor))
            far_down = move / (x - anchor) < -1
            scaled = jnp.where(
                far_down, anchor + (x - anchor) * jnp.exp(move / (x - anchor)), scaled
            )
            proposal = jnp.where(jnp.isfinite(anchor), scaled, x + move)
            usable = (proposal > low) & (proposal < high)
            straight = jnp.abs(slope - state.slope) < 0.1 * slope
            close = jnp.abs(excess) < jnp.where(straight, info.eps**0.5, 4 * info.eps)
            arrived = close | (jnp.isfinite(slope) & (proposal == x))
            cornered = (middle == low) | (high - low <= info.tiny)
            fallback = jnp.where(arrived, x, jnp.where(cornered, high, middle))
            proposal = jnp.where(usable & (trusted | arrived), proposal, fallback)
            done = arrived | cornered

        proposal = jnp.where(jnp.isnan(excess), jnp.nan, proposal)
        done = state.done | done | jnp.isnan(excess)
        return _Search(state.step + 1, jnp.where(state.done, x, proposal), low, high, slope, done)

    low = first - 1 if discrete else first
    if discrete:
        # The last point is known to reach any level, and its tail gives no step.
        guess = jnp.maximum(jnp.minimum(jnp.round(guess), last - 1), first)
    start = jnp.where((guess > low) & (guess < last + discrete), guess, bisect(low, last))
    skip = ~jnp.isfinite(target[0] + target[1])
    return lax.while_loop(
        lambda state: ~state.done.all() & (state.step < _NEWTON_STEPS + 2 * info.bits + 4),
        advance,
        _Search(jnp.array(0), start, low, last, jnp.zeros_like(start), skip),
    ).x
