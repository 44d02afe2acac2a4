"""What the families that wrap another family share."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads import links
from glmheads.domains import Domain
from glmheads.families import distribution
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.registry import get_family
from glmheads.families.sample import Guess, Sample


class Modifier(Family):
    """A family built on another, whose parameters it keeps and may add to.

    Attributes:
        base: The family that it wraps.
    """

    base: Family
    heavy = True

    def __init__(
        self, base: Family, name: str, parameters: Sequence[Parameter], **attributes: Any
    ) -> None:
        names = [one.name for one in parameters]
        for repeated in {name for name in names if names.count(name) > 1}:
            raise ValueError(
                f"{type(self).__name__} adds a parameter `{repeated}`, but {base.name} has one."
            )
        kept = ("support", "targets", "atom", "takes_trials", "redundant_intercept", "iterates")
        inherited = {key: getattr(base, key) for key in kept}
        self._set(base=base, name=name, parameters=tuple(parameters), **(inherited | attributes))

    @property
    def link(self) -> links.Link:
        """The base's link."""
        return self.base.link

    @property
    def kinked(self) -> bool:
        """Whether the base's density has a corner."""
        return self.base.kinked

    def largest(self, classes: int | None, trials: Array | None) -> Array | float:
        return self.base.largest(classes, trials)

    def start(self, classes: int | None) -> dict[str, np.ndarray]:
        return super().start(classes) | self.base.start(classes)

    def saturated(self, p: Params, y: Array) -> None:
        return None

    def guess(self, sample: Sample) -> Guess:
        return self.base.guess(sample)

    def spread(self, sample: Sample) -> np.ndarray:
        return self.base.spread(sample)

    def mode(self, p: Params) -> Array:
        """Climbs from each of the peaks that the parts would have alone, and takes the highest."""
        if self.atom:
            return self.blank(p) + distribution.number_line(self).low
        support, p = distribution.number_line(self), lax.stop_gradient(p)
        height = jax.vmap(lambda y: distribution.log_prob(self, p, support.nearest(y)))

        def climb(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            x, best, stride = state
            tried = x[None] + jnp.stack([stride, -stride])[:, None]
            tried = distribution.floor_to(support, tried + support.step / 2)
            for candidate, reached in zip(tried, jax.vmap(height)(tried), strict=True):
                x, best = jnp.where(reached > best, candidate, x), jnp.fmax(reached, best)
            return x, best, jnp.maximum(0.75 * stride, support.step)

        x = self.peaks(p)
        steps = 2 * jnp.finfo(x.dtype).bits if len(x) > 1 else 0
        x, best, _ = lax.fori_loop(0, steps, climb, (x, height(x), jnp.ptp(x, axis=0) / 4))
        x = jnp.take_along_axis(x, best.argmax(0)[None], 0)[0]
        return jnp.clip(x, *distribution.bounds(self, p))


def ordered_base(family: str | Family, modifier: str) -> tuple[Family, Domain]:
    """Builds a modifier's base, which must have more than two values, in order."""
    base = get_family(family)
    if not base.ordered:
        raise ValueError(f"{modifier} makes no sense for {base.name}, whose values have no order.")
    support = distribution.number_line(base)
    if support.is_pair:
        raise ValueError(f"{modifier} makes no sense for {base.name}, which has only two outcomes.")
    return base, support
