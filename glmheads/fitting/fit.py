"""`fit`: maximum likelihood for a family whose predictors are linear in fixed features."""

import math
import warnings
from typing import Any

import jax
import numpy as np

from glmheads import links
from glmheads.arrays import Data
from glmheads.domains import labels
from glmheads.families import Censored, Family, Sample, get_family
from glmheads.families.base import LinkChoice
from glmheads.families.censored import as_targets
from glmheads.families.likelihood import holds_vectors
from glmheads.fitting import newton
from glmheads.fitting.constant import best_constant, free_parameters, typical_targets
from glmheads.fitting.data import Rows, Targets, read_rows, selected_values
from glmheads.fitting.design import Design, read_design, read_features
from glmheads.fitting.errors import BoundaryWarning, FitError
from glmheads.fitting.model import Model, is_classical
from glmheads.fitting.precision import eager_float64
from glmheads.fitting.problem import Problem
from glmheads.fitting.result import FitResult

# The start needs no more rows than this.
_START_ROWS = 20_000


def fit(
    family: str | Family,
    X: Data | None,
    y: Data,
    *,
    link: LinkChoice = None,
    offset: Any = None,
    trials: Data | None = None,
    weights: Data | None = None,
    where: Data | None = None,
    l2: float = 0.0,
    **options: Any,
) -> FitResult:
    """Fits a generalized linear model exactly, with standard errors.

    Args:
        family: A family or its name.
        X: A matrix or data frame of features, without an intercept column, or None for no features.
        y: One target per row, which may be `Censored`.
        link: As for `get_family`.
        offset: Added to the first predictor, or a dict of offsets by parameter name.
        trials: The numbers of trials, for the families that have them.
        weights: How many times each row counts.
        where: Which rows to use. The others may hold anything.
        l2: Adds l2 / 2 * sum(slopes^2) to the summed loss.
        **options: As for `get_family`.

    Raises:
        FitError: If the data determine no maximum. The message names the cause.
    """
    family = get_family(family, link, **options)
    data = Targets(y, offset=offset, trials=trials, weights=weights, where=where)
    with eager_float64():
        rows, classes = read_column(family, data)
        result = fit_rows(family, *read_features(X, len(rows.weights)), rows, classes, l2)
    for name in (name for name, error in result.stderr.items() if np.isinf(error).any()):
        message = (
            f"The likelihood is highest at a limit of `{name}`, so its estimate is not finite. "
            f"A simpler family than {family.name} fits as well."
        )
        warnings.warn(message, BoundaryWarning, stacklevel=2)
    if np.isnan(result.covariance).any():
        message = (
            f"Weights count rows, and these add up to only {result.weight:g}: too few for "
            "standard errors. Scale them to sum to the number of rows."
        )
        warnings.warn(message, stacklevel=2)
    return result


def read_column(family: Family, data: Targets) -> tuple[Rows, int | None]:
    """Reads one target per row, and counts the classes from them."""
    y, classes = as_targets(data.y), family.count_classes({})
    if family.has_classes and holds_vectors(family, y, classes):
        classes = y.shape[-1]
    elif family.has_classes and classes is None:
        values = selected_values(data)
        classes = 1 + int(values[np.isfinite(values)].max(initial=1))
        newton.check_size(classes)
        if not isinstance(y, Censored) and labels(classes).contains(values).all():
            for missing in np.setdiff1d(np.arange(classes), values)[:1]:
                raise FitError(
                    f"Class {missing} never occurs. Number the classes from 0, with no gaps."
                )
    rows = read_rows(family, data, classes)
    if rows.weights.ndim != 1:
        raise ValueError(
            f"`fit` takes one target per row, but `y` has shape {rows.weights.shape}. Fit "
            "each column on its own."
        )
    return rows, classes


