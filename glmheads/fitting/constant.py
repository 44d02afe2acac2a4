"""The best constant prediction, from which heads and exact fits start."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from glmheads import links
from glmheads.domains import REAL
from glmheads.families import Censored, Family, Parameter, Sample
from glmheads.fitting.data import Rows
from glmheads.fitting.precision import eager_float64
from glmheads.fitting.refinement import Vectors, refined
from glmheads.numerics.derivatives import align

# Outputs are independent, so they are refined in groups of about this many targets.
_GROUP_SIZE = 2**20


class Constant(NamedTuple):
    """Each free parameter's predictor and the size of a natural step in it, outputs first."""

    shift: Vectors
    unit: Vectors


def free_parameters(family: Family) -> list[Parameter]:
    """The parameters that are predicted or learned."""
    return [one for one in family.parameters if one.mode != "fixed"]


def default_constant(family: Family, outputs: int, classes: int | None) -> Constant:
    """A valid start that needs no data."""
    with eager_float64():
        start = family.start(classes)
    shift = {one.name: np.stack([start[one.name]] * outputs) for one in free_parameters(family)}
    return Constant(shift, jax.tree.map(np.ones_like, shift))


def best_constant(family: Family, rows: Rows, classes: int | None, refine: bool = True) -> Constant:
    """Fits every output of `rows`, whose batch is (examples, outputs), or only guesses."""
    examples, outputs = rows.weights.shape
    width = max(1, _GROUP_SIZE // examples)
    dtype = jnp.result_type(float)
    with eager_float64(), np.errstate(all="ignore"):
        groups = [
            _fit_group(family, rows.take(np.s_[:, i : i + width]), classes, refine, dtype)
            for i in range(0, outputs, width)
        ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *groups)


def _fit_group(
    family: Family, rows: Rows, classes: int | None, refine: bool, dtype: np.dtype
) -> Constant:
    first, offsets = family.parameters[0], dict(rows.offsets)
    sample = Sample(typical_targets(family, rows.y), rows.weights, rows.trials, classes)
    varied: Any = (sample.variance() > 0).reshape(rows.weights.shape[1], -1).any(-1)
    net = sample
    if type(first.link) is links.Identity and first.name in offsets and not family.has_classes:
        net = dataclasses.replace(sample, y=sample.y - offsets[first.name])
        if family.support == REAL:
            sample, varied = net, net.variance() > 0
            del offsets[first.name]
    elif first.link == links.Log() and first.name in offsets and first.components:
        # Components are placed on the rates, which a count with little exposure says little about.
        exposure = np.exp(offsets.pop(first.name))
        sample = sample.reweighted(
            np.nan_to_num(exposure) if family.elements.step else exposure > 0
        )
        sample = dataclasses.replace(sample, y=sample.y / exposure)

    guess = family.guess(sample)
    shift, unit = default_constant(family, len(varied), classes)
    for one in free_parameters(family):
        eta = shift[one.name]
        if one.name in guess:
            value = np.clip(guess[one.name], *one.limits) if one.limits else guess[one.name]
            guessed = np.asarray(one.to_eta(jnp.asarray(np.broadcast_to(value, eta.shape))))
            eta = np.where(np.isfinite(guessed), guessed, eta)
        if one.name in offsets:
            eta = eta - align(_typical_offset(one, sample, offsets[one.name], eta), eta)
        shift[one.name] = eta

    def units() -> Vectors:
        steps = {
            one.name: np.asarray(one.link.unit(jnp.asarray(shift[one.name])))
            for one in free_parameters(family)
        }
        if isinstance(first.link, links.Identity):
            steps[first.name] = align(family.spread(net), shift[first.name]) * unit[first.name]
        return {name: np.where(step > 0, step, 1.0) for name, step in steps.items()}

    censored = isinstance(rows.y, Censored)
    # A mixture's best constant may be a spike on one value, so its components keep their spread.
    settled = bool(first.components) or (family.exact_guess and not offsets)
    if refine and (censored or not settled) and varied.any():
        shift = refined(family, rows, classes, shift, units(), varied, dtype)
    return Constant(shift, units())


def typical_targets(family: Family, y: Any) -> np.ndarray:
    """A plausible exact value for each target that is censored."""
    if not isinstance(y, Censored):
        return y
    support: Any = family.support
    lower, upper = np.maximum(y.lower, support.low), np.minimum(y.upper, support.high)
    value = np.where(np.isinf(upper), lower, np.where(np.isinf(lower), upper, (lower + upper) / 2))
    value = np.floor(value) if support.step == 1 else value
    usable = support.contains(value)
    return np.where(usable, value, np.median(value[usable]) if usable.any() else support.middle)


def _typical_offset(
    one: Parameter, sample: Sample, offset: np.ndarray, eta: np.ndarray
) -> np.ndarray:
    """The part of an offset that the constant should cancel, leaving every example valid."""
    selected = align(sample.weights > 0, offset) & np.isfinite(offset)
    low, high = (
        np.where(selected, offset, np.inf).min(0),
        np.where(selected, offset, -np.inf).max(0),
    )
    if (isinstance(one.link, links.Log | links.Softmax) and one.domain.high != 1) or one.vector:
        typical = high + np.log(sample.mean(np.exp(offset - high)))
    elif one.link.bounded or (one.domain == REAL and type(one.link) is links.Identity):
        typical = sample.mean(np.where(selected, offset, 0))
    else:
        typical = np.where(eta.reshape(len(eta), -1)[:, 0] > 0, low, high)
    return np.nan_to_num(typical, posinf=0, neginf=0)
