"""Sets a trained head's dispersions, or its temperature, on held-out data."""

import functools
import math
import operator
from collections.abc import Callable

import jax
import numpy as np

from glmheads.arrays import Data, as_array, to_host
from glmheads.families import Family, Mixture
from glmheads.fitting.constant import free_parameters
from glmheads.fitting.data import Rows, Targets
from glmheads.fitting.design import Design, read_design
from glmheads.fitting.errors import FitError
from glmheads.fitting.fit import starting_point
from glmheads.fitting.model import Model
from glmheads.fitting.precision import eager_float64
from glmheads.fitting.problem import Problem
from glmheads.heads import core
from glmheads.heads.solving import each_output, in_float64, is_stacked, solve


def calibrate(
    layout: core.Layout, arrays: core.Arrays, features: Data, data: Targets
) -> core.Arrays:
    """Solves the other parameters' biases or, for a classifier with none, a temperature."""
    family, arrays = layout.family, in_float64(arrays)
    first, *others = free_parameters(family)
    if is_stacked(arrays):
        return _calibrate_ensemble(layout, arrays, features, data)
    if not others and not first.link.bounded:
        raise ValueError(
            f"{family} has no free dispersion or temperature to calibrate. Use a family that has "
            "one, such as negative_binomial for counts."
        )
    if any(one.name not in arrays.bias for one in others):
        raise ValueError("`calibrate` adjusts biases, but this head was built with use_bias=False.")
    with eager_float64():
        for output, matrix, rows in each_output(layout, arrays, features, data):
            design = read_design(*matrix, rows.weights, centred=False)
            design.require_finite()
            if not others:
                _temper(layout, arrays, output, design, rows)
                continue
            model, design = (
                Model(family, layout.classes, (), tuple(others)),
                design.without(list(range(len(design.names)))),
            )
            _, units, spread = starting_point(model, design, rows._replace(offsets={}))
            table, _ = solve(Problem.of(model, design, rows, units, 0.0, True), spread)
            for name, change in model.predictors(table[:, 0]).items():
                own = slice(output * change.size, (output + 1) * change.size)
                arrays.bias[name][own] += change.ravel() / arrays.unit[name][own]
    return arrays


def _calibrate_ensemble(
    layout: core.Layout, arrays: core.Arrays, features: Data, data: Targets
) -> core.Arrays:
    """Moves every member's dispersion by the one amount that suits their mixture best.

    Members calibrated one by one each allow for their own error, which mixing then counts again.
    """
    second = free_parameters(layout.family)[1:2]
    if not second or second[0].vector is not None or second[0].name not in arrays.bias:
        raise ValueError(
            "An ensemble is calibrated through the bias of a dispersion, which this head of "
            f"{layout.family} does not have. Calibrate each member in turn."
        )
    name, features = second[0].name, to_host(as_array(features, "features"))
    bias = arrays.bias[name]
    if bias.ndim != 2 or features.ndim < 3 or len(features) != len(bias):
        raise ValueError(
            f"The heads are stacked in shape {bias.shape[:-1]} and the features have shape "
            f"{features.shape}. Both need the members on their first axis, and only there."
        )
    # Linen's default shift and unit are not variables, so nothing has stacked them.
    shift, units = jax.tree.map(lambda x: np.broadcast_to(x, (len(bias), x.shape[-1])), arrays[2:])
    arrays = arrays._replace(shift=shift, unit=units)
    family, size = Mixture(layout.family, len(bias), "equal"), math.prod(second[0].components)

    def loss(rows: Rows, step: np.ndarray, change: float) -> float:
        return _mean_loss(family, rows, {name: rows.offsets[name] + change * step})

    members = (
        each_output(layout, jax.tree.map(operator.itemgetter(k), arrays), own, data)
        for k, own in enumerate(features)
    )
    with eager_float64():
        for problems in zip(*members, strict=True):
            (output, _, rows), offsets = problems[0], [own.offsets for *_, own in problems]
            rows = rows._replace(offsets=jax.tree.map(lambda *x: np.stack(x, -1), *offsets))
            own = slice(output * size, (output + 1) * size)
            step = units[name][:, own].T.reshape(*second[0].components, -1)
            bias[:, own] += _best_change(functools.partial(loss, rows, step))
    return arrays


def _mean_loss(family: Family, rows: Rows, changed: dict[str, np.ndarray]) -> float:
    pred = family.from_eta(rows.offsets | changed, trials=rows.trials)
    return float(family.nll(pred, rows.y, weights=rows.weights, reduction="mean"))


def _best_change(loss: Callable[[float], float]) -> float:
    """The minimum of a loss in the logarithm of a factor, which may be a thousand either way."""
    from scipy import optimize  # Slow to import.

    def finite(change: float) -> float:
        return float(np.nan_to_num(loss(change), nan=1e30, posinf=1e30))

    best = optimize.minimize_scalar(finite, bounds=(-7, 7), options={"xatol": 1e-7})
    if best.fun >= 1e30:
        raise FitError(
            "The likelihood is 0 or undefined on these rows. Check the features for NaN."
        )
    return float(best.x)


def _temper(
    layout: core.Layout, arrays: core.Arrays, output: int, design: Design, rows: Rows
) -> None:
    """Scales one output's first predictor, but not its offset, by the factor that fits best."""
    family, name = layout.family, layout.family.parameters[0].name
    eta = rows.offsets[name]
    own = slice(output * eta[0].size, (output + 1) * eta[0].size)
    kernel, shift, unit = (
        arrays.kernel[name][:, own],
        arrays.shift[name][own],
        arrays.unit[name][own],
    )
    bias = arrays.bias[name][own] + shift / unit if layout.use_bias else 0
    scaled = (unit * (design.matrix @ kernel + bias)).reshape(eta.shape)

    def loss(log_factor: float) -> float:
        return _mean_loss(family, rows, {name: eta + math.expm1(log_factor) * scaled})

    best = _best_change(loss)
    if loss(best - 0.5) <= loss(best) or loss(best + 0.5) <= loss(best):
        raise FitError(
            "No finite temperature is best: on these rows the head is either never wrong (perfect "
            "separation) or no better than chance. Calibrate on more held-out rows."
        )
    kernel *= math.exp(best)
    if layout.use_bias:
        arrays.bias[name][own] += math.expm1(best) * bias
