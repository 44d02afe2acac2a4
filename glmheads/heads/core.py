"""The output layer as pure functions of its arrays. The Flax layers are shells on these."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Data, Shape, as_array, float_type, stage
from glmheads.families import Family, Prediction
from glmheads.families.assembly import join, read_offsets, read_trials
from glmheads.families.censored import as_targets
from glmheads.families.likelihood import NegativeLogLikelihood, target_batch
from glmheads.fitting.constant import Constant, best_constant, default_constant, free_parameters
from glmheads.fitting.data import Targets, read_rows
from glmheads.losses import rules
from glmheads.numerics.derivatives import align

Module = TypeVar("Module")


class Pair(NamedTuple, Generic[Module]):
    """What `make_head` returns: a function that builds the layer, and the layer's loss."""

    layer: Callable[..., Module]
    nll: NegativeLogLikelihood


class Arrays(NamedTuple):
    """A head's arrays, each a dict by parameter name. These names are the checkpoint format."""

    kernel: dict[str, Any]
    bias: dict[str, Any]
    shift: dict[str, Any]
    unit: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Layout:
    """Everything about a head that is not an array."""

    family: Family
    out_features: int | None = None
    use_bias: bool = True
    dtype: Any = None
    precision: Any = None

    def __post_init__(self) -> None:
        family, count = self.family, self.out_features
        if family.has_classes and (count is None or count < 2):
            raise ValueError(
                f"{family.name} needs `out_features`: the number of classes, at least 2."
            )
        if count is not None and operator.index(count) < 1:
            raise ValueError(f"`out_features` is None or a positive number, but got {count}.")
        for one in family.parameters:
            if one.mode == "fixed" and one.fixed_shape != one.vector_shape(self.classes):
                raise ValueError(
                    f"The fixed `{one.name}` do not suit out_features={count} classes."
                )

    @property
    def classes(self) -> int | None:
        """The number of classes, for a family that has them."""
        return self.out_features if self.family.has_classes else None

    @property
    def outputs(self) -> Shape:
        """The axis of independent targets that ends the batch, if there is one."""
        return () if self.out_features is None or self.family.has_classes else (self.out_features,)

    @property
    def shapes(self) -> dict[str, Shape]:
        """The shape that each free parameter's predictor has for one row of features."""
        return {
            one.name: self.outputs + one.shape(self.classes) for one in free_parameters(self.family)
        }

    def kernel_shapes(self, in_features: int) -> dict[str, Shape]:
        """The kernels' shapes, for the predicted parameters."""
        predicted = (one.name for one in self.family.parameters if one.mode == "predicted")
        return {name: (in_features, math.prod(self.shapes[name])) for name in predicted}

    def bias_shapes(self) -> dict[str, Shape]:
        """The biases' shapes. A learned parameter is only a bias, so it always has one."""
        biased = (
            one for one in free_parameters(self.family) if self.use_bias or one.mode == "learned"
        )
        return {one.name: (math.prod(self.shapes[one.name]),) for one in biased}

    def start(self, init_from: Data | Targets | None) -> Constant:
        """Each free parameter's shift and unit, as flat NumPy vectors."""
        outputs = math.prod(self.outputs)
        if init_from is None:
            return jax.tree.map(np.ravel, default_constant(self.family, outputs, self.classes))
        data = init_from if isinstance(init_from, Targets) else Targets(init_from)
        rows = read_rows(self.family, data, self.classes)
        if self.outputs and rows.weights.shape[-1:] != self.outputs:
            raise ValueError(
                f"`init_from` has shape {rows.weights.shape}, but a head with out_features="
                f"{outputs} takes targets of shape (..., {outputs})."
            )
        return jax.tree.map(
            np.ravel, best_constant(self.family, rows.reshape(-1, outputs), self.classes)
        )


def storage_type(param_dtype: Any) -> np.dtype:
    """The type of shift and unit. Half precision would round a shift by more than its unit."""
    return jax.dtypes.canonicalize_dtype(jnp.promote_types(param_dtype, jnp.float32))


