"""`compare`: which family suits these targets, by cross-validated likelihood."""

import dataclasses
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmheads import links
from glmheads.arrays import Data
from glmheads.domains import COUNTS, SIGNS, UNIT, labels
from glmheads.families import Censored, Family, Hurdle, ZeroInflated, get_family
from glmheads.families.censored import as_targets
from glmheads.fitting.data import Rows, Targets, selected_values
from glmheads.fitting.design import read_features
from glmheads.fitting.errors import FitError
from glmheads.fitting.fit import fit_rows, read_column
from glmheads.fitting.precision import eager_float64
from glmheads.fitting.result import text_table

_MASS, _DENSITY, _MIXED = "a probability mass", "a density", "a density with a mass at 0"


class Ranked(NamedTuple):
    """One family's place in a comparison."""

    family: Family
    nll: float
    """The mean held-out negative log-likelihood."""
    stderr: float
    """The standard error of `nll`."""
    behind: float
    """How far `nll` is above the top family's."""
    behind_stderr: float
    """The standard error of that, from paired differences."""
    parameter_count: int


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """Families in order of held-out likelihood. It prints as a table.

    Attributes:
        ranking: One row per family, best first.
        left_out: Why each other candidate was not ranked.
    """

    ranking: list[Ranked]
    left_out: dict[Family, str]

    @property
    def best(self) -> Family:
        """The family with the fewest parameters within one standard error of the top."""
        close = (row for row in self.ranking if row.behind <= row.behind_stderr)
        return min(close, key=lambda row: row.parameter_count).family

    def __repr__(self) -> str:
        families = [row.family for row in self.ranking] + list(self.left_out)
        names = [family.name for family in families]
        label = {one: one.name if names.count(one.name) == 1 else repr(one) for one in families}
        header = ["family", "held-out NLL", "std. error", "behind", "std. error", "parameters", ""]
        rows = [
            [
                label[row.family],
                *(f"{x:.4f}" for x in row[1:5]),
                str(row.parameter_count),
                "best" * (row.family == self.best),
            ]
            for row in self.ranking
        ]
        notes = [f"Left out {label[family]}: {why}" for family, why in self.left_out.items()]
        return "\n".join([text_table(header, rows), *notes])


