"""Chooses how a batch is gone through. Every route gives the same losses and derivatives.

An accelerator, or several devices, take the plain formula. One CPU is much faster with a grid, and
where a formula stores many arrays, with slices whose scratch stays in cache.
"""

import math
from collections.abc import Callable
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Shape
from glmheads.losses import grid, tiling
from glmheads.numerics import fusion

Effort = Literal["light", "medium", "heavy"]
"""How long a formula is: a few operations, some dozens, or hundreds."""

_SLICE = 2**18
# XLA shares a grid among threads, which take longer to wake than a smaller batch does to compute.
_GRID_ABOVE = {"light": math.inf, "medium": 2**11, "heavy": 2**7}


def each(losses: grid.Losses, batch: Shape, arrays: list[Array], effort: Effort) -> Array:
    """Every example's loss, or any other single float."""
    if _suits_grid(batch, arrays, effort):
        return grid.evaluate(losses, grid.Grid(batch), False, arrays, 1.0)
    return losses(batch, arrays)


def cellwise(function: Callable[..., Array], effort: Effort, *arrays: Array) -> Array:
    """An elementwise formula over examples by classes, whose short rows would be slow."""
    shape = jnp.broadcast_shapes(*(x.shape for x in arrays))
    return each(lambda _, cells: function(*cells), shape, [*arrays], effort)


def total(
    losses: grid.Losses,
    batch: Shape,
    arrays: list[Array],
    effort: Effort,
    iterates: bool,
    divisor: Array,
) -> Array:
    """The sum of the losses, over a divisor."""
    own = _own_size(batch, arrays)
    # Past these sizes, the arrays that the formula stores no longer fit in cache.
    if iterates or (effort == "heavy" and own > 1):
        most = 4.0 * _SLICE
    else:
        most = 16 * _SLICE if 1 < own <= fusion.NARROW else math.inf
    if batch and math.prod(batch) * own > most and fusion.one_cpu():
        return _sliced(losses, batch, arrays, divisor.dtype) / divisor
    if _suits_grid(batch, arrays, effort):
        return grid.evaluate(losses, grid.Grid(batch), True, arrays, divisor)
    return fusion.total(losses(batch, arrays), effort == "light") / divisor


def _own_size(batch: Shape, arrays: list[Array]) -> int:
    """The most numbers that any array holds for one example."""
    return max(math.prod(x.shape[len(batch) :]) for x in arrays)


def _suits_grid(batch: Shape, arrays: list[Array], effort: Effort) -> bool:
    narrow = _own_size(batch, arrays) <= fusion.NARROW
    return narrow and math.prod(batch) > _GRID_ABOVE[effort] and fusion.one_cpu()


def _sliced(losses: grid.Losses, batch: Shape, arrays: list[Array], dtype: np.dtype) -> Array:
    axis = int(np.argmax(batch))
    most = _SLICE * batch[axis] // (math.prod(batch) * _own_size(batch, arrays))
    cut = tiling.Cut.of(batch[axis], max(most, 1))

    def of_slice(parts: list[Array]) -> Array:
        values = losses((*batch[:axis], cut.stretch, *batch[axis + 1 :]), parts)
        return jnp.moveaxis(values, axis, 0).reshape(cut.stretch, -1)

    axes = tuple((axis if x.ndim and x.shape[axis] > 1 else None, None) for x in arrays)
    slices = tiling.Tiling(of_slice, axes, cut, tiling.Cut.of(1, 1), elementwise=True)
    return tiling.total(slices, arrays, dtype)
