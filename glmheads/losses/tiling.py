"""Evaluates a function over a grid of examples by outputs, one tile at a time.

An axis is cut into one run per device, and a tile takes the same stretch of every run. So a tile of
a sharded array is sharded alike, and nothing is gathered. The last tile steps back to overlap its
neighbour, so nothing is padded or copied either.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from glmheads.numerics.fusion import apart, fence

Axes = tuple[int | None, int | None]
"""Which of an array's axes follow the grid's rows and its columns. None means that it is shared."""


class Cut(NamedTuple):
    """One axis of the grid: `runs` runs of `length`, of which a tile takes `stretch` each."""

    runs: int
    length: int
    stretch: int

    @classmethod
    def of(cls, size: int, most: int) -> "Cut":
        """Cuts an axis into equal tiles of at most about `most`."""
        runs = math.gcd(size, jax.device_count()) if most < size else 1
        length = size // runs
        stretch = math.ceil(length / math.ceil(length / max(most // runs, 1)))
        # On CPU, a length that does not split evenly over the threads is several times slower.
        return cls(runs, length, min(stretch + (-stretch % 16) * (stretch > 256), length))

    @property
    def tiles(self) -> int:
        """The number of tiles."""
        return math.ceil(self.length / self.stretch)

    def start(self, index: Array) -> Array:
        """Where a tile begins in each run."""
        return jnp.minimum(index * self.stretch, self.length - self.stretch)

    def fresh(self, index: Array) -> Array:
        """Marks the part of a tile that the one before did not cover."""
        return jnp.tile(
            self.start(index) + jnp.arange(self.stretch) >= index * self.stretch, self.runs
        )


@dataclasses.dataclass(frozen=True)
class Tiling:
    """A function of a list of arrays, which returns one value per cell of a tile.

    With `elementwise`, it has no matrix product at which XLA would store a tile's gradient.
    """

    function: Callable[[list[Array]], Array]
    axes: tuple[Axes, ...]
    rows: Cut
    columns: Cut
    elementwise: bool = False

    def _places(self, step: Array, axes: Axes) -> list[tuple[int, Cut, Array]]:
        indices = divmod(step, self.columns.tiles)
        places = zip(axes, (self.rows, self.columns), indices, strict=True)
        return [
            (axis, cut, index) for axis, cut, index in places if axis is not None and cut.tiles > 1
        ]

    def _window(self, x: Array, axes: Axes, step: Array) -> tuple[Array, list[Any], list[int]]:
        """`x` with its cut axes split into runs, and the tile's corner and size there."""
        dims: list[list[tuple[int, Any, int]]] = [[(size, 0 * step, size)] for size in x.shape]
        for axis, cut, index in self._places(step, axes):
            runs = [(cut.runs, 0 * step, cut.runs)] * (cut.runs > 1)
            dims[axis] = [*runs, (cut.length, cut.start(index), cut.stretch)]
        shape, corner, size = zip(*(dim for parts in dims for dim in parts), strict=True)
        return x.reshape(shape), list(corner), list(size)

    def take(self, x: Array, axes: Axes, step: Array) -> Array:
        """An array's part of a tile."""
        shape, places = list(x.shape), self._places(step, axes)
        for axis, cut, _ in places:
            shape[axis] = cut.runs * cut.stretch
        return lax.dynamic_slice(*self._window(x, axes, step)).reshape(shape) if places else x

    def add(self, whole: Array, part: Array, axes: Axes, step: Array) -> Array:
        """Adds to an array's part of a tile."""
        if not self._places(step, axes):
            return whole + part
        split, corner, size = self._window(whole, axes, step)
        updated = lax.dynamic_slice(split, corner, size) + part.reshape(size)
        return lax.dynamic_update_slice(split, updated, corner).reshape(whole.shape)

    def tile(self, arrays: list[Array], step: Array) -> tuple[list[Array], Array]:
        """Every array's part of a tile, and which of its cells are new."""
        row, column = divmod(step, self.columns.tiles)
        fresh = self.rows.fresh(row)[:, None] & self.columns.fresh(column)[None]

        def parts() -> list[Array]:
            return [self.take(x, axes, step) for x, axes in zip(arrays, self.axes, strict=True)]

        # A loop that reads short rows at a moving offset loses its vector instructions.
        return apart(parts) if self.elementwise else parts(), fresh

    def fold(self, body: Callable[[Any, Array], Any], start: Any) -> Any:
        """Carries a value through the tiles. Its derivative recomputes each and stores none."""
        steps = jnp.arange(self.rows.tiles * self.columns.tiles)
        return lax.scan(
            jax.checkpoint(lambda carry, step: (body(carry, step), None), prevent_cse=False),
            start,
            steps,
        )[0]

    def tile_total(self, parts: list[Array], fresh: Array) -> Array:
        """The sum over a tile's new cells."""
        values = self.function(parts)
        return fence(jnp.where(fresh, values, 0)).sum()


