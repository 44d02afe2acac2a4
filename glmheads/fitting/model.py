"""A model's free predictors as plain coordinates, with each row's derivatives in them."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads import links
from glmheads.families import Censored, Family, Parameter
from glmheads.families.assembly import join
from glmheads.families.distribution import Params, log_likelihood, unit_deviance
from glmheads.families.prediction import link_up
from glmheads.fitting.data import Rows
from glmheads.numerics.derivatives import gate
from glmheads.numerics.fusion import fence


@dataclasses.dataclass(frozen=True)
class Model:
    """Which of a family's parameters are solved for. The others' predictors come as offsets.

    Attributes:
        family: The distribution.
        classes: Its number of classes, if it has any.
        sloped: The parameters with an intercept and slopes.
        level: The parameters with an intercept alone.
        classical: Whether the first parameter takes the expected information, as in R's `glm`.
    """

    family: Family
    classes: int | None
    sloped: tuple[Parameter, ...]
    level: tuple[Parameter, ...]
    classical: bool = False

    def basis(self, one: Parameter) -> np.ndarray:
        """Orthonormal columns that span a flattened predictor. A softmax's sum to zero."""
        from scipy.linalg import helmert  # Slow to import.

        shape = one.shape(self.classes)
        if not isinstance(one.link, links.Softmax):
            return np.eye(math.prod(shape))
        return np.kron(helmert(shape[0]).T, np.eye(math.prod(shape[1:])))

    @functools.cached_property
    def spans(self) -> dict[Parameter, slice]:
        """Each solved parameter's coordinates. Those with slopes come first."""
        spans, start = {}, 0
        for one in self.sloped + self.level:
            shape = one.shape(self.classes)
            size = math.prod(shape) - isinstance(one.link, links.Softmax) * math.prod(shape[1:])
            spans[one], start = slice(start, start + size), start + size
        return spans

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return max(span.stop for span in self.spans.values())

    @property
    def sloped_width(self) -> int:
        """The number of coordinates with slopes."""
        return self.spans[self.sloped[-1]].stop if self.sloped else 0

    def predictors(self, coordinates: Any) -> dict[str, Any]:
        """The solved parameters' predictors, from coordinates on the last axis."""
        etas = {}
        for one, span in self.spans.items():
            flat = coordinates[..., span]
            flat = flat @ self.basis(one).T if isinstance(one.link, links.Softmax) else flat
            etas[one.name] = flat.reshape(flat.shape[:-1] + one.shape(self.classes))
        return etas

    def coordinates(self, etas: dict[str, np.ndarray]) -> np.ndarray:
        """The inverse of `predictors`, for one row."""
        return np.concatenate([np.ravel(etas[one.name]) @ self.basis(one) for one in self.spans])


def is_classical(family: Family, y: Any) -> bool:
    """Whether R's `glm` would fit this model."""
    one_predictor = all(one.mode != "predicted" for one in family.parameters[1:])
    return family.canonical is not None and one_predictor and not isinstance(y, Censored)


class Derivatives(NamedTuple):
    """The weighted loss of a block of rows, and each row's derivatives in its coordinates."""

    totals: Any
    """The sums of the loss, the deviance and Pearson's statistic."""
    slopes: Any
    curvatures: Any


def _params(model: Model, rows: Rows, rounding: Array | None, coordinates: Array) -> Params:
    family, weights = model.family, jnp.asarray(rows.weights)
    held = {one.name: 0.0 for one in family.parameters if one.mode != "fixed"}
    etas = held | model.predictors(gate(weights > 0, coordinates))
    pred, _ = join(
        family, etas, rows.offsets, rows.trials, weights.shape, model.classes, weights.dtype
    )
    p = link_up(family, pred.stored, pred.trials)
    if rounding is None:
        return p
    return p | {"rounding": links.Linked(jnp.full_like(weights, rounding), links.Identity())}


def _total(rows: Rows, values: Array) -> Array:
    return fence(jnp.where(rows.weights > 0, rows.weights * values, 0)).sum()


def _loss(model: Model, rows: Rows, rounding: Array | None, coordinates: Array) -> Array:
    p = _params(model, rows, rounding, coordinates)
    return -_total(rows, log_likelihood(model.family, p, rows.y))


@functools.partial(jax.jit, static_argnums=0)
def slopes(model: Model, coordinates: Array, rows: Rows) -> Array:
    """Each row's gradient alone, which costs a fraction of its loss."""
    return jax.grad(functools.partial(_loss, model, rows, None))(coordinates)


@functools.partial(jax.jit, static_argnums=0)
def derivatives(
    model: Model, coordinates: Array, rows: Rows, rounding: Array | None, scoring: Array
) -> Derivatives:
    """Evaluates a block. With `scoring`, a classical model's curvature is the expected one."""
    family, weights, dtype = model.family, jnp.asarray(rows.weights), coordinates.dtype
    params = functools.partial(_params, model, rows, rounding)
    loss = functools.partial(_loss, model, rows, rounding)
    total = functools.partial(_total, rows)

    def along(direction: Array) -> Any:
        step = jnp.broadcast_to(direction, coordinates.shape)
        outputs, (_, curvature) = jax.jvp(jax.value_and_grad(loss), (coordinates,), (step,))
        return outputs, curvature

    # Rows are independent, so one pass along each coordinate gives every row's Hessian.
    axes = jnp.eye(model.width, dtype=dtype)
    (value, gradients), curvatures = jax.vmap(along, out_axes=(None, 0))(axes)

    deviance, pearson = unit_deviance(family, params(coordinates), rows.y), jnp.zeros((), dtype)
    if model.classical and not family.has_classes:
        first = jnp.broadcast_to(axes[0], coordinates.shape)
        mean, pull = jax.jvp(lambda at: family.mean(params(at)), (coordinates,), (first,))
        variance = family.variance(params(coordinates))
        informative = (weights > 0) & (variance > 0)
        pearson = total(jnp.where(informative, (rows.y - mean) ** 2 / variance, 0))
        expected = jnp.where(informative, weights * pull * (pull / variance), 0)
        others = (axes[0] == 0)[:, None, None] & (axes[0] == 0)[None, None]
        scored = jnp.where(others, curvatures, 0).at[0, :, 0].set(expected)
        curvatures = jnp.where(scoring, scored, curvatures)
    totals = [value, jnp.nan if deviance is None else total(deviance), pearson]
    return Derivatives(jnp.array(totals, dtype), gradients, curvatures)