def refuse_call(built: str, *arguments: Any) -> None:
    """Raises if an array came where a layer's sizes belong."""
    if any(np.ndim(argument) for argument in arguments):
        raise TypeError(
            f"`make_head` returns a layer to build before it is called: `head = {built}`, "
            "and then `head(features)`."
        )


class _Call(NamedTuple):
    """The checked arguments of a call."""

    features: Any
    offsets: dict[str, Any]
    trials: Any


def _read(
    layout: Layout, arrays: Arrays, features: Data, offset: Any, trials: Data | None
) -> tuple[_Call, Shape, np.dtype]:
    features = as_array(features, "features")
    kernel = arrays.kernel[layout.family.parameters[0].name]
    if np.shape(features)[-1:] != kernel.shape[:1]:
        raise ValueError(
            f"`features` has shape {np.shape(features)}, but this head takes shape "
            f"(..., {kernel.shape[0]}), with the features on the last axis."
        )
    batch = features.shape[:-1] + layout.outputs
    offsets = read_offsets(layout.family, offset, batch, layout.classes)
    call = _Call(features, offsets, read_trials(layout.family, trials, batch))
    dtype = float_type([features, kernel] if layout.dtype is None else [np.zeros(0, layout.dtype)])
    return jax.tree.map(lambda x: stage(x, dtype), call), batch, dtype


@functools.partial(jax.jit, static_argnums=(0, 3))
def _predict(layout: Layout, arrays: Arrays, call: _Call, dtype: np.dtype) -> Prediction:
    etas, rows = {}, call.features.shape[:-1]
    for name, shape in layout.shapes.items():
        raw: Any = arrays.bias[name].astype(dtype) if name in arrays.bias else 0
        if name in arrays.kernel:
            factors = (
                x.astype(layout.dtype or dtype) for x in (call.features, arrays.kernel[name])
            )
            product = jnp.matmul(*factors, precision=layout.precision, preferred_element_type=dtype)
            raw = product + jnp.broadcast_to(raw, product.shape)
        shift, unit = (jnp.broadcast_to(x[name].astype(dtype), raw.shape) for x in arrays[2:])
        etas[name] = (shift + unit * raw).reshape(raw.shape[:-1] + shape)
    batch = rows + layout.outputs
    return join(layout.family, etas, call.offsets, call.trials, batch, layout.classes, dtype)


def predict(
    layout: Layout, arrays: Arrays, features: Data, offset: Any, trials: Data | None
) -> Prediction:
    """eta = shift + unit * (features @ kernel + bias) + offset, for each parameter."""
    call, _, dtype = _read(layout, arrays, features, offset, trials)
    return _predict(layout, arrays, call, dtype)


def nll(
    layout: Layout,
    arrays: Arrays,
    features: Data,
    y: Data,
    *,
    offset: Any = None,
    trials: Data | None = None,
    weights: Data | None = None,
    where: Data | None = None,
    reduction: rules.Reduction = "none",
) -> Array:
    """The negative log-likelihood of `predict`, which ignores the features of unselected rows."""
    call, batch, dtype = _read(layout, arrays, features, offset, trials)
    y = as_targets(y)
    batch, _ = target_batch(layout.family, batch, layout.classes, y)
    weights, where = rules.selection(weights, where, batch, dtype)
    if weights is not None or where is not None:
        call = call._replace(features=_selected_rows(call.features, weights, where, batch))
    pred = _predict(layout, arrays, call, dtype)
    return layout.family.nll(pred, y, weights=weights, where=where, reduction=reduction)


@functools.partial(jax.jit, static_argnums=3)
def _selected_rows(features: Array, weights: Any, where: Any, batch: Shape) -> Array:
    """Zeroes the rows with nothing selected, whose NaNs would reach the kernel's gradient."""
    rows = features.shape[:-1]
    shared = [axis for axis in range(len(batch)) if axis >= len(rows) or rows[axis] == 1]
    selected = rules.selected_by(weights, where, batch).any(shared).reshape(rows)
    return jnp.where(align(selected, features), features, 0)