def fit_rows(
    family: Family, matrix: np.ndarray, names: list[str], rows: Rows, classes: int | None, l2: float
) -> FitResult:
    """`fit`, for data that is already read."""
    free = free_parameters(family)
    sloped = tuple(one for one in free if one.mode == "predicted")
    level = tuple(one for one in free if one.mode == "learned")
    model = Model(family, classes, sloped, level, is_classical(family, rows.y))
    newton.check_size(model.width + model.sloped_width * len(names))
    design = read_design(matrix, names, rows.weights, centred=not family.redundant_intercept)
    if not l2 and len(design) < 1 + len(names) + bool(level):
        raise FitError(
            f"Too few rows: {len(design)} cannot determine an intercept, {len(names)} slopes and "
            "any dispersion. Use fewer columns, or set `l2`."
        )
    shift, units, spread = starting_point(model, design, rows)
    problem = Problem.of(model, design, rows, units, l2, not family.redundant_intercept)
    start = np.c_[shift, np.zeros((model.width, len(names)))][problem.free]
    return _result(problem, newton.solve(problem, start, spread))


def starting_point(
    model: Model, design: Design, rows: Rows
) -> tuple[np.ndarray, np.ndarray, float]:
    """A rough constant fit and a natural step in each coordinate, and the targets' spread."""
    family, used = model.family, design.thinned(min(len(design), _START_ROWS)).rows
    few = rows.take(used).reshape(-1, 1)
    shift, unit = best_constant(family, few, model.classes, refine=False)
    units = np.concatenate(
        [np.full(span.stop - span.start, unit[one.name].max()) for one, span in model.spans.items()]
    )
    spread = 1.0
    if family.kinked:
        spread = float(family.spread(Sample(typical_targets(family, few.y), few.weights))[0]) or 1.0
    return model.coordinates(shift), units, spread


def _result(problem: Problem, solution: newton.Solution) -> FitResult:
    model, design, (point, unbounded) = problem.model, problem.design, solution
    assert point.hessian is not None
    owners = np.broadcast_to(np.arange(model.width)[:, None], problem.free.shape)[problem.free]
    finite = np.ones(len(owners), bool)
    for one, span in model.spans.items():
        finite &= ~((one.name in unbounded) & (owners >= span.start) & (owners < span.stop))
    # A factor F of the covariance F F^T, so that each variance is a sum of squares.
    factor = np.zeros((len(owners), finite.sum()))
    factor[finite] = _inverse_factor(point.hessian[np.ix_(finite, finite)])
    if model.classical and model.level:
        first = owners < model.sloped_width
        factor[first] *= (
            np.sqrt(point.totals[2] / (problem.weight - first.sum()))
            if problem.weight > first.sum()
            else np.nan
        )

    def reported(theta: np.ndarray) -> dict[str, np.ndarray]:
        table = problem.table(theta)
        table[:, 0] -= table[:, 1:] @ design.centre
        etas = model.predictors(table.T)
        return {
            one.name: etas[one.name][: None if one.mode == "predicted" else 1]
            for one in free_parameters(model.family)
        }

    coef = reported(point.theta)
    loadings = jax.tree.map(lambda *columns: np.stack(columns, -1), *map(reported, factor.T))
    for one in model.level:
        if isinstance(one.link, links.Ordered):
            gaps = np.concatenate(
                [np.ones_like(coef[one.name][0, :1]), np.exp(coef[one.name][0, 1:])]
            )
            loadings[one.name] = (gaps[..., None] * loadings[one.name][0]).cumsum(0)
            coef[one.name] = np.concatenate([coef[one.name][0, :1], gaps[1:]]).cumsum(0)
    stderr = {
        name: np.linalg.norm(loadings[name], axis=-1) + (math.inf if name in unbounded else 0)
        for name in coef
    }
    stacked = np.concatenate([loadings[name].reshape(-1, factor.shape[1]) for name in coef])
    return FitResult(
        family=model.family,
        columns=design.names,
        coef=coef,
        stderr=stderr,
        covariance=stacked @ stacked.T,
        log_likelihood=-float(point.totals[0]),
        deviance=float(point.totals[1]),
        parameter_count=len(owners),
        weight=problem.weight,
        converged=not unbounded,
    )


def _inverse_factor(hessian: np.ndarray) -> np.ndarray:
    size = np.sqrt(np.abs(np.diag(hessian))) + np.finfo(float).tiny ** 0.5
    values, vectors = np.linalg.eigh(hessian / np.outer(size, size))
    if values[0] < 1e-15:
        raise FitError(
            "The information matrix is singular: these data do not identify every parameter of "
            "this family. Fix some of them, or choose a simpler one."
        )
    return vectors / np.sqrt(values) / size[:, None]
