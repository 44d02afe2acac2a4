"""Improves a guess at the best constant prediction, for many outputs at once."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.families import Family, Prediction
from glmheads.families.assembly import join
from glmheads.fitting.data import Rows
from glmheads.losses.rules import average
from glmheads.numerics.derivatives import align

Vectors = dict[str, np.ndarray]

# How far refinement may move a predictor, in units: this keeps an unbounded optimum finite.
_REACH, _MIXTURE_REACH = 12.0, 2.5
# Where a pass over all examples is costly, this many do most of the work.
_FEW = 2**13


@functools.partial(jax.jit, static_argnums=(0, 1))
def _objective(
    family: Family, classes: int | None, shift: Any, rows: Rows
) -> tuple[Array, Any, Any]:
    """The sum of each output's mean loss, its gradient, and the mean squared example gradient."""
    weights, batch = jnp.asarray(rows.weights), rows.weights.shape
    pred, _ = join(family, shift, rows.offsets, rows.trials, batch, classes, weights.dtype)
    shares = average(weights, weights.sum(0, keepdims=True))

    def loss(etas: Any) -> Array:
        return family.nll(pred.replace(**etas), rows.y, where=weights > 0)

    values, pull_back = jax.vjp(loss, {name: pred.stored[name] for name in shift})
    (slopes,) = pull_back(jnp.ones_like(values))

    def mean(x: Any) -> Array:
        return (align(shares, x) * x).sum(0)

    return (
        mean(values).sum(),
        jax.tree.map(mean, slopes),
        jax.tree.map(lambda g: mean(g * g), slopes),
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def _gradient(family: Family, classes: int | None, shift: Any, rows: Rows) -> Any:
    """The gradient of `_objective` alone, which needs no array of examples' gradients."""
    weights, batch = jnp.asarray(rows.weights), rows.weights.shape
    shares = average(weights, weights.sum(0, keepdims=True))

    def loss(shift: Any) -> Array:
        joined = join(family, shift, rows.offsets, rows.trials, batch, classes, weights.dtype)
        return family.nll(Prediction.sharing(*joined), rows.y, weights=shares, reduction="sum")

    return jax.grad(loss)(shift)


def _bounds(
    family: Family, rows: Rows, shift: Vectors, units: Vectors, varied: np.ndarray
) -> list[Vectors]:
    """The lowest and highest predictors that the search may try."""
    ends = {}
    for one in (one for one in family.parameters if one.name in shift):
        eta, step = shift[one.name], units[one.name]
        reach = (_MIXTURE_REACH if one.components else _REACH) * step * align(varied, eta)
        ends[one.name] = np.stack([eta - reach, eta + reach])
        if one.limits and one.name not in rows.offsets:
            ends[one.name] = ends[one.name].clip(*np.sort(one.link(jnp.array(one.limits))))
    return [{name: pair[side] for name, pair in ends.items()} for side in (0, 1)]


class _Search:
    """Minimises the loss on some rows, in coordinates where its Hessian is about the identity."""

    def __init__(
        self,
        family: Family,
        rows: Rows,
        classes: int | None,
        shift: Vectors,
        units: Vectors,
        varied: np.ndarray,
    ) -> None:
        self.objective = functools.partial(_objective, family, classes, rows=jax.device_put(rows))
        self.shift, self.outputs = shift, len(varied)
        self.at_start, _, information = self.objective(shift)
        self.origin, self.unit = self.flat(shift), self.flat(units)
        self.scale = np.minimum(self.flat(information) ** -0.5, 3 * self.unit)
        ends = _bounds(family, rows, shift, units, varied)
        self.bounds = np.stack([(self.flat(end) - self.origin) / self.scale for end in ends], 1)

    def flat(self, tree: Any) -> np.ndarray:
        """One vector of every parameter's numbers."""
        return np.concatenate([np.ravel(tree[name]) for name in self.shift]).astype(float)

    def predictors(self, x: np.ndarray) -> Vectors:
        """The predictors at some coordinates."""
        ends = np.cumsum([eta.size for eta in self.shift.values()])
        parts = np.split(self.origin + self.scale * x, ends[:-1])
        return {
            name: part.reshape(eta.shape)
            for (name, eta), part in zip(self.shift.items(), parts, strict=True)
        }

    def evaluate(self, x: np.ndarray, tilt: np.ndarray) -> tuple[float, np.ndarray]:
        """The gain on the start plus `tilt @ x`, and its gradient."""
        value, slopes, _ = self.objective(self.predictors(x))
        slopes = self.scale * self.flat(slopes)
        if not np.isfinite(value) or not np.isfinite(slopes).all():
            return 1.0 + x @ x, 2 * x  # Outside a link's domain: worse than the start.
        return float(value) - float(self.at_start) + tilt @ x, slopes + tilt

    def minimum(self, x: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        """The coordinates at which `evaluate` is least."""
        from scipy import optimize  # Slow to import, and most programs never get here.

        # Among many outputs some always crawl along a ridge, long after any gain is left.
        limits = {"maxfun": max(15, 200 // self.outputs**0.5), "ftol": 1e-13, "gtol": 1e-6}
        bounds = optimize.Bounds(*self.bounds.T)
        return optimize.minimize(
            self.evaluate, x, (tilt,), "L-BFGS-B", jac=True, bounds=bounds, options=limits
        ).x


def _steered(few: _Search, gradient: Callable[[Vectors], Any]) -> Vectors | None:
    """The optimum of all examples, from a few passes for their gradient, or None if that fails."""
    if not np.isfinite(few.at_start):
        return None
    zero = 0 * few.origin
    x = few.minimum(zero, zero)
    for _ in range(4):
        # Tilted to have the gradient of all examples, the few lend only their curvature.
        whole = few.scale * few.flat(gradient(few.predictors(x)))
        if not np.isfinite(whole).all():
            break
        x, before = few.minimum(x, whole - few.evaluate(x, zero)[1]), x
        if (np.abs(few.scale * (x - before)) < 0.05 * few.unit).all():
            return few.predictors(x)
    return None


def refined(
    family: Family,
    rows: Rows,
    classes: int | None,
    shift: Vectors,
    units: Vectors,
    varied: np.ndarray,
    dtype: np.dtype,
) -> Vectors:
    """Minimises the loss from a guess, within each parameter's limits, for training in `dtype`."""
    count = len(rows.weights)
    if (family.heavy or family.kinked) and count > 16 * _FEW:
        few = rows.take(np.random.default_rng(0).choice(count, _FEW))
        # A loop takes several times as long in float64, for digits that training would not see.
        held = dtype if family.iterates else np.dtype(float)
        whole = jax.tree.map(lambda x: jnp.asarray(x, held), rows)
        found = _steered(
            _Search(family, few, classes, shift, units, varied),
            lambda at: _gradient(family, classes, at, whole),
        )
        if found is not None:
            return found
    search = _Search(family, rows, classes, shift, units, varied)
    if not np.isfinite(search.at_start):
        return shift
    return search.predictors(search.minimum(0 * search.origin, 0 * search.origin))