def compare(
    X: Data | None,
    y: Data,
    families: Sequence[str | Family] | None = None,
    *,
    offset: Any = None,
    trials: Data | None = None,
    weights: Data | None = None,
    where: Data | None = None,
    l2: float = 0.0,
    folds: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> Comparison:
    """Ranks families by the cross-validated likelihood of their exact fits.

    A probability mass is never ranked against a density. Whole numbers from 0 up count as masses,
    unless `families` holds only densities. The other arguments are those of `fit`.

    Args:
        X: The features, or None to compare the targets' own distribution.
        y: The targets, which may be `Censored`.
        families: The candidates. By default, the built-in ones that suit the targets.
        folds: The number of folds.
        seed: Decides which rows fall in which fold.
        progress: Whether to report progress on standard error.
    """
    data = Targets(as_targets(y), offset=offset, trials=trials, weights=weights, where=where)
    values = selected_values(data)
    if isinstance(data.y, Censored):
        # An open end, or a lower bound of 0, says nothing about the kind of target.
        exact = np.asarray(data.y.lower) == np.asarray(data.y.upper)
        values = values[
            np.isfinite(values) & ((values != 0) | (np.asarray(data.y.lower)[exact] == 0).any())
        ]
    if isinstance(families, str | Family):
        families = [families]
    candidates = _suitable(values, data) if families is None else map(get_family, families)
    usable, left_out = _comparable(dict.fromkeys(candidates), data, values)
    scores = {}
    for number, (family, (rows, classes)) in enumerate(usable.items(), 1):
        if progress:
            print(
                f"\rFitting {number} of {len(usable)}: {family.name:<40}",
                end="",
                file=sys.stderr,
                flush=True,
            )
        features, shares = read_features(X, len(rows.weights)), rows.weights
        try:
            with eager_float64():
                scores[family] = _held_out(family, features, rows, classes, l2, folds, seed)
        except FitError as error:
            left_out[family] = str(error)
    if progress:
        print("\r" + " " * 60 + "\r", end="", file=sys.stderr, flush=True)
    if not scores:
        raise FitError(
            "No family could be ranked."
            + "".join(f"\n{one.name}: {why}" for one, why in left_out.items())
        )
    return Comparison(_ranking(scores, shares), left_out)


def _comparable(
    candidates: Iterable[Family], data: Targets, values: np.ndarray
) -> tuple[dict[Family, tuple[Rows, int | None]], dict[Family, str]]:
    """The data as each usable family reads it, and why each other family is not usable."""
    read, left_out = {}, {}
    for family in candidates:
        try:
            with eager_float64():
                rows = read_column(family, data)
            if (
                family.elements.step
                and values.ndim == 1
                and not family.elements.contains(values).all()
            ):
                raise ValueError("it is not a distribution over these values.")
            read[family] = rows
        except ValueError as error:
            left_out[family] = str(error)
    kinds = {family: _kind(family, values) for family in read}
    wanted = min(
        kinds.values(), key=[_natural_kind(values), _MIXED, _DENSITY, _MASS].index, default=""
    )
    for family, kind in kinds.items():
        if kind != wanted:
            left_out[family] = f"it gives {kind}, which cannot be ranked against {wanted}."
            del read[family]
    return read, left_out


def _natural_kind(values: np.ndarray) -> str:
    if COUNTS.contains(values).all() or SIGNS.contains(values).all():
        return _MASS
    return _MIXED if values.min() == 0 else _DENSITY


def _kind(family: Family, values: np.ndarray) -> str:
    if family.elements.step:
        return _MASS
    return _MIXED if family.atom and (values == 0).any() else _DENSITY


def _suitable(values: np.ndarray, data: Targets) -> list[Family]:
    """The built-in families worth trying on these targets."""
    names: list[Any]
    binary = ("logit", "probit", "cloglog")
    if values.ndim > 1:
        names = ["multinomial" if COUNTS.contains(values).all() else "dirichlet"]
    elif data.trials is not None:
        names = [get_family("binomial", link) for link in binary]
    elif labels(2).contains(values).all() or SIGNS.contains(values).all():
        names = [
            get_family("bipolar" if values.min() < 0 else "bernoulli", link) for link in binary
        ]
    elif _natural_kind(values) == _MASS:
        names = ["poisson", "geometric", "negative_binomial"]
        if values.min() == 0:
            names += [ZeroInflated(base, "learned") for base in ("poisson", "negative_binomial")]
            names += [Hurdle("negative_binomial")]
    elif _natural_kind(values) == _MIXED:
        names = ["tweedie", *map(Hurdle, ("gamma", "lognormal", "weibull"))]
    else:
        names = ["gaussian", "laplace", "hyperbolic_secant", "student_t", "cauchy"]
        if values.min() > 0:
            names += [
                "lognormal",
                "gamma",
                "exponential",
                "inverse_gaussian",
                "weibull",
                "generalized_pareto",
            ]
        names += ["beta"] * bool(UNIT.contains(values).all())
    families = [get_family(name) for name in names]
    # An offset means one thing on the log scale and another on the identity's.
    logged = [family for family in families if family.link == links.Log()]
    return logged if data.offset is not None and logged else families


def _held_out(
    family: Family,
    features: tuple[np.ndarray, list[str]],
    rows: Rows,
    classes: int | None,
    l2: float,
    folds: int,
    seed: int,
) -> tuple[np.ndarray, int]:
    """Each row's loss under the fit that left its fold out, and the number of coefficients."""
    used = np.flatnonzero(rows.weights)
    if not 2 <= folds <= len(used):
        raise ValueError(f"`folds` lies between 2 and the number of rows, but got {folds}.")
    fold = np.full(len(rows.weights), -1)
    fold[used] = np.random.default_rng(seed).permutation(len(used)) % folds
    losses = np.zeros(len(fold))
    for k in range(folds):
        result = fit_rows(
            family, *features, rows._replace(weights=rows.weights * (fold != k)), classes, l2
        )
        pred = result.predict(features[0], rows.offsets, rows.trials)
        losses += np.asarray(family.nll(pred, rows.y, where=fold == k))
    if not np.isfinite(losses).all():
        raise FitError("it gives some held-out targets no probability.")
    return losses, result.parameter_count


def _ranking(scores: dict[Family, tuple[np.ndarray, int]], weights: np.ndarray) -> list[Ranked]:
    def mean_and_error(x: np.ndarray) -> tuple[float, float]:
        mean = np.average(x, weights=weights)
        # Weights are frequencies, but never make for fewer observations than there are rows.
        count = max(weights.sum(), np.count_nonzero(weights))
        return float(mean), float(
            np.sqrt(np.average((x - mean) ** 2, weights=weights) / (count - 1))
        )

    order = sorted(scores, key=lambda family: weights @ scores[family][0])
    top = scores[order[0]][0]
    return [
        Ranked(
            family,
            *mean_and_error(scores[family][0]),
            *mean_and_error(scores[family][0] - top),
            scores[family][1],
        )
        for family in order
    ]
