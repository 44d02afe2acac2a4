"""Modifiers that keep only a part of a family's support."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.domains import Domain
from glmheads.families import distribution, integrals
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.modifier import Modifier, ordered_base
from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import log1mexp, log_add
from glmheads.numerics.intervals import log_difference
from glmheads.numerics.probability import Tails, smaller_first


class Truncated(Modifier):
    """A family conditioned on lower <= Y <= upper: values outside could never have been recorded.

    Args:
        family: A family of ordered targets, or its name.
        lower: The smallest value kept, if there is one.
        upper: The largest value kept, if there is one.
    """

    support: Domain

    def __init__(
        self, family: str | Family, lower: float | None = None, upper: float | None = None
    ) -> None:
        base, support = ordered_base(family, "Truncated")
        if lower is None and upper is None:
            raise ValueError("Truncated needs a `lower` bound, an `upper` bound or both.")
        low, high = (
            -math.inf if lower is None else float(lower),
            math.inf if upper is None else float(upper),
        )
        if support.step:
            low, high = float(np.ceil(low)), float(np.floor(high))
        if not max(low, support.low) < min(high, support.high):
            raise ValueError(
                f"Truncating to [{lower}, {upper}] leaves at most one value of {base.name}, "
                f"which takes {support}. The bounds need lower < upper."
            )
        left = "[" if low > support.low else support.brackets[0]
        right = "]" if high < support.high else support.brackets[1]
        kept = Domain(max(low, support.low), min(high, support.high), left + right, support.step)
        super().__init__(
            base,
            f"truncated_{base.name}",
            base.parameters,
            support=kept,
            iterates=True,
            targets=base.targets and dataclasses.replace(kept, step=0),
            atom=base.atom and kept.low == support.low,
        )

    @property
    def _drops_only_zero(self) -> bool:
        """Whether closed forms apply, as they do for the common zero-truncated counts."""
        whole = distribution.number_line(self.base)
        return (whole.low, whole.high, whole.step, self.support.low) == (0, self.support.high, 1, 1)

    def largest(self, classes: int | None, trials: Array | None) -> Array | float:
        return jnp.minimum(self.base.largest(classes, trials), self.support.high)

    def _log_kept(self, p: Params) -> Array:
        if self._drops_only_zero:
            return _zero_tails(self.base, p)[1]
        return self._log_within(p, self.blank(p) - jnp.inf, self.blank(p) + jnp.inf)

    def _log_within(self, p: Params, lower: Array, upper: Array) -> Array:
        low, high = self.support.low, self.support.high
        return self.base.log_between(
            p, jnp.where(lower < low, low, lower), jnp.where(upper > high, high, upper)
        )

    def log_density(self, p: Params, y: Array) -> Array:
        return self.base.log_density(p, y) - self._log_kept(p)

    def log_between(self, p: Params, lower: Array, upper: Array) -> Array:
        return self._log_within(p, lower, upper) - self._log_kept(p)

    def log_tails(self, p: Params, y: Array) -> Tails:
        # Just above a point mass at 0, no bound can exclude it but the smallest float.
        after = jnp.where((y == 0) & self.atom, jnp.finfo(y.dtype).tiny, y + self.support.step)
        ends = (
            jnp.stack([jnp.full_like(y, -jnp.inf), after]),
            jnp.stack([y, jnp.full_like(y, jnp.inf)]),
        )
        lower, upper = jax.vmap(functools.partial(self._log_within, p))(*ends)
        total = log_add(lower, upper)
        return smaller_first((lower - total, upper - total))

    def rough_quantile(self, p: Params, level: Tails) -> Array:
        low, high = distribution.bounds(self, p)
        before, through = distribution.tails_at_ends(self.base, p, low, high)
        kept = log_difference(before, through)
        within = log_add(before[0], level[0] + kept), log_add(through[1], level[1] + kept)
        guess = self.base.rough_quantile(p, within)
        inner = jnp.where(
            jnp.isinf(high),
            low + 1e-3 * jnp.abs(low),
            jnp.where(jnp.isinf(low), high - 1e-3 * jnp.abs(high), (low + high) / 2),
        )
        return jnp.where((guess > low) & (guess < high), guess, inner)

    def _moments(self, p: Params) -> tuple[Array, Array]:
        if self._drops_only_zero:
            return NonZero(self.base).mean(p), NonZero(self.base).variance(p)
        mean, variance = integrals.moments(self, p)
        above, below = math.isinf(self.support.high), math.isinf(self.support.low)
        if not (above or below):
            return mean, variance
        # A tail that is kept whole keeps the moments that it makes infinite.
        endless = math.nan if above and below else math.inf if above else -math.inf
        return (
            jnp.where(jnp.isfinite(self.base.mean(p)), mean, endless),
            jnp.where(jnp.isfinite(self.base.variance(p)), variance, jnp.inf),
        )

    def mean(self, p: Params) -> Array:
        return self._moments(p)[0]

    def variance(self, p: Params) -> Array:
        return self._moments(p)[1]

    def peaks(self, p: Params) -> Array:
        return self._clipped(p, self.base.peaks(p))

    def knots(self, p: Params) -> Array:
        own = integrals.quantile_knots(self, p)
        # The base's knots mark any separate modes, which our own quantiles could step over.
        if not isinstance(self.base, Modifier):
            return own
        return jnp.sort(jnp.concatenate([own, self._clipped(p, self.base.knots(p))]), axis=0)

    def _clipped(self, p: Params, points: Array) -> Array:
        low, high = distribution.bounds(self, p)
        return jnp.clip(points, low[None], high[None])

    def __repr__(self) -> str:
        return f"Truncated({self.base}, lower={self.support.low:g}, upper={self.support.high:g})"


def _zero_tails(family: Family, p: Params) -> Tails:
    """log P(Y = 0) and log P(Y > 0), from the density alone."""
    blank = family.blank(p)
    log_zero = family.log_density(p, blank)
    if not distribution.number_line(family).step:
        return log_zero, log1mexp(log_zero)
    # When even 1 - P(0) is about to underflow, all of it lies on a count of 1.
    faint = log_zero > -(jnp.finfo(blank.dtype).eps ** 2)
    return log_zero, branch(
        faint, lambda p, _: family.log_density(p, blank + 1), lambda _, x: log1mexp(x), p, log_zero
    )


class NonZero(Modifier):
    """A family with a mass at 0, conditioned on Y > 0: the positive part of a hurdle."""

    support: Domain

    def __init__(self, base: Family) -> None:
        whole = distribution.number_line(base)
        kept = Domain(whole.step, whole.high, "(["[whole.step] + whole.brackets[1], whole.step)
        super().__init__(
            base, f"non_zero_{base.name}", base.parameters, support=kept, targets=None, atom=False
        )

    def log_density(self, p: Params, y: Array) -> Array:
        return self.base.log_density(p, y) - _zero_tails(self.base, p)[1]

    def log_tails(self, p: Params, y: Array) -> Tails:
        zero, tails = _zero_tails(self.base, p), self.base.log_tails(p, y)
        return smaller_first(
            (log_difference(zero, tails) - zero[1], jnp.minimum(tails[1] - zero[1], 0))
        )

    def quantile(self, p: Params, level: Tails) -> Array:
        log_zero, log_rest = _zero_tails(self.base, p)
        within = smaller_first((log_add(log_zero, level[0] + log_rest), level[1] + log_rest))
        return self.support.nearest(distribution.quantile(self.base, p, within))

    def mean(self, p: Params) -> Array:
        mean = self.base.mean(p) * jnp.exp(-_zero_tails(self.base, p)[1])
        return jnp.where(self.base.mean(p) == 0, self.support.low, mean)

    def variance(self, p: Params) -> Array:
        log_zero, log_rest = _zero_tails(self.base, p)
        variance = (
            self.base.variance(p) * jnp.exp(-log_rest) - jnp.exp(log_zero) * self.mean(p) ** 2
        )
        return jnp.where(self.base.mean(p) == 0, 0, jnp.maximum(variance, 0))

    def peaks(self, p: Params) -> Array:
        return jnp.maximum(self.base.peaks(p), self.support.low)

    def __repr__(self) -> str:
        return f"NonZero({self.base})"
