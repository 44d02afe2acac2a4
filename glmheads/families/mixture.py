"""Mixtures of several members of one family."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads import links
from glmheads.domains import UNIT
from glmheads.families import distribution
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.modifier import Modifier
from glmheads.families.parameter import Parameter
from glmheads.families.registry import get_family
from glmheads.families.sample import Guess, Sample
from glmheads.losses.catalogue import as_probabilities
from glmheads.numerics.derivatives import align, gate
from glmheads.numerics.elementary import times
from glmheads.numerics.probability import Tails, smaller_first
from glmheads.numerics.softmax import log_sum


class Mixture(Modifier):
    """A weighted mixture. Each of the family's predictors gains a last axis for the components.

    Args:
        family: The components' family, or its name.
        components: How many there are.
        mixing: `"predicted"`, `"learned"`, a sequence of fixed weights, or `"equal"` for equal
            weights and no `mixing` parameter, as an ensemble has.
    """

    components: int
    equal: bool

    def __init__(self, family: str | Family, components: int, mixing: Any = "predicted") -> None:
        base, count = get_family(family), operator.index(components)
        equal = isinstance(mixing, str) and mixing == "equal"
        if count < 2 - equal:
            raise ValueError(f"A mixture needs at least 2 components, but got {count}.")
        parameters = [
            dataclasses.replace(one, components=(*one.components, count)) for one in base.parameters
        ]
        if not equal:
            parameters.append(
                Parameter("mixing", UNIT, links.Softmax(), vector=count).with_setting(mixing)
            )
        super().__init__(base, f"mixture_{base.name}", parameters, components=count, equal=equal)

    def _split(self, p: Params) -> Params:
        """The base's parameters, with the components on the first axis."""
        own = {name: p[name] for name in self.base.parameter_names}
        own = jax.tree.map(lambda eta: jnp.moveaxis(eta, -1, 0), own)
        shared = {name: p[name] for name in ("trials", "rounding") if name in p}
        return own | jax.tree.map(lambda x: jnp.stack([x] * self.components), shared)

    def _each(self, formula: Callable[..., Any], p: Params, *args: Any) -> Any:
        """A formula of the base, for each component along a new first axis."""
        return jax.vmap(lambda own: formula(own, *args))(self._split(p))

    def _log_weights(self, p: Params) -> Array:
        if self.equal:
            return jnp.stack([self.blank(p) - math.log(self.components)] * self.components)
        return jnp.moveaxis(p["mixing"].log, -1, 0)

    def _log_average(self, formula: Callable[..., Array], p: Params, *args: Any) -> Array:
        """The logarithm of the weighted average of exp(formula)."""

        def terms(own: Params) -> Array:
            values = jax.vmap(lambda own: formula(own, *args))(own)
            return values + align(self._log_weights(p), values)

        # A component that has collapsed onto one value has infinite slopes everywhere else.
        own = self._split(p)
        seen = lax.stop_gradient(terms(lax.stop_gradient(own)))
        counts = jnp.exp(seen - seen.max(0, keepdims=True)) != 0
        counts = counts.any(tuple(range(1 + self.blank(p).ndim, counts.ndim)))
        return log_sum(terms(gate(counts, own)), 0)

    def accepts(self, y: Any, vectors: bool, classes: int | None, trials: Array | None) -> Array:
        return self.base.accepts(y, vectors, classes, trials)

    def log_classes(self, p: Params) -> Array | None:
        if jax.eval_shape(lambda p: self._each(self.base.log_classes, p), p) is None:
            return None
        return self._log_average(self.base.log_classes, p)  # type: ignore[arg-type]

    def log_density(self, p: Params, y: Array) -> Array:
        # A soft label scores the mixed probabilities, not each component's.
        if (log_classes := self.log_classes(p)) is not None:
            if not self.has_classes:
                share = distribution.share_of_second(self, y)
                y = jnp.stack([1 - share, share], -1)
            y = as_probabilities(y, log_classes)
            return times(y, log_classes).sum(-1)
        return self._log_average(self.base.log_density, p, y)

    def log_tails(self, p: Params, y: Array) -> Tails:
        lower, upper = self._each(functools.partial(distribution.log_tails, self.base), p, y)
        return smaller_first(
            (log_sum(lower + self._log_weights(p), 0), log_sum(upper + self._log_weights(p), 0))
        )

    def log_between(self, p: Params, lower: Array, upper: Array) -> Array:
        return self._log_average(self.base.log_between, p, lower, upper)

    def rough_quantile(self, p: Params, level: Tails) -> Array:
        return self._average(p, self._each(self.base.rough_quantile, p, level))

    def _average(self, p: Params, values: Array) -> Array:
        return times(
            jnp.broadcast_to(align(jnp.exp(self._log_weights(p)), values), values.shape), values
        ).sum(0)

    def mean(self, p: Params) -> Array:
        return self._average(p, self._each(self.base.mean, p))

    def variance(self, p: Params) -> Array:
        within = self._average(p, self._each(self.base.variance, p))
        between = self._average(p, (self._each(self.base.mean, p) - self.mean(p)[None]) ** 2)
        return jnp.where(jnp.isinf(within), within, within + between)

    def mode(self, p: Params) -> Array:
        if self.ordered:
            return super().mode(p)
        if (log_classes := self.log_classes(p)) is None:
            raise TypeError(f"A mixture of {self.base.name} vectors has no mode in closed form.")
        return log_classes.argmax(-1)

    def sample(self, p: Params, key: Array) -> Array:
        first, second = jax.random.split(key)
        chosen = jax.random.categorical(first, self._log_weights(p), axis=0)[None]
        own = jax.tree.map(lambda x: jnp.take_along_axis(x, align(chosen, x), 0)[0], self._split(p))
        return self.base.sample(own, second)

    def peaks(self, p: Params) -> Array:
        return jnp.concatenate(self._each(self.base.peaks, p))

    def knots(self, p: Params) -> Array:
        return jnp.sort(jnp.concatenate(self._each(self.base.knots, p)), axis=0)

    def start(self, classes: int | None) -> dict[str, np.ndarray]:
        own = {
            name: np.stack([eta] * self.components, -1)
            for name, eta in self.base.start(classes).items()
        }
        # Equal components would stay equal. A link with a restricted domain is spread inside it.
        first = self.parameters[0].name
        size = own[first]
        apart = np.linspace(-1, 1, self.components) * np.where(size == 0, 1.5, np.abs(size) / 2)
        if self.parameters[0].vector is not None:
            apart = (apart.T * np.cos(np.arange(len(size)))).T
        return Family.start(self, classes) | own | {first: size + apart}

    def guess(self, sample: Sample) -> Guess:
        order = (sample.y if sample.y.ndim == 2 else sample.y[..., 0]).argsort(0)
        weights = np.take_along_axis(sample.weights, order, 0)
        level = np.take_along_axis(
            (weights.cumsum(0) - weights / 2) / weights.sum(0), order.argsort(0), 0
        )
        # Each component takes a slice of the sorted targets. A different trace of all the others
        # keeps it from starting as a spike, or as its neighbour's twin, on a repeated value.
        fixed = None if self.equal else self.parameters[-1].fixed
        ends = np.cumsum(fixed or [1 / self.components] * self.components)
        place = np.searchsorted(ends[:-1], level)
        guesses = [
            self.base.guess(sample.reweighted((place == k) + 0.02 * (k + 1) / self.components**2))
            for k in range(self.components)
        ]
        return {name: np.stack([guess[name] for guess in guesses], -1) for name in guesses[0]}

    def __repr__(self) -> str:
        mixing = "mixing=equal" if self.equal else self.parameters[-1].describe(links.Softmax())
        return f"Mixture({self.base}, {self.components}, {mixing})"
