"""Quantile regression on the same core: quantiles that cannot cross, and their pinball loss."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads.arrays import Data, as_array, check_range, check_shape, float_type
from glmheads.domains import REAL, UNIT
from glmheads.families import Family, Parameter, Prediction, Sample
from glmheads.families.distribution import Params
from glmheads.families.parameter import real
from glmheads.families.sample import Guess
from glmheads.heads.core import Module
from glmheads.losses.regression import pinball_rho
from glmheads.losses.rules import Objective, Rules, score
from glmheads.numerics.derivatives import differentiate_as


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class MeanPinball(Objective):
    """The pinball loss averaged over the levels, which are on the predictions' last axis."""

    levels: tuple[float, ...]

    def __call__(self, quantiles: Data, y: Data, **rules: Unpack[Rules]) -> Array:
        quantiles, y = as_array(quantiles, "quantiles"), as_array(y, "y")
        batch = np.shape(y) or np.shape(quantiles)[:-1]
        if np.shape(quantiles)[-1:] != (len(self.levels),):
            raise ValueError(
                f"`quantiles` has shape {np.shape(quantiles)}, but needs {len(self.levels)} levels "
                "on its last axis."
            )
        check_shape(
            "quantiles", quantiles.shape, (*batch, len(self.levels)), "the targets and levels"
        )
        return score(self, quantiles, y, batch, float_type([quantiles, y]), **rules)

    def values(self, inputs: Any, targets: Any) -> Array:
        levels = jnp.broadcast_to(jnp.array(self.levels, inputs.dtype), inputs.shape)
        return pinball_rho(targets[..., None] - inputs, levels).mean(-1)

    def accepts(self, targets: Any) -> Array:
        return REAL.contains(targets)

    def requirement(self, targets: Any, selected: np.ndarray) -> str:
        return f"The pinball loss takes {REAL}."


class QuantilePair(NamedTuple, Generic[Module]):
    """What `make_quantile_head` returns: a function that builds the layer, and its loss."""

    layer: Callable[..., Module]
    loss: MeanPinball


class Quantiles(Family):
    """Stands in for a family. `loc` is the middle quantile, and `gaps` separate the rest."""

    name = "quantiles"
    support = REAL
    exact_guess = True
    levels: tuple[float, ...]

    def __init__(self, levels: Sequence[float]) -> None:
        values = np.atleast_1d(np.asarray(as_array(levels, "levels"), float))
        check_range("levels", values, UNIT)
        if values.ndim > 1 or not values.size or (np.diff(values) <= 0).any():
            raise ValueError(f"`levels` is a list of increasing numbers, but got {levels}.")
        gaps = [Parameter("gaps", mode="predicted", vector=len(values) - 1)] * (len(values) > 1)
        loc = dataclasses.replace(real("loc"), mode="predicted")
        self._set(levels=tuple(values.tolist()), parameters=(loc, *gaps))

    def quantiles(self, p: Params) -> Array:
        """The quantiles, in order along a last axis."""
        loc, middle = p["loc"].value[..., None], len(self.levels) // 2
        if "gaps" not in p:
            return loc
        gaps = p["gaps"].value
        below = lax.cumsum(gaps[..., :middle], gaps.ndim - 1, reverse=True)
        values = jnp.concatenate([loc - below, loc, loc + gaps[..., middle:].cumsum(-1)], -1)
        # A parallel cumulative sum may round two neighbours out of order.
        return differentiate_as(lax.cummax(lax.stop_gradient(values), values.ndim - 1), values)

    def log_density(self, p: Params, y: Array) -> Array:
        return -MeanPinball(self.levels).values(self.quantiles(p), y)

    def start(self, classes: int | None) -> dict[str, np.ndarray]:
        logits = np.log(np.divide(self.levels, np.subtract(1, self.levels)))
        return {"loc": np.zeros(()), "gaps": np.log(np.diff(logits) / 2)}

    def guess(self, sample: Sample) -> Guess:
        values = np.stack([sample.quantile(level) for level in self.levels], -1)
        # Tied quantiles start a little apart, where their gap still has a gradient.
        least = 0.1 * self.spread(sample)[:, None] * np.diff(self.levels)
        gaps = np.where(np.diff(values) > 0, np.diff(values), least)
        return {"loc": values[:, len(self.levels) // 2], "gaps": gaps}

    def __repr__(self) -> str:
        return f"quantiles{self.levels}"


def quantiles_of(pred: Prediction) -> Array:
    """The quantiles that a prediction of the stand-in family describes."""
    return pred.apply(Quantiles.quantiles)
