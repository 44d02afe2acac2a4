"""Conformance checks for any family, built in or your own. They need `chex`."""

import contextlib
import itertools
from typing import Any, NamedTuple

import chex
import jax
import numpy as np
from scipy import special

from glmheads.domains import Vectors
from glmheads.families import Family, Prediction, get_family
from glmheads.families.distribution import bounds, number_line
from glmheads.numerics.derivatives import align

_EXAMPLES, _CLASSES, _TRIALS, _DRAWS = 4, 3, 7, 4000


class _Grid(NamedTuple):
    """Targets on a first axis, with the probability that each stands for."""

    y: np.ndarray
    mass: np.ndarray


def check_family(family: str | Family, *, seed: int = 0) -> None:
    """Checks a family against itself, and raises an `AssertionError` that names what disagrees.

    At a few random parameters near the family's start, in float64:

    - the density sums or integrates to 1, and the expected score is 0;
    - the moments, mode, cdf, quantiles and samples agree with the density;
    - first and second derivatives match finite differences, for the density and both tails;
    - float32 gives the same likelihood.

    A family need not define its moments or mode, but an ordered one needs `log_tails`.
    """
    family, rng = get_family(family), np.random.default_rng(seed)
    with jax.enable_x64(True):
        pred = _random_prediction(family, rng)
        y, width = _nodes(pred)
        grid = _Grid(y, width * np.exp(pred.log_prob(y)))
        _agree(family, "the total probability", grid.mass.sum(0), 1, 1e-4)
        _check_moments(pred, grid)
        _check_mode(pred, grid)
        _check_samples(pred, grid, seed)
        _check_derivatives(pred, grid, rng)
        typical = np.take_along_axis(y, align(grid.mass.argmax(0)[None], y), 0)[0]
        wide, etas = pred.log_prob(typical), jax.tree.map(np.float32, pred.stored)
    with jax.enable_x64(False):
        narrow = family.nll(family.from_eta(etas, trials=_trials(family)), typical)
        _agree(family, "the float32 likelihood", -narrow, wide, 1e-4)


def _agree(family: Family, what: str, actual: Any, expected: Any, tolerance: Any) -> None:
    """Requires closeness within a tolerance that is absolute up to 1, and relative beyond."""
    actual, expected = np.broadcast_arrays(np.asarray(actual, float), np.asarray(expected, float))
    error = np.abs(actual - expected) / (tolerance * np.maximum(1, np.abs(expected)))
    error = np.where(np.isnan(error), np.inf, error)
    worst = error.argmax()
    message = f"{family}: {what} is {actual.flat[worst]:.8g}, not {expected.flat[worst]:.8g}."
    chex.assert_scalar_in(
        float(error.max()), 0, 1, custom_message=message, include_default_message=False
    )


def _trials(family: Family) -> int | None:
    return _TRIALS if family.takes_trials else None


def _random_prediction(family: Family, rng: np.random.Generator) -> Prediction:
    start = family.start(family.count_classes({}) or (_CLASSES if family.has_classes else None))
    etas = {
        one.name: start[one.name] + rng.uniform(-0.3, 0.3, (_EXAMPLES, *start[one.name].shape))
        for one in family.parameters
        if one.mode != "fixed"
    }
    return family.from_eta(etas, trials=_trials(family))


