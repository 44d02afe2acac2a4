"""A model joined to data: its penalised loss, gradient and Hessian, by passes over the rows.

JAX differentiates each row's likelihood in blocks of a fixed size, so neither a new row count nor a
new column count compiles anything. The products with the features run in float64 on the host.
"""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from glmheads.fitting.data import Rows
from glmheads.fitting.design import Design
from glmheads.fitting.model import Model, derivatives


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
    """

    model: Model
    design: Design
    rows: Rows
    free: np.ndarray
    units: np.ndarray
    ridge: np.ndarray
    anchor: np.ndarray
    rounding: float | None = None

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
        ridge = np.where(np.arange(free.shape[1]) > 0, l2, 0.0) * free
        return cls(model, design, rows, free, units, ridge, np.zeros(free.shape))

    @property
    def weight(self) -> float:
        """The total weight of the rows in use."""
        used = slice(None) if self.design.rows is None else self.design.rows
        return float(self.rows.weights[used].sum())

    def table(self, theta: np.ndarray) -> np.ndarray:
        """Spreads free coefficients over the table."""
        table = np.zeros(self.free.shape)
        table[self.free] = theta
        return table

    def _coordinates(self, table: np.ndarray, block: np.ndarray) -> np.ndarray:
        sloped, slopes = self.model.sloped_width, table[: self.model.sloped_width, 1:]
        values = np.tile(table[:, 0] - table[:, 1:] @ self.design.centre, (len(block), 1))
        values[:, :sloped] += block @ slopes.T
        return values

    def largest_moves(self, step: np.ndarray) -> np.ndarray:
        """The most that a step changes each coordinate on any row, in natural units."""
        table = self.table(step)
        moves = [
            np.abs(self._coordinates(table, block)).max(0) for _, block in self.design.blocks()
        ]
        return np.max(moves, 0) / self.units

    def evaluate(self, theta: np.ndarray, with_hessian: bool) -> Point:
        """Makes one pass over the rows."""
        table, width, sloped = self.table(theta), self.model.width, self.model.sloped_width
        totals, gradient = np.zeros(3), np.zeros(table.shape)
        hessian = _Hessian(width, sloped, self.design.centre) if with_hessian else None
        most = 2**22 // (width * max(width, table.shape[1]))
        size = min(1024 if len(self.design) <= 3072 else 8192, 2 ** max(most, 1).bit_length() // 2)
        for index, block in self.design.blocks(size):
            count = len(block)
            arrays = self._coordinates(table, block), self.rows.take(index)
            if count < size:
                arrays = jax.tree.map(
                    lambda x: np.concatenate([x, np.zeros((size - len(x), *x.shape[1:]))]), arrays
                )
            sums, slopes, curvatures = map(
                np.asarray, derivatives(self.model, *arrays, self.rounding)
            )
            totals += sums
            if not np.isfinite(totals[0]):
                return Point(theta, np.inf, 0 * theta, None, totals)
            gradient[:, 0] += slopes.sum(0)
            gradient[:sloped, 1:] += slopes[:count, :sloped].T @ block
            if hessian:
                hessian.add(block, curvatures[:, :count])
        gradient[:, 1:] -= np.outer(gradient[:, 0], self.design.centre)
        pull = self.ridge * (table - self.anchor)
        value = totals[0] + (pull * (table - self.anchor)).sum() / 2
        matrix = hessian.matrix(self.free) + np.diag(self.ridge[self.free]) if hessian else None
        sound = np.isfinite(gradient).all() and (matrix is None or np.isfinite(matrix).all())
        return Point(
            theta, value if sound else np.inf, (gradient + pull)[self.free], matrix, totals
        )


class _Hessian:
    """Sums x x^T times each row's curvature, for x = (1, features - centre)."""

    def __init__(self, width: int, sloped: int, centre: np.ndarray) -> None:
        self.sloped, self.centre = sloped, centre
        self.corner = np.zeros((width, width))
        self.edge = np.zeros((sloped, len(centre), width))
        self.body = np.zeros((sloped, len(centre), sloped, len(centre)))

    def add(self, block: np.ndarray, curvatures: np.ndarray) -> None:
        self.corner += curvatures.sum(1)
        x = block - self.centre if self.sloped else block
        for i in range(self.sloped):
            self.edge[i] += x.T @ curvatures[i]
            own = curvatures[i, :, i : self.sloped]
            if self.sloped == 1 and own.min() >= 0:
                x *= np.sqrt(own)
                self.body[0, :, 0] += x.T @ x  # NumPy sees the symmetry, and does half the work.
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
