"""The continued fraction of the incomplete beta function, in DiDonato and Morris's (1992) form.

Written in the distance from the mean, its terms do not cancel. It is summed backwards from a depth
that is known in advance, which lets XLA run several steps in one pass over memory.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_STEPS_PER_PASS = 4
# Past this depth, quadrature is quicker.
_DEEPEST = 192


class Fraction(NamedTuple):
    """x^a (1 - x)^b / (B(a, b) I_x(a, b)), by four numbers that stay finite as a or b grows."""

    inverse_a: Array
    x: Array
    bx: Array
    distance: Array
    """a - (a + b) x, which is not far below 0."""

    def depth(self) -> Array:
        """Enough terms for full precision. The constants bound a sweep of 60,000 random cases."""
        r, x, bx, distance = self
        digits, b = -math.log(jnp.finfo(x.dtype).eps), jnp.where(x == 0, jnp.inf, bx / x)
        # Terms shrink slowly near the mean when b is small, and when both shapes are large.
        when_small = digits**2 / 11 / jnp.abs(b + distance)
        when_large = 0.9 * jnp.exp(jnp.log(digits**2 * jnp.minimum(1 / r, b)) / 3)
        return digits / 4 + when_small + when_large

    def step(self, m: Array, rest: Array) -> Array:
        """The fraction from term m - 1 on, given that from term m on, each times its scale."""
        r, x, bx, distance = self
        # Term m has the scale (1 + (2m - 1) r) (1 + (2m + 1) r), which clears its denominators.
        k = m - 1
        before, own = jnp.where(k == 0, 1, 1 + (2 * k - 1) * r), 1 + (2 * k + 1) * r
        numerator = (1 + k * r) * (x + r * (bx + k * x)) * m * (bx - m * x)
        base = k * own * (before + r * (bx - k * x))
        base += before * (1 + k * r) * (distance + 1 + k * (2 - x))
        return base + numerator * before * (own + 2 * r) / rest

    def value(self, depth: Array) -> Array:
        """The fraction, with each element cut off at its own depth."""
        passes = jnp.ceil(depth / _STEPS_PER_PASS)

        def several(state: tuple[Array, Array]) -> tuple[Array, Array]:
            left, rest = state
            rest = jnp.where(left >= passes, jnp.inf, rest)
            for i in range(_STEPS_PER_PASS):
                rest = self.step(left * _STEPS_PER_PASS - i, rest)
            return left - 1, rest

        start = passes.max(initial=0), jnp.ones_like(depth)
        return lax.while_loop(lambda state: state[0] > 0, several, start)[1] / (1 + self.inverse_a)


Integral = Callable[..., Array]


def with_shortcut(fraction: Callable[..., Fraction]) -> Callable[[Integral], Integral]:
    """Decorates a slow form of -log(fraction), which then serves only the hard elements.

    Derivatives come from the slow form alone: a fraction that ends early has lost its slopes.
    """

    def decorate(slow: Integral) -> Integral:
        @jax.custom_jvp
        def value(*args: Array) -> Array:
            terms = fraction(*args)
            depth = terms.depth()
            # The scales are polynomials in 1 / a, which must not overflow.
            hard = (depth > _DEEPEST) | (terms.inverse_a > 1e3) | (terms.distance > 1e12)
            quick = -jnp.log(terms.value(jnp.where(hard | jnp.isnan(depth), 0, depth)))

            def mend(state: tuple[Array, Array]) -> tuple[Array, Array]:
                return jnp.zeros_like(state[0]), jnp.where(hard, slow(*args), state[1])

            # Unlike `lax.cond`, a loop that runs at most once is skipped under `vmap` too.
            return lax.while_loop(lambda state: state[0], mend, (hard.any(), quick))[1]

        value.defjvp(lambda primals, tangents: jax.jvp(slow, primals, tangents))
        return value

    return decorate
