"""Checks predictors, offsets and trials against one another, and joins them into a `Prediction`."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from glmheads._values import did_you_mean
from glmheads.arrays import Data, Shape, as_array, check_shape, float_type, stage
from glmheads.families.prediction import Prediction
from glmheads.numerics.derivatives import align

if TYPE_CHECKING:
    from glmheads.families.base import Family


def by_parameter(family: "Family", values: Any, what: str) -> dict[str, Any]:
    """Reads one value for the first parameter, or a mapping by parameter name."""
    names = family.parameter_names
    if not isinstance(values, Mapping):
        values = {names[0]: values}
    for name in values.keys() - set(names):
        raise ValueError(
            f"{what} names {name!r}, but the parameters of {family.name} are {', '.join(names)}."
            + did_you_mean(str(name), names)
        )
    return {name: value for name, value in values.items() if value is not None}


def read_offsets(
    family: "Family", offset: Any, batch: Shape, classes: int | None
) -> dict[str, Any]:
    """Converts offsets and checks their shapes, which have no component axes."""
    offsets = {
        name: as_array(x, "offset") for name, x in by_parameter(family, offset, "`offset`").items()
    }
    for one in family.parameters:
        if one.name in offsets:
            expected = batch + one.vector_shape(classes)
            check_shape(
                "offset", np.shape(offsets[one.name]), expected, f"the `{one.name}` predictor"
            )
    return offsets


def read_trials(family: "Family", trials: Data | None, batch: Shape) -> Any:
    """Converts the numbers of trials and checks their shape."""
    if trials is None:
        return None
    if not family.takes_trials:
        raise ValueError(f"{family.name} has no trials. For successes out of trials, use binomial.")
    trials = as_array(trials, "trials")
    check_shape("trials", np.shape(trials), batch, "the batch")
    return trials


def assemble(
    family: "Family", given: Any, offset: Any, trials: Data | None, natural: bool
) -> Prediction:
    """Builds a prediction from linear predictors, or from natural values."""
    arrays = {name: as_array(x, name) for name, x in by_parameter(family, given, "A key").items()}
    missing = [
        one.name for one in family.parameters if one.name not in arrays and one.mode != "fixed"
    ]
    if missing:
        raise ValueError(
            f"{family.name} also needs {', '.join(missing)}. Give every parameter by name, as in "
            f"`family.from_eta({{...}})`, or build the family with a number for `{missing[0]}`."
        )
    shapes = {one: np.shape(arrays[one.name]) for one in family.parameters if one.name in arrays}
    classes = family.count_classes({one.name: shape for one, shape in shapes.items()})
    if family.has_classes and classes is None:
        raise ValueError(f"{family.name} needs a predictor with an axis for its classes.")

    batches = [shape[: max(len(shape) - one.rank, 0)] for one, shape in shapes.items()]
    ranked = [
        shape for shape in batches if shape and len(shape) == len(next(filter(None, batches)))
    ]
    batch = tuple(next((n for n in sizes if n != 1), 1) for sizes in zip(*ranked, strict=True))
    if not batch and trials is not None:
        batch = np.shape(as_array(trials, "trials"))
    for one, shape in shapes.items():
        shared = len(shape) == one.rank
        check_shape(
            one.name, shape, (() if shared else batch) + one.shape(classes), "the prediction"
        )
        if natural:
            one.check(arrays[one.name], dataclasses.replace(one.domain, brackets="[]"))

    offsets, trials = (
        read_offsets(family, offset, batch, classes),
        read_trials(family, trials, batch),
    )
    dtype = float_type(arrays.values())
    staged = jax.tree.map(lambda x: stage(x, dtype), (arrays, offsets, trials))
    return Prediction.sharing(*join(family, *staged, batch, classes, dtype, natural))


@functools.partial(jax.jit, static_argnums=(0, 4, 5, 6, 7))
def join(
    family: "Family",
    arrays: dict[str, Any],
    offsets: dict[str, Any],
    trials: Any,
    batch: Shape,
    classes: int | None,
    dtype: np.dtype,
    natural: bool = False,
) -> tuple[Prediction, dict[str, jax.Array]]:
    """The arithmetic of `assemble`, for arrays that are already checked.

    Everything is broadcast to the whole batch, so that `vmap` and `scan` can slice any of it. The
    predictors that examples share are also returned as they were, for `Prediction.sharing`.
    """
    etas, shared = {}, {}
    for one in family.parameters:
        if one.name not in arrays | offsets:
            continue
        eta = jnp.asarray(arrays[one.name], dtype) if one.name in arrays else one.fixed_eta(dtype)
        shape = batch + one.shape(classes)
        rows = ((1,) * len(shape) + eta.shape)[eta.ndim :][: len(batch)]
        eta = jnp.broadcast_to(eta, rows + one.shape(classes))
        if natural and one.name in arrays:
            eta = one.to_eta(eta)
        if one.name in offsets:
            eta += align(jnp.asarray(offsets[one.name], dtype), eta)
        etas[one.name] = jnp.broadcast_to(eta, shape)
        if eta.shape != shape:
            shared[one.name] = eta
    trials = None if trials is None else jnp.broadcast_to(jnp.asarray(trials, dtype), batch)
    return Prediction(family, etas, trials), shared
