"""Modifiers that give zero a probability of its own."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from glmheads import links
from glmheads.domains import COUNTS
from glmheads.families import distribution
from glmheads.families.base import Family
from glmheads.families.censored import Censored
from glmheads.families.distribution import Params
from glmheads.families.modifier import Modifier, ordered_base
from glmheads.families.parameter import probability
from glmheads.families.sample import Guess, Sample
from glmheads.families.truncated import NonZero
from glmheads.numerics import sampling
from glmheads.numerics.derivatives import gate
from glmheads.numerics.elementary import log_add, log_subtract
from glmheads.numerics.probability import Tails, smaller_first
from glmheads.numerics.roots import reaches


class ZeroInflated(Modifier):
    """With probability `zero` the target is 0; otherwise it comes from the family, zeros included.

    Args:
        family: A family of non-negative targets, or its name.
        zero: `"predicted"`, `"learned"` or a fixed probability.
        link: The link of `zero`.
    """

    prefix = "zero_inflated"
    rest: Family

    def __init__(
        self, family: str | Family, zero: Any = "predicted", link: str | links.Link = "logit"
    ) -> None:
        base, support = ordered_base(family, type(self).__name__)
        if support.low < 0:
            raise ValueError(
                f"{type(self).__name__} makes no sense for {base.name}, which has negative values. "
                "It adds zeros below counts or positive amounts."
            )
        name, rest = f"{self.prefix}_{base.name}", self._rest(base)
        # Where the family has zeros of its own, the added ones could vanish with their gradient.
        limits = (1e-3, 1 - 1e-3) if _has_zeros(rest) else None
        added = probability("zero", limits=limits).with_setting(zero).with_link(link, name)
        support = dataclasses.replace(support, low=0, brackets="[" + support.brackets[1])
        targets = rest.targets if _has_zeros(rest) else None
        super().__init__(
            base,
            name,
            (*base.parameters, added),
            rest=rest,
            support=support,
            targets=targets,
            atom=not support.step,
        )

    def _rest(self, base: Family) -> Family:
        """The family of the targets that are not added zeros."""
        return base

    def accepts(self, y: Any, vectors: bool, classes: int | None, trials: Array | None) -> Array:
        zero = (y.lower <= 0) & (y.upper >= 0) if isinstance(y, Censored) else y == 0
        if trials is not None:
            zero &= COUNTS.contains(trials)
        return zero | self.rest.accepts(y, vectors, classes, trials)

    def _with_zero(self, p: Params, included: Array, log_rest: Array) -> Array:
        zero = p["zero"].probability
        return log_add(jnp.where(included, zero.log_p, -jnp.inf), zero.log_q + log_rest)

    def log_density(self, p: Params, y: Array) -> Array:
        if _has_zeros(self.rest):
            return self._with_zero(p, y == 0, self.rest.log_density(p, y))
        zero = p["zero"].probability
        return jnp.where(
            y == 0, zero.log_p, zero.log_q + self.rest.log_density(gate(y != 0, p), gate(y != 0, y))
        )

    def log_tails(self, p: Params, y: Array) -> Tails:
        lower, upper = distribution.log_tails(self.rest, p, y)
        return smaller_first(
            (self._with_zero(p, y >= 0, lower), p["zero"].probability.log_q + upper)
        )

    def log_between(self, p: Params, lower: Array, upper: Array) -> Array:
        return self._with_zero(
            p, (lower <= 0) & (upper >= 0), self.rest.log_between(p, lower, upper)
        )

    def quantile(self, p: Params, level: Tails) -> Array:
        zero = p["zero"].probability
        beyond = ~reaches(zero.tails, level)
        own = log_subtract(level[0], zero.log_p) - zero.log_q, level[1] - zero.log_q
        own = smaller_first((jnp.where(beyond, own[0], -jnp.inf), jnp.where(beyond, own[1], 0)))
        return jnp.where(beyond, distribution.quantile(self.rest, p, own), 0)

    def mean(self, p: Params) -> Array:
        return p["zero"].probability.q * self.rest.mean(p)

    def variance(self, p: Params) -> Array:
        zero = p["zero"].probability
        return zero.q * (self.rest.variance(p) + zero.p * self.rest.mean(p) ** 2)

    def sample(self, p: Params, key: Array) -> Array:
        first, second = jax.random.split(key)
        added = sampling.uniform_tails(first, self.blank(p))[0] < p["zero"].probability.log_p
        return jnp.where(
            added, 0, distribution.number_line(self.rest).nearest(self.rest.sample(p, second))
        )

    def peaks(self, p: Params) -> Array:
        return jnp.concatenate([self.blank(p)[None], self.rest.peaks(p)])

    def knots(self, p: Params) -> Array:
        lowest = self.blank(p)[None] + distribution.number_line(self.rest).low
        return jnp.concatenate([0 * lowest, lowest, self.rest.knots(p)])

    def guess(self, sample: Sample) -> Guess:
        added = (sample.y == 0) * (0.5 if _has_zeros(self.rest) else 1.0)
        return self.base.guess(sample.reweighted(1 - added)) | {
            "zero": sample.proportion(sample.mean(added))
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base}, {self.parameters[-1].describe(links.Logit())})"


class Hurdle(ZeroInflated):
    """With probability `zero` the target is 0; otherwise it is a positive draw from the family.

    The arguments are those of `ZeroInflated`, which is the same thing for a family with no zeros.
    """

    prefix = "hurdle"

    def _rest(self, base: Family) -> Family:
        return NonZero(base) if _has_zeros(base) else base


def _has_zeros(family: Family) -> bool:
    support = distribution.number_line(family)
    return support.low == 0 and (support.step > 0 or family.atom)
