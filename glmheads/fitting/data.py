"""Targets with everything that goes with them, checked and laid out as rows for fitting."""

import dataclasses
import math
from typing import Any, NamedTuple, TypedDict

import jax
import numpy as np

from glmheads.arrays import Data, Shape, is_traced, to_host
from glmheads.domains import REAL
from glmheads.families import Censored, Family
from glmheads.families.assembly import read_offsets, read_trials
from glmheads.families.censored import as_targets
from glmheads.families.likelihood import check_targets
from glmheads.losses.rules import selection

_NOTHING = "No target is selected, so there is nothing to fit."


@dataclasses.dataclass(frozen=True, eq=False)
class Targets:
    """Targets for `init_from`, with the offset, trials, weights and mask that training will use."""

    y: Data
    _: dataclasses.KW_ONLY
    offset: Any = None
    trials: Data | None = None
    weights: Data | None = None
    where: Data | None = None


class Companions(TypedDict, total=False):
    """The keywords of `Targets`."""

    offset: Any
    trials: Data | None
    weights: Data | None
    where: Data | None


class Rows(NamedTuple):
    """NumPy arrays in float64, all broadcast to one batch. Left-out targets have weight 0."""

    y: Any
    offsets: dict[str, np.ndarray]
    trials: np.ndarray | None
    weights: np.ndarray

    def take(self, index: Any) -> "Rows":
        """Indexes the batch."""
        return jax.tree.map(lambda x: x[index], self)

    def reshape(self, *batch: int) -> "Rows":
        """Changes the batch's shape, keeping any class axes."""
        rank = self.weights.ndim
        return jax.tree.map(lambda x: x.reshape(batch + x.shape[rank:]), self)


def read_rows(family: Family, data: Targets, classes: int | None) -> Rows:
    """Checks concrete targets and their companions."""
    y = as_targets(data.y)
    if is_traced(y, data.offset, data.trials, data.weights, data.where):
        raise TypeError("These targets must be concrete data. Close over them; do not trace them.")
    batch, _ = check_targets(family, y, data.trials, data.weights, data.where, classes)

    def full(x: Any, own: Shape = ()) -> np.ndarray:
        return np.broadcast_to(to_host(x, float), batch + own)

    weights, where = selection(data.weights, data.where, batch, np.dtype(float))
    weights = full(1.0 if weights is None else weights)
    weights = weights if where is None else np.where(full(where), weights, 0)
    if not math.prod(batch) or not weights.any():
        raise ValueError(_NOTHING)

    shapes = {one.name: one.vector_shape(classes) for one in family.parameters}
    offsets = read_offsets(family, data.offset, batch, classes)
    offsets = {name: full(offset, shapes[name]) for name, offset in offsets.items()}
    for offset in offsets.values():
        # -inf is the log of no exposure, which is sound beside a count of 0.
        if not (REAL.contains(offset) | np.isneginf(offset))[weights > 0].all():
            raise ValueError("`offset` holds NaN or +inf. Mask those examples with `where=`.")
    trials = read_trials(family, data.trials, batch)
    y = jax.tree.map(lambda x: to_host(x, float), y)
    return Rows(y, offsets, None if trials is None else full(trials), weights)


def selected_values(data: Targets) -> np.ndarray:
    """The selected rows' targets before any family is known, with both bounds of censored ones."""
    y = as_targets(data.y)
    rows = (y.shape if isinstance(y, Censored) else np.shape(y))[:1]
    keep = np.ones(rows, bool)
    for mask in selection(data.weights, data.where, rows, np.dtype(float)):
        keep &= True if mask is None else to_host(mask) != 0
    if not keep.any():
        raise ValueError(_NOTHING)
    return np.concatenate([to_host(x, float)[keep] for x in jax.tree.leaves(y)])
