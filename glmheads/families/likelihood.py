"""A family's negative log-likelihood, under the rules that every loss follows."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from glmheads import domains
from glmheads.arrays import Data, Shape, as_array, check_shape, float_type, stage
from glmheads.families.censored import Censored, as_targets
from glmheads.families.distribution import Params, log_likelihood, number_line
from glmheads.families.prediction import Prediction, link_up
from glmheads.losses import rules
from glmheads.losses.catalogue import class_batch
from glmheads.losses.routes import Effort

if TYPE_CHECKING:
    from glmheads.families.base import Family

_SUGGESTIONS = (
    (domains.SIGNS, "bipolar"),
    (domains.labels(2), "bernoulli"),
    (domains.COUNTS, "poisson or negative_binomial (for labels, categorical)"),
    (domains.UNIT, "beta"),
    (domains.CLOSED_UNIT, "bernoulli"),
    (domains.POSITIVE, "gamma or lognormal"),
    (domains.NON_NEGATIVE, "tweedie"),
    (domains.REAL, "gaussian"),
)


Formula = Callable[["Family", Params, Any], Array]


def _negative_log_likelihood(family: "Family", p: Params, y: Any) -> Array:
    return -log_likelihood(family, p, y)


@dataclasses.dataclass(frozen=True)
class Likelihood(rules.Objective):
    """A family's objective, whose inputs are predictors and whose targets are `(y, trials)`."""

    family: "Family"
    vectors: bool
    classes: int | None
    formula: Formula = _negative_log_likelihood

    @property
    def effort(self) -> Effort:
        return "heavy" if self.family.heavy else "medium"

    def iterates(self, targets: Any) -> bool:
        uses_tails = (
            isinstance(targets[0], Censored) or self.formula is not _negative_log_likelihood
        )
        return uses_tails or self.family.iterates

    def values(self, inputs: Any, targets: Any) -> Array:
        y, trials = targets
        return self.formula(self.family, link_up(self.family, inputs, trials), y)

    def accepts(self, targets: Any) -> Array:
        y, trials = targets
        return self.family.accepts(y, self.vectors, self.classes, trials)

    def requirement(self, targets: Any, selected: np.ndarray) -> str:
        (y, trials), family = targets, self.family
        wanted = family.target_domain(self.vectors, self.classes)
        text = f"{family.name} takes {wanted}"
        if trials is not None:
            text += f" that {'sum to' if self.vectors else 'are at most'} the whole number `trials`"
        if isinstance(y, Censored):
            return f"{text}, and a censored target needs lower <= upper with such a value between."
        if np.isnan(y[selected]).any():
            return f"{text}, and no family takes a missing value."
        fits = (name for domain, name in _SUGGESTIONS if domain.contains(y[selected]).all())
        other = None if self.vectors else next(fits, None)
        return f"{text} (as {y.dtype})." + (f" These targets would suit {other}." if other else "")


def target_batch(family: "Family", batch: Shape, classes: int | None, y: Any) -> tuple[Shape, bool]:
    """The batch shape of targets for predictions of a given batch, and whether they are vectors."""
    shape = y.shape if isinstance(y, Censored) else np.shape(y)
    if isinstance(y, Censored):
        number_line(family)
    if family.takes_vectors:
        assert classes is not None
        if isinstance(family.support, domains.Vectors):
            if shape[-1:] != (classes,):
                raise ValueError(
                    f"{family.name} takes targets with {classes} classes on their last axis, as "
                    f"its predictions of shape {(*batch, classes)} have, but got shape {shape}."
                )
            batch = batch or shape[:-1]
        full = class_batch((*batch, classes), shape)
        return full, full != shape
    check_shape("predictions", batch, shape or batch, "the targets")
    return shape or batch, False


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class NegativeLogLikelihood:
    """The callable that `family.nll` returns. Unlike a bound method, it compares by value."""

    family: "Family"

    def __call__(
        self,
        pred: Prediction | Data,
        y: Data,
        *,
        weights: Data | None = None,
        where: Data | None = None,
        reduction: rules.Reduction = "none",
    ) -> Array:
        """The full negative log-likelihood, constants included.

        Args:
            pred: A `Prediction` of this family, or an array of first predictors when every other
                parameter is fixed.
            y: The targets, which may be `Censored`.
            weights: Non-negative multipliers of each example's loss. A weight of 0 masks.
            where: A mask. Where it is false, value and gradient are exactly 0.
            reduction: `"none"`, `"sum"`, or `"mean"` over the selected examples' total weight.
        """
        if not isinstance(pred, Prediction):
            pred = self.family.from_eta(pred)
        if pred.family != self.family:
            raise ValueError(
                f"This is the nll of {self.family}, but the prediction is of {pred.family}. "
                "Use `pred.family.nll`."
            )
        keywords = rules.Rules(weights=weights, where=where, reduction=reduction)
        return score_prediction(_negative_log_likelihood, pred, y, keywords)


def score_prediction(formula: Formula, pred: Prediction, y: Data, keywords: rules.Rules) -> Array:
    """Applies the rules for losses to `formula(family, p, y)`."""
    y = as_targets(y)
    batch, vectors = target_batch(pred.family, pred.shape, pred.classes, y)
    pred = pred[(None,) * len(batch)] if batch and not pred.shape else pred
    objective = Likelihood(pred.family, vectors, pred.classes, formula)
    dtype = float_type([pred.eta, *jax.tree.leaves(y)])
    return rules.score(objective, pred.compact, (y, pred.trials), batch, dtype, **keywords)


def holds_vectors(family: "Family", y: Any, classes: int | None) -> bool:
    """Whether targets with no predictions beside them have a class axis."""
    if isinstance(y, Censored) or not family.takes_vectors:
        return False
    if isinstance(family.support, domains.Vectors):
        return True
    if np.ndim(y) < 2 or y.shape[-1] != (classes or y.shape[-1]):
        return False
    # Rows of labels could only be mistaken for probabilities if they were all one-hot.
    rows = np.nan_to_num(np.asarray(y, float))
    return bool((rows != rows.round()).any() or ((rows >= 0).all() and (rows.sum(-1) <= 1).all()))


def check_targets(
    family: "Family",
    y: Data,
    trials: Data | None,
    weights: Data | None,
    where: Data | None,
    classes: int | None,
) -> tuple[Shape, bool]:
    """Checks targets on their own, and returns their batch shape and whether they are vectors."""
    y = as_targets(y)
    vectors = holds_vectors(family, y, classes)
    batch = y.shape if isinstance(y, Censored) else np.shape(y)[: np.ndim(y) - vectors]
    if vectors or isinstance(y, Censored):
        target_batch(family, batch, classes or (y.shape or (1,))[-1], y)
    if trials is not None:
        trials = as_array(trials, "trials")
        check_shape("trials", np.shape(trials), batch, "the targets")
    dtype = float_type(jax.tree.leaves(y))
    targets = jax.tree.map(lambda x: stage(x, dtype), (y, trials))
    rules.checked(
        Likelihood(family, vectors, classes), targets, batch, dtype, weights=weights, where=where
    )
    return batch, vectors
