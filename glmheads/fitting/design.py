"""The feature matrix of an exact fit, which is only ever read in blocks of rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from glmheads.arrays import Data, as_array, to_host
from glmheads.fitting.errors import FitError

# Rows per matrix product, so that a block and its scaled copy stay in cache.
_BLOCK_ELEMENTS = 2**18


def read_features(X: Data | None, rows: int | None = None) -> tuple[np.ndarray, list[str]]:
    """Converts features to a matrix with column names. An array is not copied."""
    if X is None:
        return np.zeros((1 if rows is None else rows, 0)), []
    if hasattr(X, "columns"):
        names = [str(name) for name in X.columns]
        matrix = np.empty((len(X), len(names)), order="F")
        for j, name in enumerate(X.columns):
            matrix[:, j] = as_array(X[name], f"X[{name!r}]")
    else:
        matrix = to_host(as_array(X, "X"))
        if matrix.ndim != 2:
            fix = " For one feature, use `X[:, None]`." if matrix.ndim == 1 else ""
            raise ValueError(f"`X` needs shape (rows, columns), but has {matrix.shape}.{fix}")
        names = [f"x{j}" for j in range(matrix.shape[1])]
    if rows is not None and len(matrix) != rows:
        raise ValueError(f"`X` has shape {matrix.shape}, but there are {rows} targets.")
    return matrix, names


@dataclasses.dataclass(frozen=True)
class Design:
    """Some rows and columns of a matrix, measured from a centre.

    Attributes:
        matrix: All the features, in any numeric type.
        names: The names of the columns in use.
        rows: The indices of the rows in use, or None for all.
        columns: The indices of the columns in use, or None for all.
        centre: What is subtracted from each column, for conditioning.
    """

    matrix: np.ndarray
    names: list[str]
    rows: np.ndarray | None
    columns: np.ndarray | None
    centre: np.ndarray

    def __len__(self) -> int:
        return len(self.matrix if self.rows is None else self.rows)

    def blocks(self, size: int | None = None) -> Iterator[tuple[Any, np.ndarray]]:
        """Yields an index into the full rows, and those rows in float64, not yet centred."""
        size = size or max(64, _BLOCK_ELEMENTS // max(len(self.names), 16))
        for start in range(0, len(self), size):
            index = (
                slice(start, start + size) if self.rows is None else self.rows[start : start + size]
            )
            block = (
                self.matrix[index] if self.columns is None else self.matrix[index][:, self.columns]
            )
            yield index, block.astype(float, copy=False)

    def thinned(self, count: int) -> "Design":
        """About so many of the rows, drawn at random but the same every time."""
        chosen = np.sort(
            np.random.default_rng(0).choice(len(self), count, replace=False, shuffle=False)
        )
        return dataclasses.replace(self, rows=chosen if self.rows is None else self.rows[chosen])

    def without(self, dropped: list[int]) -> "Design":
        """The design without some columns, when it has all of them now."""
        kept = np.setdiff1d(np.arange(len(self.names)), dropped)
        return dataclasses.replace(
            self, names=[self.names[j] for j in kept], columns=kept, centre=self.centre[kept]
        )

    def extent(self) -> np.ndarray:
        """Each column's largest distance from its centre."""
        return np.max([np.abs(block - self.centre).max(0) for _, block in self.blocks()], 0)

    def dependent_columns(self, tolerance: float) -> dict[int, list[int]]:
        """The columns that earlier ones explain but for a share of their variance, and which."""
        self.require_finite()
        mean = np.sum([block.sum(0) for _, block in self.blocks()], 0) / len(self)
        gram, extent = (
            np.zeros((len(self.names),) * 2),
            dataclasses.replace(self, centre=mean).extent(),
        )
        # A constant column differs from its mean by rounding error alone.
        scale = np.where(extent > 1e-12 * np.abs(mean), extent, np.inf)
        for _, block in self.blocks():
            scaled = (block - mean) / scale
            gram += scaled.T @ scaled
        found: dict[int, list[int]] = {}
        kept, factor = list[int](), np.zeros_like(gram)
        for j in range(len(gram)):
            rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
            if rest[0] > tolerance * gram[j, j]:
                factor[j:, j] = rest / np.sqrt(rest[0])
                kept.append(j)
            else:
                # Only the first is ever reported, so only its partners are worked out.
                weights = (
                    np.zeros(0)
                    if found
                    else np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept, j])
                )
                found[j] = [kept[k] for k in np.flatnonzero(np.abs(weights) > 1e-4)]
        return found

    def require_independent(self) -> None:
        """Raises if a column adds nothing to the others, and names it."""
        for column, partners in self.dependent_columns(1e-13).items():
            others = ", ".join(repr(self.names[j]) for j in partners)
            cause = (
                f"is collinear with {others}"
                if partners
                else "is constant, and the model has an intercept already"
            )
            raise FitError(f"Column {self.names[column]!r} {cause}. Drop it, or set `l2`.")

    def require_finite(self) -> None:
        """Raises if a feature is NaN or infinite, and names its column."""
        for index, block in self.blocks():
            if not np.isfinite(block).all():
                row, column = np.argwhere(~np.isfinite(block))[0]
                raise ValueError(
                    f"Column {self.names[column]!r} is {block[row, column]} in row "
                    f"{np.arange(len(self.matrix))[index][row]}. Fill in missing features, or "
                    "leave their rows out with `where=`."
                )


def read_design(matrix: np.ndarray, names: list[str], weights: np.ndarray, centred: bool) -> Design:
    """Selects the rows with weight, and centres the columns that lie far from 0 if allowed."""
    rows = None if weights.all() else np.flatnonzero(weights)
    design = Design(matrix, names, rows, None, np.zeros(len(names)))
    few = design.thinned(min(len(design), 1000))
    few.require_finite()
    sample = matrix[few.rows].astype(float)
    far = centred & (np.abs(sample.mean(0)) > 3 * sample.std(0))
    return dataclasses.replace(design, centre=far * sample.mean(0))
