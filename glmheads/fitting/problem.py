"""A model joined to data: its penalised loss, gradient and Hessian, by passes over the rows.

JAX differentiates each row's likelihood in blocks of a fixed size, so neither a new row count nor a
new column count compiles anything. The products with the features run in float64 on the host.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from glmheads import links
from glmheads.fitting.data import Rows
from glmheads.fitting.design import Design
from glmheads.fitting.model import Model, derivatives, slopes


class Point(NamedTuple):
    """Coefficients, with what one pass learned about them."""

    theta: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray | None
    totals: np.ndarray
    """The unpenalised loss, the deviance and Pearson's statistic."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """A loss to minimise over `theta`, the free entries of a coefficient table.

    The table has a row per coordinate of the model: its intercept at the design's centre, then its
    slopes.

    Attributes:
        model: The likelihood.
        design: The features.
        rows: The targets and their companions, for all of the design's matrix.
        free: Which entries of the table are solved for. The others are 0.
        units: A natural step in each coordinate.
        ridge: Each entry's penalty is ridge / 2 * (entry - anchor)^2.
        anchor: See `ridge`.
        rounding: The width over which a kink in the likelihood is rounded off.
        scoring: Whether a classical model uses its expected information.
    """

    model: Model
    design: Design
    rows: Rows
    free: np.ndarray
    units: np.ndarray
    ridge: np.ndarray
    anchor: np.ndarray
    rounding: float | None = None
    scoring: bool = True

    @classmethod
    def of(
        cls, model: Model, design: Design, rows: Rows, units: np.ndarray, l2: float, intercept: bool
    ) -> "Problem":
        """The usual problem. `intercept` says whether the first parameter has one."""
        if not 0 <= l2 < np.inf:
            raise ValueError(f"`l2` is finite and not negative, but got {l2}.")
        free = np.ones((model.width, 1 + len(design.names)), bool)
        free[model.sloped_width :, 1:] = False
        if not intercept:
            free[model.spans[model.family.parameters[0]], 0] = False
        for one in model.sloped:
            if isinstance(one.link, links.Ordered) and model.family.parameters[0] in model.sloped:
                # The first cutpoint's slopes would only mirror those of the location.
                free[model.spans[one].start :][: math.prod(one.components), 1:] = False
        ridge = np.where(np.arange(free.shape[1]) > 0, l2, 0.0) * free
        return cls(model, design, rows, free, units, ridge, np.zeros(free.shape))

    @property
    def weight(self) -> float:
        """The total weight of the rows in use."""
        used = slice(None) if self.design.rows is None else self.design.rows
        return float(self.rows.weights[used].sum())

    def restraint(self, reach: float) -> np.ndarray:
        """A ridge that expects each column to move a predictor by about `reach` units at most."""
        slopes = np.outer(1 / (reach * self.units), self.design.extent()) ** 2
        return np.c_[0 * self.units, slopes] * self.free * self.weight / len(self.design)

    def table(self, theta: np.ndarray) -> np.ndarray:
        """Spreads free coefficients over the table."""
        table = np.zeros(self.free.shape)
        table[self.free] = theta
        return table

    def _coordinates(self, table: np.ndarray, block: np.ndarray) -> np.ndarray:
        sloped = self.model.sloped_width
        values = np.tile(table[:, 0] - table[:, 1:] @ self.design.centre, (len(block), 1))
        values[:, :sloped] += block @ table[:sloped, 1:].T
        return values

    def largest_moves(self, step: np.ndarray) -> np.ndarray:
        """The most that a step changes each coordinate on any row, in natural units."""
        table = self.table(step)
        moves = [
            np.abs(self._coordinates(table, block)).max(0) for _, block in self.design.blocks()
        ]
        return np.max(moves, 0) / self.units

    def _visit(
        self, table: np.ndarray, function: Callable[..., Any], *args: Any
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Yields each block of features with a jitted function's result on its rows.

        Rows are padded to one of a few lengths. JAX works one block ahead of the caller.
        """
        width, count = self.model.width, len(self.design)
        most = max(2**22 // (width * max(width, table.shape[1])), 1)
        size = min(1024 if count <= 3072 else 8192, 2 ** most.bit_length() // 2)

        def padded(x: np.ndarray) -> np.ndarray:
            return (
                x
                if len(x) == size
                else np.concatenate([x, np.zeros((size - len(x), *x.shape[1:]))])
            )

        waiting: list[tuple[np.ndarray, Any]] = []
        for index, block in self.design.blocks(size):
            arrays = jax.tree.map(padded, (self._coordinates(table, block), self.rows.take(index)))
            started = block, function(self.model, *arrays, *args)
            yield from waiting
            waiting = [started]
        yield from waiting

    def _pulled_back(self, block: np.ndarray, per_row: Any) -> np.ndarray:
        """The gradient in the table, from each row's gradient in its coordinates."""
        per_row, sloped = np.asarray(per_row)[: len(block)], self.model.sloped_width
        gradient = np.zeros(self.free.shape)
        gradient[:, 0] = np.ones(len(block)) @ per_row
        gradient[:sloped, 1:] = per_row[:, :sloped].T @ block - np.outer(
            gradient[:sloped, 0], self.design.centre
        )
        return gradient

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        """Makes one cheap pass over the rows."""
        table = self.table(theta)
        total = self.ridge * (table - self.anchor)
        for block, per_row in self._visit(table, slopes):
            total += self._pulled_back(block, per_row)
        return total[self.free]

    def evaluate(self, theta: np.ndarray, with_hessian: bool = True) -> Point:
        """Makes one pass over the rows. The value is infinite outside a link's domain."""
        table, totals = self.table(theta), np.zeros(3)
        gradient = self.ridge * (table - self.anchor)
        penalty = (gradient * (table - self.anchor)).sum() / 2
        hessian = _Hessian(self.model.width, self.model.sloped_width, self.design.centre)
        for block, found in self._visit(table, derivatives, self.rounding, self.scoring):
            totals += np.asarray(found.totals)
            if not np.isfinite(totals[0]):
                return Point(theta, np.inf, 0 * theta, None, totals)
            gradient += self._pulled_back(block, found.slopes)
            if with_hessian:
                hessian.add(block, np.asarray(found.curvatures)[:, : len(block)])
        matrix = hessian.matrix(self.free) + np.diag(self.ridge[self.free])
        sound = np.isfinite(gradient).all() and np.isfinite(matrix).all()
        value = totals[0] + penalty if sound else np.inf
        return Point(theta, value, gradient[self.free], matrix if with_hessian else None, totals)


class _Hessian:
    """Sums x x^T times each row's curvature, for x = (1, features - centre)."""

    def __init__(self, width: int, sloped: int, centre: np.ndarray) -> None:
        self.sloped, self.centre = sloped, centre
        self.corner = np.zeros((width, width))
        self.edge = np.zeros((sloped, len(centre), width))
        self.body = np.zeros((sloped, len(centre), sloped, len(centre)))

    def add(self, block: np.ndarray, curvatures: np.ndarray) -> None:
        self.corner += curvatures.sum(1)
        if not self.sloped:
            return
        x = block - self.centre if self.centre.any() else block
        for i in range(self.sloped):
            self.edge[i] += x.T @ curvatures[i]
            own = curvatures[i, :, i : self.sloped]
            if self.sloped == 1 and own.min() >= 0:
                scaled = x * np.sqrt(own)
                self.body[0, :, 0] += scaled.T @ scaled  # NumPy sees the symmetry: half the work.
            else:
                scaled = (own[:, :, None] * x[:, None]).reshape(len(x), -1)
                self.body[i, :, i:] += (x.T @ scaled).reshape(self.body[i, :, i:].shape)

    def matrix(self, free: np.ndarray) -> np.ndarray:
        for i in range(self.sloped):
            self.body[i, :, :i] = self.body[:i, :, i].transpose(2, 0, 1)
        width, count = len(self.corner), self.sloped * len(self.centre)
        edge = self.edge.reshape(count, width)
        whole = np.block([[self.corner, edge.T], [edge, self.body.reshape(count, count)]])
        # From intercepts-then-slopes to the table's order.
        place = np.c_[np.arange(width), width + np.arange(free[:, 1:].size).reshape(width, -1)][
            free
        ]
        return whole[np.ix_(place, place)]
