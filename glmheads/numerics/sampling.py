"""Exact samplers that work on whole arrays, with tests that keep their digits in float32."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.elementary import exp_excess, expm1, half_deviance, log1p, log_count
from glmheads.numerics.incomplete import gamma_tails
from glmheads.numerics.probability import Tails
from glmheads.numerics.saddlepoint import gamma_log_kernel
from glmheads.numerics.stirling import poisson_normaliser


def uniform(key: Array, like: Array) -> Array:
    """Uniform draws, which are never exactly 0 or 1."""
    half = jnp.finfo(like.dtype).eps / 2
    if like.dtype != jnp.float32 or like.size < 2**10:
        return jax.random.uniform(key, like.shape, like.dtype) + half
    from jax.extend.random import threefry2x32_p  # Slow to import.

    # Threefry gives two words per counter. `jax.random` makes one draw of both, at twice the cost.
    counters = jnp.arange((like.size + 1) // 2, dtype=jnp.uint32)
    words = threefry2x32_p.bind(*jax.random.bits(key, (2,), jnp.uint32), 0 * counters, counters)
    bits = jnp.stack(words, 1).ravel()[: like.size].reshape(like.shape)
    return ((bits >> 8) | 1).astype(like.dtype) * half


def normal(key: Array, like: Array) -> Array:
    """Standard normal draws."""
    return _normal_quantile(uniform(key, like))


def _normal_quantile(u: Array) -> Array:
    return 2**0.5 * lax.erf_inv(2 * u - 1)


def uniform_tails(key: Array, like: Array) -> Tails:
    """The log tails of uniform draws."""
    u = uniform(key, like)
    return jnp.log(u), log1p(-u)


def _by_rejection(
    key: Array, propose: Callable[[Array, Array], tuple[Array, Array]], wanted: Array, rest: Array
) -> Array:
    """Each wanted element's first accepted proposal, and `rest` elsewhere.

    `propose` takes two arrays of uniform draws, and returns its values and which it accepts.
    """

    def again(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, waiting, values = state
        first, second = jax.random.split(jax.random.fold_in(key, turn))
        proposal, accepted = propose(uniform(first, rest), uniform(second, rest))
        return turn + 1, waiting & ~accepted, jnp.where(waiting, proposal, values)

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        # Most proposals are accepted, so only a NaN parameter uses up its turns.
        return state[1].any() & (state[0] < 64)

    return lax.while_loop(unfinished, again, (jnp.array(0), wanted, rest))[2]


@jax.custom_jvp
def log_unit_gamma(key: Array, shape: Array) -> Array:
    """Logarithms of gamma draws with mean 1, by Marsaglia and Tsang's (2000) method."""
    first, second = jax.random.split(key)
    shape = jnp.minimum(shape, jnp.finfo(shape.dtype).max ** 0.5)
    # A shape below 1 is drawn as shape + 1, times a power of a uniform draw.
    small = shape < 1
    excess = jnp.where(small, 2 / 3, -1 / 3).astype(shape.dtype)
    size = shape + excess

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        z = _normal_quantile(u)
        t = 3 * log1p(z * lax.rsqrt(9 * size))
        return t, jnp.log(v) < z * z / 2 - size * exp_excess(t)

    t = _by_rejection(first, propose, ~jnp.isnan(shape), jnp.full_like(shape, jnp.nan))
    draws = t + log1p(excess / shape) + jnp.where(small, jnp.log(uniform(second, t)) / shape, 0)
    return jnp.where(shape == 0, -jnp.inf, draws)


@log_unit_gamma.defjvp
def _log_unit_gamma_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """A draw moves with the shape so as to keep its place in the distribution."""
    t = log_unit_gamma(*primals)

    def smaller_tail(a: Array) -> tuple[Array, Array]:
        log_a, gap = jnp.log(a), a * expm1(t)
        lower, upper = gamma_tails(a, log_a, a * jnp.exp(t), gap, t)
        log_ratio = jnp.minimum(lower, upper) - gamma_log_kernel(a, log_a, gap, t)
        return jnp.where(lower < upper, -lower, upper), log_ratio

    _, step, log_ratio = jax.jvp(smaller_tail, primals[1:], tangents[1:], has_aux=True)
    return t, step * jnp.exp(log_ratio)


def count_masses(u: Array, first: Array, growth: Callable[[Array], Array], mean: Array) -> Array:
    """How many masses fit under a uniform draw. Mass k + 1 is growth(k) / (k + 1) times mass k."""
    # Rounding could leave the masses' sum short of u, so the count also stops where they vanish.
    least = jnp.finfo(u.dtype).eps / 8

    def several(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, mass, left, count = state
        for i in range(8):
            left -= mass
            mass *= growth(k + i) * (1 / (k + i + 1))
            count += (left > 0) & ((mass > least) | (k + i + 1 < mean))
        return k + 8, mass, left, count

    start: tuple[Array, ...] = jnp.zeros((), u.dtype), first, u, jnp.zeros_like(u)
    return lax.while_loop(lambda state: (state[3] == state[0]).any(), several, start)[3]


def poisson(key: Array, mean: Array) -> Array:
    """Poisson draws, as floats so that they cannot overflow."""
    (first, second), mean = jax.random.split(key), lax.stop_gradient(mean)
    small = (mean >= 0) & (mean < 64)

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        # Hormann's (1993) transformed rejection, measured from the mean's whole part.
        b = 0.931 + 2.53 * jnp.sqrt(mean)
        a, edge, whole = 0.02483 * b - 0.059, jnp.minimum(u, 1 - u), jnp.floor(mean)
        offset = jnp.floor((2 * a / edge + b) * (u - 0.5) + (mean - whole) + 0.43)
        k, gap = whole + offset, (mean - whole) - offset
        log_mass = -half_deviance(k, gap, jnp.log(mean) - log_count(k)) - poisson_normaliser(k)
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b)
        return k, (k >= 0) & (jnp.log(height) <= log_mass)

    few = jnp.where(small, mean, 0)
    counts = count_masses(uniform(first, mean), jnp.exp(-few), lambda _: few, few)
    # Past this size the spread is below the spacing of floats.
    large = (mean >= 64) & (mean < 100 / jnp.finfo(mean.dtype).eps ** 2)
    rest = jnp.where(small, counts, jnp.where(mean < 0, jnp.nan, mean))
    return _by_rejection(second, propose, large, rest)
