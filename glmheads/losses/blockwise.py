"""A linear layer and its loss together, without ever holding the examples-by-outputs array."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Shape
from glmheads.losses import rules, tiling
from glmheads.numerics.derivatives import align
from glmheads.numerics.sharding import auto_sharded

# A narrower layer's outputs take no more memory than typical features do.
NARROWEST = 256


class Batch(NamedTuple):
    """What a layer's loss sees of some examples. Data is scalar or has the batch's rank."""

    features: Any
    data: Any
    weights: Any
    where: Any


Loss = Callable[[Any, Batch, Shape, rules.Reduction], Array]
"""`loss(layer, batch, shape, reduction)`, hashable. The layer's arrays have the outputs last."""


def _tile_shape(rows: int, outputs: int, width: int, depth: int) -> tuple[int, int]:
    """The most rows and outputs in a tile, for `width` predictors per output."""
    # On CPU a tile should stay in cache. An accelerator needs a large one to be kept busy.
    scale = 1 if jax.default_backend() == "cpu" else 16
    if outputs > 1:
        most = min(rows, 256 * scale)
        return most, max(scale * 2**19 // (most * width), 1)
    # Each tile adds to the whole kernel's gradient, which only enough rows can pay for.
    return max(scale * 2**23 // width, min(max(depth // 2, 128), 512)), 1


@functools.partial(jax.jit, static_argnums=(0, 3, 4, 5, 6, 7))
def linear_loss(
    loss: Loss,
    layer: Any,
    batch: Batch,
    shape: Shape,
    width: int,
    independent: bool,
    dtype: np.dtype,
    reduction: rules.Reduction,
) -> Array:
    """Evaluates a loss in tiles if the layer is wide, and ignores the features of unselected rows.

    Args:
        loss: The loss of any part of the batch.
        layer: The layer's arrays.
        batch: The examples, already checked.
        shape: The batch's shape.
        width: How many predictors one row of features gives.
        independent: Whether the batch's last axis is of independent outputs, which tiles may split.
        dtype: The type of the result.
        reduction: As for any loss.
    """
    function = functools.partial(_linear_loss, loss, shape, width, independent, dtype, reduction)
    return auto_sharded(function, (layer, batch), batch.data, len(shape) * (reduction == "none"))


def _linear_loss(
    loss: Loss,
    shape: Shape,
    width: int,
    independent: bool,
    dtype: np.dtype,
    reduction: rules.Reduction,
    layer: Any,
    batch: Batch,
) -> Array:
    leading, outputs = (shape[:-1], shape[-1]) if independent else (shape, 1)
    rows, depth = math.prod(leading), batch.features.shape[-1]
    most_rows, most_outputs = _tile_shape(max(rows, 1), outputs, width // outputs, depth)
    if width < NARROWEST or rows * outputs <= 2 * most_rows * most_outputs:
        return loss(layer, _without_unselected(batch, shape), shape, reduction)

    def flat(x: Array, own: int) -> tuple[Array, tiling.Axes]:
        """An array of the batch with its leading axes as one, and which axes a tile cuts."""
        if not x.ndim:
            return x, (None, None)
        rest = x.shape[len(leading) :] if x.ndim > own else x.shape
        shared = math.prod(x.shape[: x.ndim - len(rest)]) == 1
        x = (
            x.reshape(1, *rest)
            if shared
            else jnp.broadcast_to(x, leading + rest).reshape(rows, *rest)
        )
        return x, (None if shared else 0, 1 if independent and not own and rest[0] > 1 else None)

    def by_output(x: Array) -> tuple[Array, tiling.Axes]:
        """An array of the layer, where each output's predictors get an axis if it has several."""
        if not independent:
            return x, (None, None)
        return x if x.shape[-1] == outputs else x.reshape(*x.shape[:-1], outputs, -1), (
            None,
            x.ndim - 1,
        )

    pairs = [by_output(x) for x in jax.tree.leaves(layer)]
    pairs += [flat(batch.features, 1), *(flat(x, 0) for x in jax.tree.leaves(batch[1:]))]
    arrays, axes = [array for array, _ in pairs], tuple(axes for _, axes in pairs)
    cuts = tiling.Cut.of(rows, most_rows), tiling.Cut.of(outputs, most_outputs)
    tile = tuple(cut.runs * cut.stretch for cut in cuts)
    function = _TileLoss(
        loss,
        jax.tree.structure((layer, batch)),
        tuple(x.ndim for x in jax.tree.leaves(layer)),
        tile,
        independent,
    )
    grid = tiling.Tiling(function, axes, *cuts)
    if reduction == "none":
        return tiling.each(grid, arrays, dtype).reshape(shape)
    total = tiling.total(grid, arrays, dtype)
    if reduction == "sum":
        return total
    return rules.average(total, rules.total_weight(batch.weights, batch.where, shape, dtype))


@dataclasses.dataclass(frozen=True)
class _TileLoss:
    loss: Loss
    structure: Any
    layer_ranks: Shape
    tile: Shape
    independent: bool

    def __call__(self, parts: list[Array]) -> Array:
        ranked = zip(parts, self.layer_ranks, strict=False)
        own = [x.reshape(*x.shape[: rank - 1], -1) if rank else x for x, rank in ranked]
        layer, batch = jax.tree.unflatten(self.structure, own + parts[len(own) :])
        shape = self.tile if self.independent else self.tile[:1]
        return self.loss(layer, _without_unselected(batch, shape), shape, "none").reshape(self.tile)


def _without_unselected(batch: Batch, shape: Shape) -> Batch:
    """Zeroes the features of rows with nothing selected, whose NaNs would reach the kernel."""
    if batch.weights is None and batch.where is None:
        return batch
    rows = batch.features.shape[:-1]
    shared = [axis for axis in range(len(shape)) if axis >= len(rows) or rows[axis] == 1]
    selected = rules.selected_by(batch.weights, batch.where, shape).any(shared).reshape(rows)
    return batch._replace(features=jnp.where(align(selected, batch.features), batch.features, 0))
