"""The incomplete gamma and beta functions, as log tails that are differentiable in every argument.

In log(x), or logit(x), both densities are log-concave. The tail that points away from the mode is
the density at x times the integral of exp(-fall(s)) over s > 0, with `fall` convex. One Gauss rule
computes that integral at the same cost for shapes of 0.01 and of a billion, and gives all its
derivatives. At ordinary shapes, a continued fraction gives the value several times sooner.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads.numerics.derivatives import branch, pointwise
from glmheads.numerics.elementary import exp_excess, expm1, half_deviance
from glmheads.numerics.fraction import Fraction, with_shortcut
from glmheads.numerics.probability import Tails, swap, tails_from
from glmheads.numerics.saddlepoint import Split, gamma_log_kernel


def _turning_point(shape: Array) -> Array:
    """A gamma's x at which the integrated tail changes sides: the mode, unless the shape is small.

    A small shape has nearly all its mass left of the mode, and a long flat stretch to its right.
    """
    return jnp.maximum(shape, jnp.clip(4 * shape, 0.05, 0.4))


def _log_integral(fall: Callable[[Array], Array], slope: Array, curvature: Array) -> Array:
    """log of the integral of exp(-fall), given the slope and curvature of `fall` at 0."""
    info = jnp.finfo(slope.dtype)
    depth = 3 - np.log(float(info.eps))
    unit = lax.stop_gradient(2 / (jnp.abs(slope) + jnp.sqrt(curvature) + 0.5))

    def narrow(i: Array, end: Array) -> Array:
        closer = end - 12 * 0.5 ** i.astype(end.dtype)
        return jnp.where(fall(unit * jnp.expm1(closer)) > depth, closer, end)

    # Nodes are spaced in log(1 + s / unit), up to where the integrand no longer counts.
    end = lax.stop_gradient(lax.fori_loop(0, 8, narrow, jnp.full_like(unit, 24)))
    rule = np.polynomial.legendre.leggauss(24 if info.bits == 32 else 64)
    nodes, weights = (jnp.asarray(x / 2, slope.dtype) for x in (rule[0] + 1, rule[1]))

    def add(i: Array, total: Array) -> Array:
        stretch = expm1(end * nodes[i])
        return total + weights[i] * (1 + stretch) * jnp.exp(-fall(unit * stretch))

    return jnp.log(lax.fori_loop(0, len(nodes), add, jnp.zeros_like(unit)) * end * unit)


def _tails(upper: Array, log_density: Array, integral: Callable[..., Array], *args: Array) -> Tails:
    """Both tails, from the integral towards the side that `upper` names."""
    side = jnp.where(upper, 1, -1).astype(log_density.dtype)
    outer = branch(
        jnp.isneginf(log_density),
        lambda log_density, *_: log_density,
        lambda log_density, *args: jnp.minimum(log_density + integral(*args), 0),
        *jnp.broadcast_arrays(log_density, side, *args),
    )
    return tails_from(upper, outer)


def _gamma_fraction(side: Array, a: Array, x: Array, gap: Array) -> Fraction:
    # The beta's fraction, in the limit where one of its shapes is infinite.
    upper = side > 0
    return Fraction(jnp.where(upper, 0, 1 / a), upper * side, jnp.where(upper, a, x), side * gap)


@with_shortcut(_gamma_fraction)
@pointwise
def _gamma_integral(side: Array, a: Array, x: Array, gap: Array) -> Array:
    def fall(s: Array) -> Array:
        t = side * s
        return jnp.where(s < 1, gap * t + x * exp_excess(t), x * expm1(t) - a * t)

    return _log_integral(fall, gap, x)


def gamma_tails(a: Array, log_a: Array, x: Array, gap: Array, log_ratio: Array) -> Tails:
    """log P(a, x) and log Q(a, x), given also gap = x - a and log_ratio = log(x / a)."""
    log_density = gamma_log_kernel(a, log_a, gap, log_ratio)
    return _tails((gap > 0) & (x >= _turning_point(a)), log_density, _gamma_integral, a, x, gap)


def _beta_fraction(side: Array, a: Array, b: Array, p: Array, _: Array, gap: Array) -> Fraction:
    (near, far), share = swap(side > 0, a, b), jnp.where(side > 0, 1 - p, p)
    return Fraction(1 / near, share, far * share, side * gap)


@with_shortcut(_beta_fraction)
@pointwise
def _beta_integral(side: Array, a: Array, b: Array, p: Array, log_p: Array, gap: Array) -> Array:
    """The integral for p <= 1/2, the half in which these forms are free of cancellation."""
    n = a + b

    def fall(s: Array) -> Array:
        t = side * s
        moved = p * expm1(t)
        # Once past the even odds, count from the other end, where b sets the slope.
        past = t + log_p > 0
        log_growth = jnp.log1p(jnp.where(past, (1 - p) * jnp.exp(-t - log_p), moved))
        far = n * log_growth + jnp.where(past, b * t + n * log_p, -a * t)
        bend = p * exp_excess(t) - half_deviance(jnp.ones_like(p), moved, log_growth)
        return jnp.where(s < 1, gap * t + n * bend, far)

    return _log_integral(fall, gap, n * p * (1 - p))


def beta_tails(counts: Split) -> Tails:
    """log I_p(a, b) and its complement."""
    share = counts.share
    mirror = share.p > 0.5
    a, b = swap(mirror, counts.a, counts.b)
    (p, q), log_p = swap(mirror, share.p, share.q), jnp.where(mirror, share.log_q, share.log_p)
    gap = jnp.where(mirror, -counts.gap, counts.gap)
    upper = p * _turning_point(b) > q * _turning_point(a)
    return swap(mirror, *_tails(upper, counts.log_kernel(), _beta_integral, a, b, p, log_p, gap))
