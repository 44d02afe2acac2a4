"""Improves a guess at the best constant prediction, for many outputs at once."""

import functools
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


def refined(
    family: Family,
    rows: Rows,
    classes: int | None,
    shift: Vectors,
    units: Vectors,
    varied: np.ndarray,
) -> Vectors:
    """Minimises the loss from a guess, within each parameter's limits."""
    from scipy import optimize  # Slow to import, and most programs never get here.

    def flat(tree: Any) -> np.ndarray:
        return np.concatenate([np.ravel(tree[name]) for name in shift]).astype(float)

    def unflat(x: np.ndarray) -> Vectors:
        ends = np.cumsum([eta.size for eta in shift.values()])
        parts = zip(shift.items(), np.split(x, ends[:-1]), strict=True)
        return {name: part.reshape(eta.shape) for (name, eta), part in parts}

    count = len(rows.weights)
    thinned = (family.heavy or family.kinked) and count > 16 * _FEW
    few = rows.take(np.random.default_rng(0).choice(count, _FEW)) if thinned else rows
    few, rows = jax.device_put((few, rows))
    at_start, _, information = _objective(family, classes, shift, few)
    if not np.isfinite(at_start):
        return shift
    origin, unit = flat(shift), flat(units)
    # In these coordinates the Hessian is about the identity, whatever the targets' units.
    scale = np.minimum(flat(information) ** -0.5, 3 * unit)

    ends = {}
    for one in (one for one in family.parameters if one.name in shift):
        eta, step = shift[one.name], units[one.name]
        reach = (_MIXTURE_REACH if one.components else _REACH) * step * align(varied, eta)
        ends[one.name] = np.stack([eta - reach, eta + reach])
        if one.limits and one.name not in rows.offsets:
            ends[one.name] = ends[one.name].clip(*np.sort(one.link(jnp.array(one.limits))))
    low, high = (flat({name: pair[side] for name, pair in ends.items()}) for side in (0, 1))

    def evaluate(x: np.ndarray, rows: Rows, tilt: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes, _ = _objective(family, classes, unflat(origin + scale * x), rows)
        slopes = scale * flat(slopes)
        if not np.isfinite(value) or not np.isfinite(slopes).all():
            return 1.0 + x @ x, 2 * x  # Outside a link's domain: worse than the start.
        return float(value) - float(at_start) + tilt @ x, slopes + tilt

    def minimum(x: np.ndarray, rows: Rows, tilt: np.ndarray) -> np.ndarray:
        bounds = optimize.Bounds((low - origin) / scale, (high - origin) / scale)
        # Among many outputs some always crawl along a ridge, long after any gain is left.
        limits = {"maxfun": max(15, 200 // len(varied) ** 0.5), "ftol": 1e-13, "gtol": 1e-6}
        return optimize.minimize(
            evaluate, x, (rows, tilt), "L-BFGS-B", jac=True, bounds=bounds, options=limits
        ).x

    zero = 0 * origin
    x = minimum(zero, few, zero)
    if not thinned:
        return unflat(origin + scale * x)
    for _ in range(4):
        # Tilted to have the gradient of all examples, the few lend only their curvature.
        whole = scale * flat(_gradient(family, classes, unflat(origin + scale * x), rows))
        if not np.isfinite(whole).all():
            break
        x, before = minimum(x, few, whole - evaluate(x, few, zero)[1]), x
        if (np.abs(scale * (x - before)) < 0.05 * unit).all():
            return unflat(origin + scale * x)
    at_start = _objective(family, classes, shift, rows)[0]
    return unflat(origin + scale * minimum(zero, rows, zero))
