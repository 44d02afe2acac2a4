"""Each loss of `gh.losses`, as glmheads, optax and PyTorch spell it."""

import functools

import jax
import numpy as np
import optax

import glmheads as gh
from benchmarks.harness import US, installed
from benchmarks.objectives import Objective
from benchmarks.problems import CLASSES

_SOFT = "categorical_cross_entropy (probabilities)"
# `linear_cross_entropy` is a layer too, and is raced with the wide heads.
NAMES = sorted({*gh.losses.__all__, _SOFT} - {"linear_cross_entropy"})

_POSITIVE = ["gamma_deviance", "poisson_deviance", "squared_log_error", "tweedie_deviance"]
_LABELS = ["categorical_cross_entropy", "crammer_singer", "focal", "weston_watkins", "zero_one"]
_VECTORS = [
    *(_SOFT, "bhattacharyya", "hellinger", "jensen_shannon", "kl_divergence"),
    *("renyi", "total_variation", "wasserstein"),
]
_OPTIONS = {name: {"link": "log"} for name in _POSITIVE} | {
    "tweedie_deviance": {"link": "log", "power": 1.5},
    "epsilon_insensitive": {"epsilon": 0.1},
    "squared_epsilon_insensitive": {"epsilon": 0.1},
    "huberized_epsilon_insensitive": {"epsilon": 0.1, "delta": 1.0},
    "student_t": {"df": 4.0},
    "renyi": {"alpha": 2.0},
}

_OPTAX = {
    "squared_error": optax.losses.squared_error,
    "huber": optax.losses.huber_loss,
    "log_cosh": optax.losses.log_cosh,
    "hinge": optax.losses.hinge_loss,
    "binary_cross_entropy": optax.losses.sigmoid_binary_cross_entropy,
    "binary_focal": optax.losses.sigmoid_focal_loss,
    "categorical_cross_entropy": optax.losses.softmax_cross_entropy_with_integer_labels,
    _SOFT: optax.losses.softmax_cross_entropy,
    "crammer_singer": optax.losses.multiclass_hinge_loss,
    "kl_divergence": lambda s, p: optax.losses.kl_divergence(jax.nn.log_softmax(s), p),
}


def _torch_losses() -> dict:
    if not (f := installed("torch.nn.functional")):
        return {}

    def poisson_deviance(s, y, reduction):
        constant = y.xlogy(y) - y
        constant = constant.mean() if reduction == "mean" else constant
        return 2 * (f.poisson_nll_loss(s, y, reduction=reduction) + constant)

    def kl_divergence(s, p, reduction):
        if reduction == "mean":
            return f.kl_div(s.log_softmax(-1), p, reduction="batchmean")
        return f.kl_div(s.log_softmax(-1), p, reduction="none").sum(-1)

    return {
        "squared_error": f.mse_loss,
        "absolute_error": f.l1_loss,
        "huber": f.huber_loss,
        "poisson_deviance": poisson_deviance,
        "binary_cross_entropy": f.binary_cross_entropy_with_logits,
        "bipolar_cross_entropy": f.soft_margin_loss,
        "categorical_cross_entropy": f.cross_entropy,
        _SOFT: f.cross_entropy,
        "weston_watkins": lambda s, y, **how: CLASSES * f.multi_margin_loss(s, y, **how),
        "kl_divergence": kl_divergence,
    }


def _data(name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    if name in _LABELS + _VECTORS:
        scores = rng.standard_normal((size, CLASSES), np.float32)
        if name in _LABELS:
            return scores, rng.integers(0, CLASSES, size, np.int32)
        shares = rng.random((size, CLASSES), np.float32) + np.float32(1e-3)
        return scores, shares / shares.sum(-1, keepdims=True)
    x, y = rng.standard_normal((2, size), np.float32)
    if name.startswith("binary"):
        y = y > 0
    elif "hinge" in name or name.startswith("bipolar"):
        y = np.where(y > 0, 1, -1)
    elif name in _POSITIVE:
        y = np.ceil(np.exp(y))
    return x, np.float32(y)


def objective(name: str, size: int) -> Objective:
    """A loss of `(predictions, targets)`."""
    (x, y), theirs = _data(name, size), _torch_losses().get(name)
    ours = functools.partial(getattr(gh.losses, name.split()[0]), **_OPTIONS.get(name, {}))
    losses = {US: (ours, x)} | ({"optax": (_OPTAX[name], x)} if name in _OPTAX else {})
    torch = theirs and (lambda inputs, y, **how: theirs(*inputs, y, **how), [x])
    return Objective(losses, (y,), torch)
