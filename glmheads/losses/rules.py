"""The one place where every loss and likelihood is checked, masked, weighted and reduced."""

import abc
import functools
import math
from typing import Any, Literal, TypedDict, Unpack, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Data, Shape, as_array, check_shape, is_traced, stage, to_host
from glmheads.domains import NON_NEGATIVE
from glmheads.losses import routes
from glmheads.numerics import fusion
from glmheads.numerics.derivatives import align, gate
from glmheads.numerics.sharding import auto_sharded

Reduction = Literal["none", "sum", "mean"]


class Rules(TypedDict, total=False):
    """The keywords that every loss takes.

    Attributes:
        weights: Non-negative multipliers of each example's loss. A weight of 0 masks.
        where: A mask. Where it is false, value and gradient are exactly 0, whatever lies there.
        reduction: `"none"` (the default) for one value per example, `"sum"` for the weighted sum,
            or `"mean"` for that sum over the selected examples' total weight.
    """

    weights: Data | None
    where: Data | None
    reduction: Reduction


class Objective(abc.ABC):
    """A per-example loss and the targets that it accepts. It hashes, so `jit` can key on it."""

    @property
    def effort(self) -> routes.Effort:
        """How long its formula is, which decides how a CPU goes through a batch."""
        return "medium"

    def iterates(self, targets: Any) -> bool:
        """Whether its formula may hold a loop, between whose steps many arrays are stored."""
        return False

    @abc.abstractmethod
    def values(self, inputs: Any, targets: Any) -> Array:
        """The loss of each example. Every array has the batch's full shape, then its own axes."""

    @abc.abstractmethod
    def accepts(self, targets: Any) -> Array:
        """Whether each example's target is valid."""

    @abc.abstractmethod
    def requirement(self, targets: Any, selected: np.ndarray) -> str:
        """Tells the owner of these concrete, invalid targets what is required."""


def score(
    objective: Objective,
    inputs: Any,
    targets: Any,
    batch: Shape,
    dtype: np.dtype,
    **rules: Unpack[Rules],
) -> Array:
    """Applies the rules to an objective, whose arrays are scalars or have the batch's rank."""
    inputs, targets = jax.tree.map(lambda x: stage(x, dtype), (inputs, targets))
    weights, where, reduction = checked(objective, targets, batch, dtype, **rules)
    return reduced(objective, inputs, targets, weights, where, batch, dtype, reduction)


def checked(
    objective: Objective,
    targets: Any,
    batch: Shape,
    dtype: np.dtype,
    *,
    weights: Data | None = None,
    where: Data | None = None,
    reduction: Reduction = "none",
) -> tuple[Any, Any, Reduction]:
    """Checks staged targets and the keywords, and returns the keywords ready for `reduced`."""
    if reduction not in get_args(Reduction):
        raise ValueError(f"`reduction` is 'none', 'sum' or 'mean', but got {reduction!r}.")
    weights, where = selection(weights, where, batch, dtype)
    _check_targets(objective, targets, weights, where, batch, dtype)
    return weights, where, reduction


def selection(weights: Data | None, where: Data | None, batch: Shape, dtype: np.dtype) -> list[Any]:
    """Converts weights and mask, and checks their shapes."""
    arrays = []
    for name, data in (("weights", weights), ("where", where)):
        if data is not None:
            data = as_array(data, name)
            check_shape(name, np.shape(data), batch, "the batch")
        arrays.append(data if getattr(data, "dtype", None) == np.bool_ else stage(data, dtype))
    return arrays


def selected_by(weights: Array | None, where: Array | None, batch: Shape) -> Array:
    """The examples that neither the mask nor a zero weight leaves out."""
    masks = (mask != 0 for mask in (weights, where) if mask is not None)
    return functools.reduce(jnp.logical_and, masks, jnp.ones(batch, bool))


def spread(tree: Any, batch: Shape, dtype: np.dtype) -> Any:
    """Casts every array and broadcasts it over the batch, which costs nothing under `jit`."""
    return jax.tree.map(
        lambda x: jnp.broadcast_to(jnp.asarray(x, dtype), batch + jnp.shape(x)[len(batch) :]), tree
    )


def _faults(
    objective: Objective, batch: Shape, dtype: np.dtype, targets: Any, weights: Any, where: Any
) -> dict[str, Array]:
    """The selected examples that are at fault, by cause."""
    targets, weights = spread((targets, weights), batch, dtype)
    selected = selected_by(weights, where, batch)
    faults = {"targets": selected & ~objective.accepts(targets)}
    if weights is not None:
        faults["weights"] = selected & ~NON_NEGATIVE.contains(weights)
    if where is not None and where.dtype != bool:
        faults["where"] = jnp.broadcast_to((where != 0) & (where != 1), batch)
    return faults


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _any_fault(objective: Objective, batch: Shape, dtype: np.dtype, *arrays: Any) -> Array:
    def search(*arrays: Any) -> Array:
        return functools.reduce(
            jnp.logical_or, _faults(objective, batch, dtype, *arrays).values()
        ).any()

    return auto_sharded(search, arrays, (), 0)


