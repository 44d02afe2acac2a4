"""Exact solutions for a trained head's own weights, as new arrays. The shells write them back."""

import dataclasses
import math
import warnings
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from glmheads.arrays import Data, as_array, to_host
from glmheads.fitting import newton
from glmheads.fitting.data import Rows, Targets, read_rows
from glmheads.fitting.design import read_design, read_features
from glmheads.fitting.errors import BoundaryWarning, SeparationError
from glmheads.fitting.fit import starting_point
from glmheads.fitting.model import Model
from glmheads.fitting.precision import eager_float64
from glmheads.fitting.problem import Problem
from glmheads.heads import core, quantiles

# A feature is redundant if the others leave less than this share of its variance. A finer
# difference would take weights too large for float32.
_REDUNDANT = 1e-8
# A feature that separates a few rows may move their predictor by about this many units.
_REACH = 3.0


def in_float64(arrays: core.Arrays) -> core.Arrays:
    return jax.tree.map(lambda x: to_host(x).astype(float), arrays)


def is_stacked(arrays: core.Arrays) -> bool:
    return any(kernel.ndim > 2 for kernel in arrays.kernel.values())


def each_output(
    layout: core.Layout, arrays: core.Arrays, features: Data, data: Targets
) -> Iterator[tuple[int, tuple[np.ndarray, list[str]], Rows]]:
    """Yields each output's problem, with the head's present predictors as its offsets."""
    if isinstance(layout.family, quantiles.Quantiles):
        raise TypeError("A quantile head has no likelihood to solve.")
    layout, features = (
        dataclasses.replace(layout, dtype=None),
        to_host(as_array(features, "features")),
    )
    rows, outputs = read_rows(layout.family, data, layout.classes), math.prod(layout.outputs)
    pred = core.predict(layout, arrays, features, data.offset, data.trials)
    if pred.shape != rows.weights.shape:
        raise ValueError(
            f"The features give predictions of shape {pred.shape}, but the targets have shape "
            f"{rows.weights.shape}."
        )
    rows = rows._replace(offsets=jax.tree.map(np.asarray, pred.stored)).reshape(-1, outputs)
    matrix = read_features(features.reshape(len(rows.weights), -1))
    for output in np.flatnonzero(rows.weights.any(0)).tolist():
        yield output, matrix, rows.take(np.s_[:, output])


def solve(problem: Problem, spread: float) -> tuple[np.ndarray, newton.Solution]:
    """The change in each coordinate's intercept and slopes."""
    solution = newton.solve(problem, np.zeros(problem.free.sum()), spread)
    table = problem.table(solution.point.theta)
    table[:, 0] -= table[:, 1:] @ problem.design.centre
    return table, solution


def refit(
    layout: core.Layout, arrays: core.Arrays, features: Data, data: Targets, l2: float
) -> core.Arrays:
    """Solves the first parameter's kernel and bias, with everything else held."""
    if is_stacked(arrays):
        raise ValueError("This head holds an ensemble's stacked arrays. Refit each member in turn.")
    first, arrays = layout.family.parameters[0], in_float64(arrays)
    model, kernel = Model(layout.family, layout.classes, (first,), ()), arrays.kernel[first.name]
    newton.check_size(model.width * (1 + len(kernel)))
    basis = model.basis(first)
    with eager_float64():
        for output, matrix, rows in each_output(layout, arrays, features, data):
            own = slice(output * len(basis), (output + 1) * len(basis))
            unit = arrays.unit[first.name][own]
            design = read_design(*matrix, rows.weights, centred=layout.use_bias)
            # Dead and duplicate features keep their weights, and the others make up for them.
            design = design.without([] if l2 else list(design.dependent_columns(_REDUNDANT)))
            _, units, spread = starting_point(model, design, rows._replace(offsets={}))
            problem = Problem.of(model, design, rows, units, l2, layout.use_bias)
            problem.anchor[:, 1:] = -((unit * kernel[design.columns, own]) @ basis).T
            try:
                table, _ = solve(problem, spread)
            except SeparationError as error:
                table = _solve_restrained(problem, spread, error)
            change = table.T @ basis.T / unit
            kernel[design.columns, own] += change[1:]
            if layout.use_bias:
                arrays.bias[first.name][own] += change[0]
    return arrays


def _solve_restrained(problem: Problem, spread: float, error: SeparationError) -> np.ndarray:
    """Copes with a unit that fires on a few rows of one outcome, as ReLU networks often have."""
    if error.complete:
        raise error
    ridge = problem.restraint(_REACH)
    table, _ = solve(dataclasses.replace(problem, ridge=ridge, anchor=0 * ridge), spread)
    message = (
        "A feature separates a few targets, so `refit` held the weights near their old values. "
        "Set `l2` to choose the penalty."
    )
    warnings.warn(message, BoundaryWarning, stacklevel=4)
    return table


def like(old: jax.Array, value: np.ndarray) -> jax.Array:
    """A new value with an old array's type and sharding."""
    return jnp.zeros_like(old) + jnp.asarray(value, old.dtype)
