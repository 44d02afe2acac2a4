"""Pure per-example losses, called as `loss(predictions, targets, *, ...)`.

Every one also takes `weights=None`, `where=None` and `reduction="none"`: see `rules.Rules`.
"""

from glmheads.losses.classification import (
    binary_cross_entropy,
    binary_focal,
    bipolar_cross_entropy,
    categorical_cross_entropy,
    crammer_singer,
    focal,
    hinge,
    squared_hinge,
    weston_watkins,
    zero_one,
)
from glmheads.losses.deviance import (
    gamma_deviance,
    poisson_deviance,
    squared_log_error,
    tweedie_deviance,
)
from glmheads.losses.divergences import (
    bhattacharyya,
    hellinger,
    jensen_shannon,
    kl_divergence,
    renyi,
    total_variation,
    wasserstein,
)
from glmheads.losses.linear import linear_cross_entropy
from glmheads.losses.regression import (
    absolute_error,
    cauchy,
    epsilon_insensitive,
    fair,
    huber,
    huberized_epsilon_insensitive,
    log_cosh,
    logarithmic,
    pinball,
    squared_epsilon_insensitive,
    squared_error,
    student_t,
    tukey,
)

__all__ = [
    "absolute_error",
    "bhattacharyya",
    "binary_cross_entropy",
    "binary_focal",
    "bipolar_cross_entropy",
    "categorical_cross_entropy",
    "cauchy",
    "crammer_singer",
    "epsilon_insensitive",
    "fair",
    "focal",
    "gamma_deviance",
    "hellinger",
    "hinge",
    "huber",
    "huberized_epsilon_insensitive",
    "jensen_shannon",
    "kl_divergence",
    "linear_cross_entropy",
    "log_cosh",
    "logarithmic",
    "pinball",
    "poisson_deviance",
    "renyi",
    "squared_epsilon_insensitive",
    "squared_error",
    "squared_hinge",
    "squared_log_error",
    "student_t",
    "total_variation",
    "tukey",
    "tweedie_deviance",
    "wasserstein",
    "weston_watkins",
    "zero_one",
]
