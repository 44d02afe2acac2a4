"""Evaluates a batch on one CPU, with each example's loss and slopes formed in a single loop.

Left to itself, XLA runs one loop for the loss and one for each gradient, and stores or repeats what
they share. It can also drop vector instructions from a loop that its threads cannot share equally.
So the examples are laid out in short rows, of which any thread takes a whole number.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from glmheads.arrays import Shape
from glmheads.numerics.derivatives import align
from glmheads.numerics.fusion import apart, fence, together

Losses = Callable[[Shape, list[Array]], Array]
"""Each example's loss, from the shape of a batch and its arrays."""


@dataclasses.dataclass(frozen=True)
class Grid:
    """A batch laid out in rows, of which the last may step back to overlap its neighbour.

    An array of the batch is a scalar, or has the batch's rank and then any axes of its own.
    """

    batch: Shape

    @property
    def size(self) -> int:
        """The number of examples."""
        return math.prod(self.batch)

    @property
    def width(self) -> int:
        """The length of a row. It divides the batch if it can, and leaves rows for many cores."""
        if 64 <= self.batch[-1] <= self.size // 64:
            return self.batch[-1]
        widest = min(max(self.size // 512 // 16 * 16, 128), 1024)
        return next((width for width in range(widest, 63, -16) if not self.size % width), widest)

    @property
    def shape(self) -> Shape:
        """The numbers of rows and columns."""
        return math.ceil(self.size / self.width), self.width

    @property
    def overlap(self) -> int:
        """How many cells at the start of the last row repeat an example."""
        return -self.size % self.width

    def shares(self, x: Array) -> bool:
        """Whether an array is the same for all examples."""
        return math.prod(x.shape[: len(self.batch)]) == 1

    def lay_out(self, x: Array) -> Array:
        """An array of the batch as one of the grid."""
        own = x.shape[len(self.batch) :]
        if self.shares(x):
            return jnp.broadcast_to(x.reshape(own), self.shape + own)
        x = jnp.broadcast_to(x, self.batch + own).reshape(self.size, *own)
        if not self.overlap:
            return x.reshape(self.shape + own)

        def windows() -> Array:
            row = functools.partial(lax.dynamic_slice_in_dim, x, slice_size=self.width)
            return jax.vmap(row)(jnp.arange(self.shape[0], dtype=jnp.uint32) * self.width)

        # Windows are read in place, unless a class axis would cost the loop its vectors.
        return apart(windows) if own else windows()

    def restore(self, x: Array) -> Array:
        """The inverse of `lay_out`."""
        flat = x.reshape(-1, *x.shape[2:])[: self.size]
        if self.overlap:
            new = x[-1, self.overlap :]
            flat = lax.dynamic_update_slice_in_dim(flat, new, self.size - len(new), 0)
        return flat.reshape(self.batch + x.shape[2:])

    def once(self, x: Array) -> Array:
        """An array of the grid with zeros in the cells that repeat an example."""
        # The mask is read even if nothing repeats: LLVM widens the vectors of a loop over bytes.
        new = lax.optimization_barrier(np.arange(-1, self.width) >= self.overlap)[1:]
        earlier = jnp.arange(len(x)) < len(x) - 1
        return fence(jnp.where(align(new[None] | earlier[:, None], x), x, 0))

    def finish(self, arrays: list[Array], summed: list[bool]) -> list[Array]:
        """Computes arrays of the grid together, and sums or restores each."""
        pairs = enumerate(zip(arrays, summed, strict=True))
        ready = [self.once(x) if add or i == 0 else x for i, (x, add) in pairs]
        return [
            x.reshape(-1, *x.shape[2:]).sum(0) if add else self.restore(x)
            for x, add in zip(together(ready), summed, strict=True)
        ]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def evaluate(
    losses: Losses, grid: Grid, summed: bool, arrays: list[Array], divisor: Array
) -> Array:
    """The examples' losses, or their sum, over a divisor."""

    def values() -> Array:
        return losses(grid.shape, [grid.lay_out(x) for x in arrays])

    # Restoring a lone result would draw its formula back into a loop of the batch's odd length.
    lone = apart(values) if grid.overlap and not summed else values()
    return grid.finish([lone], [summed])[0] / divisor


def _evaluate_jvp(
    losses: Losses, grid: Grid, summed: bool, primals: Any, tangents: Any
) -> tuple[Array, Array]:
    (arrays, divisor), (steps, divisor_step) = primals, tangents
    cells = [grid.lay_out(x) for x in arrays]
    moving = {i: x for i, x in enumerate(cells) if not isinstance(steps[i], SymbolicZero)}

    def of_moving(moved: dict[int, Array]) -> Array:
        return losses(grid.shape, [moved.get(i, x) for i, x in enumerate(cells)])

    values, pull_back = jax.vjp(of_moving, moving)
    # With the divisor applied here, the gradient of a mean needs no further loop.
    (slopes,) = pull_back(jnp.full_like(values, 1 / divisor))
    value, *finished = grid.finish(
        [values, *slopes.values()], [summed, *(summed and grid.shares(arrays[i]) for i in slopes)]
    )
    value /= divisor
    terms = [
        jnp.multiply(*jnp.broadcast_arrays(slope, steps[i]))
        for i, slope in zip(slopes, finished, strict=True)
    ]
    if not isinstance(divisor_step, SymbolicZero):
        terms.append(-value / divisor * divisor_step)
    return value, sum((x.sum(range(value.ndim, x.ndim)) for x in terms), jnp.zeros_like(value))


evaluate.defjvp(_evaluate_jvp, symbolic_zeros=True)