def _check_targets(
    objective: Objective, targets: Any, weights: Any, where: Any, batch: Shape, dtype: np.dtype
) -> None:
    """Raises if concrete targets, weights or masks are invalid. Traced ones cannot be seen."""
    if is_traced(targets, weights, where):
        return
    with jax.core.eval_context():
        if not _any_fault(objective, batch, dtype, targets, weights, where):
            return
        targets, weights, where = jax.tree.map(to_host, (targets, weights, where))
        faults = _faults(objective, batch, dtype, targets, weights, where)
        name = next(name for name in reversed(faults) if faults[name].any())
        wrong = np.asarray(faults[name])
        index = tuple(map(int, np.unravel_index(wrong.argmax(), batch)))
        data = spread({"targets": targets, "weights": weights, "where": where}[name], batch, dtype)
        shown = " and ".join(str(np.asarray(x[index])) for x in jax.tree.leaves(data))
        if name == "targets":
            selected = np.asarray(selected_by(weights, where, batch))
            advice = objective.requirement(jax.tree.map(np.asarray, data), selected)
            advice += " To leave examples out, mask them with `where=`."
        else:
            advice = "Weights are finite and not negative, and a mask is true or false."
    raise ValueError(
        f"`{name}` has {wrong.sum()} invalid of {wrong.size}; the first is {shown}, "
        f"at index {index[0] if len(index) == 1 else index}. {advice}"
    )


@jax.custom_jvp
def _scale_slope(x: Array, factor: Array) -> Array:
    """`x`, with its derivatives multiplied by a factor."""
    return x


def _scale_slope_jvp(primals: Any, tangents: Any) -> tuple[Array, Any]:
    step = tangents[0]
    if isinstance(step, Array):
        # A learned parameter's gradient is a sum too, and needs a fence as the loss does.
        step = fusion.fence(step) * primals[1]
    return _scale_slope(*primals), step


_scale_slope.defjvp(_scale_slope_jvp, symbolic_zeros=True)


@functools.partial(jax.jit, static_argnums=(0, 5, 6, 7))
def reduced(
    objective: Objective,
    inputs: Any,
    targets: Any,
    weights: Any,
    where: Any,
    batch: Shape,
    dtype: np.dtype,
    reduction: Reduction,
) -> Array:
    """The arithmetic of `score`, for arrays that are already checked."""

    def compute(inputs: Any, targets: Any, weights: Any, where: Any) -> Array:
        inputs, targets, weights = jax.tree.map(
            lambda x: x.astype(dtype), (inputs, targets, weights)
        )
        if weights is not None or where is not None:
            # Some routes give a masked example a slope of 0, which a step of NaN would still spoil.
            own = functools.partial(gate, selected_by(weights, where, batch))
            inputs, targets = jax.tree.map(
                lambda x: own(x) if x.shape[: len(batch)] == batch else x, (inputs, targets)
            )
        leaves, structure = jax.tree.flatten((inputs, targets, weights, where))

        def losses(shape: Shape, parts: list[Array]) -> Array:
            return _values(objective, shape, dtype, *jax.tree.unflatten(structure, parts))

        if reduction == "none":
            return routes.each(losses, batch, leaves, objective.effort)
        weight = total_weight(weights, where, batch, dtype) if reduction == "mean" else 1
        iterates, divisor = objective.iterates(targets), _divisor(weight).astype(dtype)
        return routes.total(losses, batch, leaves, objective.effort, iterates, divisor)

    arrays = inputs, targets, weights, where
    return auto_sharded(compute, arrays, arrays, len(batch) * (reduction == "none"))


def _values(
    objective: Objective,
    batch: Shape,
    dtype: np.dtype,
    inputs: Any,
    targets: Any,
    weights: Any,
    where: Any,
) -> Array:
    inputs, targets, weights = spread((inputs, targets, weights), batch, dtype)
    valid = objective.accepts(targets)
    if weights is not None:
        valid &= NON_NEGATIVE.contains(weights)
    masked = weights is not None or where is not None
    if masked:
        selected = selected_by(weights, where, batch)
        inputs, targets = gate(selected, (inputs, targets))

    # A bad target poisons the inputs' slopes too, since a hinge could drop it on the way back.
    poison = jnp.where(valid, 1, jnp.nan).astype(dtype)
    inputs = jax.tree.map(lambda x: _scale_slope(x, align(poison, x)), inputs)
    values = objective.values(inputs, targets) * poison

    if masked:
        values = jnp.where(selected, values, 0)
    if weights is not None:
        values *= jnp.where(selected, weights, 0)
    return values


def total_weight(weights: Any, where: Any, batch: Shape, dtype: np.dtype) -> Array | float:
    """The weight of all selected examples, without broadcasting a mask that they share."""
    if weights is None and where is None:
        return float(math.prod(batch))
    shape = jnp.broadcast_shapes(*(jnp.shape(x) for x in (weights, where) if x is not None))
    own = jnp.where(selected_by(weights, where, shape), 1 if weights is None else weights, 0)
    return own.astype(dtype).sum() * (math.prod(batch) / max(math.prod(shape), 1))


def average(total: Array, weight: Array | float) -> Array:
    """total / weight, which is 0 when nothing was selected."""
    return total / _divisor(weight)


def _divisor(weight: Array | float) -> Array:
    return jnp.where(weight == 0, 1, weight)
