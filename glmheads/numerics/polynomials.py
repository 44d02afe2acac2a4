"""Series evaluated to the precision of their argument, with no more terms than that takes."""

import functools
import itertools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array


def horner(coefficients: Sequence[float], x: Array) -> Array:
    """Evaluates a polynomial whose constant term comes first."""
    if len(coefficients) > 8:
        # Two short chains run side by side. XLA also simplifies a long one only a link per pass.
        square = x * x
        return horner(coefficients[::2], square) + x * horner(coefficients[1::2], square)
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def taylor(term: Callable[[int], float], x: Array, radius: float) -> Array:
    """Sums `term(k) * x**k` from k = 0, to full precision for `abs(x) <= radius`."""
    floor = float(jnp.finfo(x.dtype).eps) * abs(term(0)) / 2
    needed = itertools.takewhile(lambda k: abs(term(k)) * radius**k > floor, itertools.count())
    return horner([term(k) for k in needed], x)


def chebyshev(table: tuple[float, ...], x: Array, derivative: int = 0) -> Array:
    """Evaluates a Chebyshev series on [0, 1], or one of its derivatives."""
    return horner(_monomials(table, derivative, float(jnp.finfo(x.dtype).eps)), 2 * x - 1)


@functools.cache
def _monomials(table: tuple[float, ...], derivative: int, eps: float) -> list[float]:
    series = np.polynomial.chebyshev
    terms = series.chebder(table, derivative, scl=2)
    return list(series.cheb2poly(series.chebtrim(terms, eps * abs(table[0]) / 4)).tolist())
