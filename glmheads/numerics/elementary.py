"""Combinations of exp and log that keep their relative accuracy over the whole float range."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.numerics._tables import LOG1P_EXCESS, LOG1P_RATIO
from glmheads.numerics.derivatives import Sloped, branch, with_slopes
from glmheads.numerics.fusion import fence, one_cpu
from glmheads.numerics.polynomials import chebyshev, taylor

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)


def times(x: Array, y: Array) -> Array:
    """x * y, where 0 * inf is 0 in value and derivative."""
    return branch((x == 0) & jnp.isinf(y), lambda x, _: jnp.zeros_like(x), jnp.multiply, x, y)


@with_slopes
def divide(x: Array | float, y: Array) -> Sloped:
    """x / y. JAX's own derivative squares y, which overflows at half the float range."""
    return fence(x / y), lambda: (1 / y, -divide(x, y) / y)


@with_slopes
def exp(x: Array) -> Sloped:
    """exp(x), with a slope that stays finite, so that an unused overflow adds no NaN."""
    return fence(jnp.exp(x)), lambda: (_finite(exp(x)),)


def _finite(x: Array) -> Array:
    return jnp.where(jnp.isposinf(x), jnp.finfo(x.dtype).max, x)


def cap_exponent(x: Array, share: float) -> Array:
    """Caps a logarithm at a share of the largest float's, for a limit long since reached."""
    limit = share * math.log(jnp.finfo(x.dtype).max)
    return jnp.where(x > limit, limit, x)


def bounded_exp(x: Array) -> Array:
    """exp(x), held just short of 0 and inf, so that a precision times an exact fit is still 0."""
    limit = 0.95 * math.log(jnp.finfo(x.dtype).max)
    end = jnp.where(x > 0, limit, -limit).astype(x.dtype)
    return fence(jnp.exp(jnp.where(jnp.abs(x) > limit, end, x)))


def _log(x: Array) -> Array:
    """log(x). In a long loop on CPU, recent XLA may call its own on one element at a time."""
    if x.dtype != jnp.float32 or x.size <= 2**12 or not one_cpu():
        return jnp.log(x)
    # x = 2^power (1 + rest), with 1 + rest between 2/3 and 4/3.
    bits = x.view(jnp.int32)
    power = (bits - np.float32(2 / 3).view(np.int32)) >> 23
    rest = (bits - (power << 23)).view(x.dtype) - 1
    excess = rest * rest * chebyshev(LOG1P_EXCESS, 1.5 * rest + 0.5)
    value = power.astype(x.dtype) * LOG_2 + (rest + excess)
    edge = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return jnp.where((x > 0) & (x < jnp.inf), value, edge)


@with_slopes
def log(x: Array) -> Sloped:
    """log(x), with slope 0 at 0, so that an unused -inf adds no NaN."""
    return _log(x), lambda: (1 / jnp.where(x == 0, jnp.inf, x),)


def log_count(x: Array) -> Array:
    """log(x), but 0 at 0: for a logarithm whose every use is multiplied by x."""
    return log(jnp.where(x == 0, 1, x))


@with_slopes
def magnitude(x: Array) -> Sloped:
    """abs(x), with slope 0 at 0, where `jnp.abs` has slope 1."""
    return jnp.abs(x), lambda: (jnp.sign(x),)


@with_slopes
def log1p(x: Array) -> Sloped:
    """log(1 + x), as one logarithm plus the rounding error of its argument: half `jnp.log1p`."""
    # The fence keeps XLA from cancelling the ones, and the bound from rounding the sum in two ways.
    grown = fence(1 + jnp.where(x < -2, -2, x))
    return _log(grown) + jnp.where(x < 1, x - (grown - 1), 0), lambda: (1 / (1 + x),)


def _atanh_excess(v: Array, radius: float) -> Array:
    """atanh(v) - v."""
    square = v * v
    return v * square * taylor(lambda k: 1 / (2 * k + 3), square, radius**2)


@with_slopes
def log1p_small(x: Array) -> Sloped:
    """log(1 + x) for x in [-1/2, 1], cheaper than `jnp.log1p`."""
    twice_v = x / (1 + x / 2)
    return twice_v + 2 * _atanh_excess(twice_v / 2, 1 / 3), lambda: (1 / (1 + x),)


def _log1p_polynomial(x: Array) -> Array:
    return x * chebyshev(LOG1P_RATIO, x)


@with_slopes
def log1p_unit(x: Array) -> Sloped:
    """log(1 + x) for x in [0, 1]. The polynomial is faster, and XLA stores no quotient for it."""
    # XLA would split the polynomial's many operations over threads even for a small array.
    value = log1p(x) if x.size < 2**15 else _log1p_polynomial(x)
    return value, lambda: (1 / (1 + x),)


def log_add(a: Array, b: Array) -> Array:
    """log(exp(a) + exp(b)), where a term of -inf drops out of the derivatives."""
    high, low = jnp.where(a >= b, a, b), jnp.where(a >= b, b, a)
    return high + log1p_unit(exp(jnp.where(jnp.isneginf(low), -jnp.inf, low - high)))