def _nodes(pred: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """A quadrature rule over the whole support. An ordered family's cdf is checked on the way."""
    if pred.family.ordered:
        return _ordered_nodes(pred)
    support, classes = pred.family.support, pred.classes or 0
    y, width = np.arange(classes, dtype=float), np.ones(1)
    if isinstance(support, Vectors) and support.elements.step:
        counts = itertools.product(range(_TRIALS + 1), repeat=classes)
        y = np.array([row for row in counts if sum(row) == _TRIALS], float)
    elif isinstance(support, Vectors):
        # Stick-breaking over a tanh-sinh rule, which tolerates an infinite density at the edges.
        t = np.array(list(itertools.product(np.arange(-2.6, 2.7, 0.1), repeat=classes - 1)))
        taken, left = special.expit(np.pi * np.sinh(t)), special.expit(-np.pi * np.sinh(t))
        y = np.c_[taken, np.ones(len(t))] * np.c_[np.ones(len(t)), left.cumprod(1)]
        width = y.prod(1) * (0.1 * np.pi * np.cosh(t)).prod(1)
    return np.repeat(y[:, None], _EXAMPLES, 1), width[:, None]


def _ordered_nodes(pred: Prediction) -> tuple[np.ndarray, np.ndarray]:
    family, support = pred.family, number_line(pred.family)
    levels = special.ndtr(np.linspace(-6.5, 6.5, 53))[:, None] + np.zeros(_EXAMPLES)
    edges = np.asarray(pred.quantile(levels))
    if support.step:
        y = np.arange(support.low, edges.max() + 2, support.step)[:, None] + np.zeros(_EXAMPLES)
        cdf = np.exp(pred.log_prob(y)).cumsum(0)
        _agree(family, "the cdf", pred.cdf(y), cdf, 1e-8)
        found = support.low + support.step * (cdf[None] < levels[:, None] - 1e-14).sum(1)
        _agree(family, "a quantile", edges[8:-8], found[8:-8], 1e-9)
        return y, np.ones(1)

    # Panels between quantiles are cut finely enough to hold a kink, and more so beside an atom,
    # where the density may be infinite.
    grading = np.where(family.atom & (edges[:-1] == support.low), 5, 1)[:, None]
    shares = (np.arange(12) / 12)[:, None] ** grading
    fine = (edges[:-1, None] + shares * np.diff(edges, axis=0)[:, None]).reshape(-1, _EXAMPLES)
    fine = np.concatenate([fine, edges[-1:]])
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(fine, axis=0)[:, None] / 2
    y = (fine[:-1, None] + half * (nodes[:, None] + 1)).reshape(-1, _EXAMPLES)
    width = (half * weights[:, None]).reshape(-1, _EXAMPLES)
    y = np.concatenate([edges[:1], y])
    width = np.concatenate([np.full((1, _EXAMPLES), float(family.atom)), width])
    cdf = (width * np.exp(pred.log_prob(y))).cumsum(0)[::48]
    _agree(family, "the cdf", pred.cdf(edges), cdf, 1e-4)
    jumped = edges == np.asarray(pred.apply(bounds)[0])
    _agree(family, "the cdf at a quantile", np.where(jumped, levels, pred.cdf(edges)), levels, 1e-7)
    return y, width


def _check_moments(pred: Prediction, grid: _Grid) -> None:
    y = grid.y
    if pred.family.takes_vectors and y.ndim == 2:
        y = np.eye(pred.classes or 0)[y.astype(int)]
    mass = align(grid.mass, y)
    mean = (mass * y).sum(0)
    for name, terms in (("mean", mass * y), ("variance", mass * (y - mean) ** 2)):
        with contextlib.suppress(NotImplementedError):
            claimed = np.asarray(getattr(pred, name)())
            # A heavy tail's share beyond the last node is judged by that of the outermost nodes.
            beyond = np.abs(terms[[*range(1, 49), *range(-48, 0)]]).sum(0) if len(y) > 2000 else 0
            if np.isfinite(claimed).all():
                _agree(pred.family, f"the {name}", claimed, terms.sum(0), 1e-3 + 10 * beyond)
            elif np.max(beyond) < 1e-6:
                _agree(pred.family, f"the {name}", claimed, terms.sum(0), 1e-3)


def _check_mode(pred: Prediction, grid: _Grid) -> None:
    family = pred.family
    if family.atom:
        return
    # TypeError: a mode may have no meaning.
    with contextlib.suppress(NotImplementedError, TypeError):
        mode, heights = np.asarray(pred.mode(), float), np.asarray(pred.log_prob(grid.y))
        # A mode on an open end of the support has no density of its own.
        own = np.asarray(pred.log_prob(np.broadcast_to(mode, grid.y.shape)))[0]
        top = np.take_along_axis(grid.y, align(heights.argmax(0)[None], grid.y), 0)[0]
        on_end = np.isneginf(own) & (np.abs(top - mode) < 1e-3).reshape(_EXAMPLES, -1).any(-1)
        highest = heights.max(0)
        _agree(
            family,
            "the log density at the mode",
            np.where(on_end, highest, np.minimum(own, highest)),
            highest,
            1e-6,
        )


def _check_samples(pred: Prediction, grid: _Grid, seed: int) -> None:
    draws = np.asarray(pred.sample(jax.random.key(seed), _DRAWS), float)
    cuts = np.quantile(draws, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0, method="lower")[:, None]
    expected = ((grid.y <= cuts) * align(grid.mass, grid.y)).sum(1)
    # Five standard errors; a grid over the simplex is also coarse.
    tolerance = 5 * 0.5 / _DRAWS**0.5 * (1 + (draws.ndim > 2))
    _agree(
        pred.family,
        "the share of samples below a cut",
        (draws <= cuts).mean(1),
        expected,
        tolerance,
    )


def _check_derivatives(pred: Prediction, grid: _Grid, rng: np.random.Generator) -> None:
    """Follows one random line through the predictors: in reverse mode, then forward over that."""
    family = pred.family
    direction = {name: rng.normal(size=eta.shape) for name, eta in pred.stored.items()}

    def along(t: Any) -> Prediction:
        return pred.replace(
            **{name: pred.stored[name] + align(t, d) * d for name, d in direction.items()}
        )

    zero = np.zeros(_EXAMPLES)
    _, score = jax.jvp(lambda t: along(t).log_prob(grid.y), (zero,), (zero + 1,))
    score = np.where(grid.mass > 0, score, 0)
    _agree(family, "the expected score", (grid.mass * score).sum(0), 0, 2e-3)

    index = (grid.mass.cumsum(0) < np.linspace(0.15, 0.9, _EXAMPLES)).sum(0)
    y = np.take_along_axis(grid.y, align(index[None], grid.y), 0)[0]

    def logs(t: Any) -> Any:
        """One quantity at a time would compile three times, so a mix of them is followed."""
        moved = along(t)
        if not family.ordered:
            return moved.log_prob(y)
        survival = moved.log_survival(y)
        return (
            moved.log_prob(y)
            + moved.log_cdf(y)
            + 2 * jax.numpy.where(survival > -np.inf, survival, 0)
        )

    @jax.jit
    def derivatives(t: Any) -> Any:
        (first, value), (second, _) = jax.jvp(
            jax.grad(lambda t: (lambda v: (v.sum(), v))(logs(t)), has_aux=True), (t,), (zero + 1,)
        )
        return value, first, second

    step = 1e-5
    below, at, above = (derivatives(zero + side * step) for side in (-1, 0, 1))
    for order, name in enumerate(("first", "second")):
        difference = (above[order] - below[order]) / (2 * step)
        _agree(family, f"a {name} derivative", at[order + 1], difference, 1e-5)
