"""The output layer as pure functions of its arrays. The Flax layers are shells on these."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Data, Shape, as_array, float_type, stage
from glmheads.families import Family, Prediction
from glmheads.families.assembly import join, read_offsets, read_trials
from glmheads.families.censored import as_targets
from glmheads.families.likelihood import Likelihood, NegativeLogLikelihood, target_batch
from glmheads.fitting.constant import Constant, best_constant, default_constant, free_parameters
from glmheads.fitting.data import Targets, read_rows
from glmheads.losses import rules
from glmheads.losses.blockwise import NARROWEST, Batch, linear_loss
from glmheads.losses.linear import project, reduce_labelled, softmax_layer_loss
from glmheads.numerics.fusion import store_gradient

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
        if self.precision is None and self.width < NARROWEST:
            # An accelerator's default keeps two or three digits, and saves a narrow layer no time.
            object.__setattr__(self, "precision", "highest")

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

    @property
    def width(self) -> int:
        """How many predictors one row of features gives."""
        return sum(shape[1] for shape in self.kernel_shapes(1).values())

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
def _predict(
    layout: Layout, arrays: Arrays, call: _Call, dtype: np.dtype
) -> tuple[Prediction, dict[str, Array]]:
    etas, rows = {}, call.features.shape[:-1]
    for name, shape in layout.shapes.items():
        raw: Any = arrays.bias[name].astype(dtype) if name in arrays.bias else 0
        if name in arrays.kernel:
            features, kernel = (
                x.astype(layout.dtype or dtype) for x in (call.features, arrays.kernel[name])
            )
            product = project(features, kernel, layout.precision, dtype)
            raw = store_gradient(product + jnp.broadcast_to(raw, product.shape))
        shift, unit = (jnp.broadcast_to(x[name].astype(dtype), raw.shape) for x in arrays[2:])
        etas[name] = (shift + unit * raw).reshape(raw.shape[:-1] + shape)
    batch = rows + layout.outputs
    return join(layout.family, etas, call.offsets, call.trials, batch, layout.classes, dtype)


def predict(
    layout: Layout, arrays: Arrays, features: Data, offset: Any, trials: Data | None
) -> Prediction:
    """eta = shift + unit * (features @ kernel + bias) + offset, for each parameter."""
    call, _, dtype = _read(layout, arrays, features, offset, trials)
    return Prediction.sharing(*_predict(layout, arrays, call, dtype))


def nll(
    layout: Layout,
    arrays: Arrays,
    features: Data,
    y: Data,
    *,
    offset: Any = None,
    trials: Data | None = None,
    **keywords: Unpack[rules.Rules],
) -> Array:
    """The negative log-likelihood of `predict`, in blocks if the head is wide."""
    call, own, dtype = _read(layout, arrays, features, offset, trials)
    y = as_targets(y)
    shape, vectors = target_batch(layout.family, own, layout.classes, y)
    dtype = float_type([np.zeros(0, dtype), *jax.tree.leaves(y)])
    y = jax.tree.map(lambda x: stage(x, dtype), y)
    objective = Likelihood(layout.family, vectors, layout.classes)
    weights, where, reduction = rules.checked(objective, (y, call.trials), shape, dtype, **keywords)
    features = (
        call.features[(None,) * (len(shape) - len(own))] if shape and not own else call.features
    )
    batch = Batch(features, (y, call.offsets, call.trials), weights, where)
    return linear_loss(
        _Loss(layout, dtype),
        arrays,
        batch,
        shape,
        layout.width,
        math.prod(layout.outputs) > 1,
        dtype,
        reduction,
    )


@dataclasses.dataclass(frozen=True)
class _Loss:
    """The loss of any rows of a batch, and of any of its independent outputs."""

    layout: Layout
    dtype: np.dtype

    def __call__(
        self, arrays: Arrays, batch: Batch, shape: Shape, reduction: rules.Reduction
    ) -> Array:
        layout, (y, offsets, trials) = self.layout, batch.data
        if layout.family.plain_softmax and not offsets and y.shape == batch.features.shape[:-1]:
            ((name, kernel),) = arrays.kernel.items()
            unit, start = (x[name].astype(self.dtype) for x in (arrays.unit, arrays.shift))
            features, kernel = (
                x.astype(layout.dtype or self.dtype) for x in (batch.features, kernel)
            )
            bias, y = start + unit * arrays.bias.get(name, 0), y.astype(self.dtype)
            values = softmax_layer_loss(layout.precision, features, kernel, unit, bias, y)
            return reduce_labelled(values, y, len(unit), batch, reduction)
        if math.prod(layout.outputs) > 1:
            layout = dataclasses.replace(layout, out_features=shape[-1])
        call = _Call(batch.features, offsets, trials)
        pred = Prediction.sharing(*_predict(layout, arrays, call, self.dtype))
        return layout.family.nll(
            pred, y, weights=batch.weights, where=batch.where, reduction=reduction
        )