@with_slopes
def log1mexp(x: Array) -> Sloped:
    """log(1 - exp(x)) for x <= 0."""
    rest = -expm1(x)
    value = jnp.where(x > -LOG_2, log(rest), log1p_small(-jnp.exp(x)))
    return value, lambda: (divide(-jnp.exp(x), jnp.where(rest == 0, jnp.inf, rest)),)


def log_subtract(a: Array, b: Array) -> Array:
    """log(exp(a) - exp(b)), or -inf if b >= a. A b of -inf drops out of the derivatives."""
    return a + log1mexp(jnp.where(jnp.isneginf(b), -jnp.inf, jnp.minimum(b - a, 0)))


def exp_remainder(x: Array) -> Array:
    """(exp(x) - 1 - x) / x^2 for abs(x) <= 1."""
    return taylor(lambda k: 1 / math.factorial(k + 2), x, 1.0)


@with_slopes
def exp_excess(x: Array) -> Sloped:
    """exp(x) - 1 - x."""
    far = jnp.where(jnp.isposinf(x), x, exp(x) - 1 - x)
    return jnp.where(jnp.abs(x) < 1, x * x * exp_remainder(x), far), lambda: (expm1(x),)


@with_slopes
def expm1(x: Array) -> Sloped:
    """exp(x) - 1, sharing its arithmetic with `exp_excess`."""
    return jnp.where(jnp.abs(x) < 1, x + x * x * exp_remainder(x), exp(x) - 1), lambda: (
        _finite(exp(x)),
    )


def half_deviance(x: Array, gap: Array, log_ratio: Array) -> Array:
    """m - x - x log(m / x), from gap = m - x and log_ratio = log(m / x).

    This is the term from which Loader (2000) builds the Poisson and binomial densities. Within a
    factor of 3 it uses the gap alone, so the logarithms may carry their ordinary rounding error.
    """

    def near(x: Array, gap: Array, _: Array) -> Array:
        v = divide(gap, 2 * x + gap)
        return gap * v - 2 * x * _atanh_excess(v, 1 / 2)

    def far(x: Array, gap: Array, log_ratio: Array) -> Array:
        return jnp.where(jnp.isposinf(gap), gap, gap - times(x, log_ratio))

    return branch((gap < 2 * x) & (gap > -2 / 3 * x), near, far, x, gap, log_ratio)


def log_quotient(x: Array, gap: Array, log_ratio: Array) -> Array:
    """log(m / x) to full relative accuracy, from the arguments of `half_deviance`."""
    return branch(
        (gap < x) & (gap > -x / 2),
        lambda x, gap, _: log1p_small(divide(gap, x)),
        lambda x, gap, log_ratio: log_ratio,
        *(x, gap, log_ratio),
    )


@with_slopes
def over_1p_square(x: Array) -> Sloped:
    """x / (1 + x^2), also where x^2 overflows."""
    share = divide(1, 1 + x * x)
    return fence(1 / (x + 1 / x)), lambda: (share * (2 * share - 1),)


@with_slopes
def log1p_square(x: Array) -> Sloped:
    """log(1 + x^2), also where x^2 overflows."""
    size = jnp.abs(x)
    huge = size > jnp.finfo(x.dtype).eps ** -1.25
    value = log1p(jnp.where(huge, size, x * x))
    return jnp.where(huge, 2 * value, value), lambda: (2 * over_1p_square(x),)


def log1p_lag(share: Array, log1p_x: Array) -> Array:
    """log(1 + x) - share, for x >= 0 and share = x / (1 + x).

    Times h, it is the slope of h log(1 + s / h) in log(h), at x = s / h.
    """
    near = jnp.minimum(log1p_x, 1)
    return jnp.where(log1p_x < 1, near * near * exp_remainder(-near), log1p_x - share)


@with_slopes
def log_cosh(x: Array) -> Sloped:
    """log(cosh(x))."""
    size, square = jnp.abs(x), x * x
    cosh_excess = square * taylor(lambda k: 1 / math.factorial(2 * k + 2), square, 1.0)
    near = size < 1
    rest = _log1p_polynomial(jnp.where(near, cosh_excess, jnp.exp(-2 * size)))
    return jnp.where(near, rest, size - LOG_2 + rest), lambda: (tanh(x),)


@with_slopes
def tanh(x: Array) -> Sloped:
    """tanh(x), with a slope that stays accurate in both tails."""
    small = jnp.exp(-2 * jnp.abs(x))
    return jnp.tanh(x), lambda: (4 * small / (1 + small) ** 2,)


@with_slopes
def asinh(x: Array) -> Sloped:
    """asinh(x), with a slope that survives where x^2 overflows."""
    return jnp.arcsinh(x), lambda: (jnp.exp(-log1p_square(x) / 2),)