def each(tiling: Tiling, arrays: list[Array], dtype: Any) -> Array:
    """The function's value in every cell."""

    def body(values: Array, step: Array) -> Array:
        parts, fresh = tiling.tile(arrays, step)
        return tiling.add(values, jnp.where(fresh, tiling.function(parts), 0), (0, 1), step)

    shape = [cut.runs * cut.length for cut in (tiling.rows, tiling.columns)]
    return tiling.fold(body, jnp.zeros(shape, dtype))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 2))
def total(tiling: Tiling, arrays: list[Array], dtype: Any) -> Array:
    """The sum over all cells. Its gradient is formed on the same visit to each tile."""
    return tiling.fold(
        lambda sum, step: sum + tiling.tile_total(*tiling.tile(arrays, step)), jnp.zeros((), dtype)
    )


def _visit(tiling: Tiling, arrays: list[Array], dtype: Any, moving: tuple[int, ...]) -> Any:
    """The sum over all cells, and its gradient in the arrays at the given places."""

    def value_and_slopes(step: Array) -> tuple[Array, dict[int, Array]]:
        parts, fresh = tiling.tile(arrays, step)

        def of_moving(moved: dict[int, Array]) -> Array:
            return tiling.tile_total([moved.get(i, part) for i, part in enumerate(parts)], fresh)

        return jax.value_and_grad(of_moving)({i: parts[i] for i in moving})

    def body(carry: tuple[Array, list[Array]], step: Array) -> tuple[Array, list[Array]]:
        visit = functools.partial(value_and_slopes, step)
        # Arithmetic that is merged into an update of a slice would run on one core.
        value, slopes = apart(visit) if tiling.elementwise else visit()
        sums = [
            tiling.add(whole, slopes[i].astype(dtype), tiling.axes[i], step)
            for i, whole in zip(moving, carry[1], strict=True)
        ]
        return carry[0] + value, sums

    return tiling.fold(
        body, (jnp.zeros((), dtype), [jnp.zeros_like(arrays[i], dtype) for i in moving])
    )


# The rule changes no derivative. It hides the loop from reverse mode, which would lift every
# broadcast out of it and store each at a tile's full size.
_total_and_slopes = jax.custom_jvp(_visit, nondiff_argnums=(0, 2, 3))
_total_and_slopes.defjvp(
    lambda tiling, dtype, moving, primals, tangents: jax.jvp(
        lambda arrays: _visit(tiling, arrays, dtype, moving), primals, tangents
    )
)


def _total_jvp(tiling: Tiling, dtype: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (arrays,), (steps,) = primals, tangents
    moving = tuple(i for i, step in enumerate(steps) if not isinstance(step, SymbolicZero))

    value, slopes = _total_and_slopes(tiling, arrays, dtype, moving)
    changes = (
        (slope * steps[i].astype(dtype)).sum() for i, slope in zip(moving, slopes, strict=True)
    )
    return value, sum(changes, jnp.zeros((), dtype))


total.defjvp(_total_jvp, symbolic_zeros=True)
