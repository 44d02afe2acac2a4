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

    @property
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


@functools.partial(jax.jit, static_argnums=0)
def derivatives(
    model: Model, coordinates: Array, rows: Rows, rounding: Array | None
) -> Derivatives:
    """Evaluates a block. The shapes of its arrays are all that it is compiled for."""
    family, weights, dtype = model.family, jnp.asarray(rows.weights), coordinates.dtype
    kept = weights > 0

    def params(at: Array) -> Params:
        held = {one.name: 0.0 for one in family.parameters if one.mode != "fixed"}
        etas = held | model.predictors(gate(kept, at))
        pred = join(family, etas, rows.offsets, rows.trials, kept.shape, model.classes, dtype)
        p = link_up(family, pred.stored, pred.trials)
        if rounding is None:
            return p
        return p | {"rounding": links.Linked(jnp.full_like(weights, rounding), links.Identity())}

    def total(values: Array) -> Array:
        return jnp.where(kept, weights * values, 0).sum()

    def loss(at: Array) -> Array:
        return -total(log_likelihood(family, params(at), rows.y))

    def along(direction: Array) -> Any:
        step = jnp.broadcast_to(direction, coordinates.shape)
        outputs, (_, curvature) = jax.jvp(jax.value_and_grad(loss), (coordinates,), (step,))
        return outputs, curvature

    # Rows are independent, so one pass along each coordinate gives every row's Hessian.
    axes = jnp.eye(model.width, dtype=dtype)
    (value, slopes), curvatures = jax.vmap(along, out_axes=(None, 0))(axes)

    deviance, pearson = unit_deviance(family, params(coordinates), rows.y), jnp.zeros((), dtype)
    if model.classical and not family.has_classes:
        first = jnp.broadcast_to(axes[0], coordinates.shape)
        mean, pull = jax.jvp(lambda at: family.mean(params(at)), (coordinates,), (first,))
        variance = family.variance(params(coordinates))
        informative = kept & (variance > 0)
        pearson = total(jnp.where(informative, (rows.y - mean) ** 2 / variance, 0))
        expected = jnp.where(informative, weights * pull * (pull / variance), 0)
        curvatures = curvatures.at[0].set(0).at[:, :, 0].set(0).at[0, :, 0].set(expected)
    totals = [value, jnp.nan if deviance is None else total(deviance), pearson]
    return Derivatives(jnp.array(totals, dtype), slopes, curvatures)
