"""The losses that optax or PyTorch also has, with their gradients."""

import functools

import jax
import numpy as np
import optax

import glmheads as gh
from benchmarks.harness import US, Result, against_floor, installed, jitted, race, torch_call
from benchmarks.problems import CLASSES

_OPTIONS = {"poisson_deviance": {"link": "log"}}
_LABELS = ["categorical_cross_entropy", "crammer_singer", "weston_watkins"]
_VECTORS = ["categorical_cross_entropy (probabilities)", "kl_divergence"]

_OPTAX = {
    "squared_error": optax.losses.squared_error,
    "huber": optax.losses.huber_loss,
    "log_cosh": optax.losses.log_cosh,
    "hinge": optax.losses.hinge_loss,
    "binary_cross_entropy": optax.losses.sigmoid_binary_cross_entropy,
    "binary_focal": optax.losses.sigmoid_focal_loss,
    "categorical_cross_entropy": optax.losses.softmax_cross_entropy_with_integer_labels,
    "categorical_cross_entropy (probabilities)": optax.losses.softmax_cross_entropy,
    "crammer_singer": optax.losses.multiclass_hinge_loss,
    "kl_divergence": lambda s, p: optax.losses.kl_divergence(jax.nn.log_softmax(s), p),
}
WITH_PEERS = sorted(
    {*_OPTAX, "absolute_error", "poisson_deviance", "bipolar_cross_entropy", "weston_watkins"}
)


def _torch_losses() -> dict:
    if not (f := installed("torch.nn.functional")):
        return {}
    return {
        "squared_error": f.mse_loss,
        "absolute_error": f.l1_loss,
        "huber": f.huber_loss,
        "poisson_deviance": lambda s, y: 2 * (f.poisson_nll_loss(s, y) + (y.xlogy(y) - y).mean()),
        "binary_cross_entropy": f.binary_cross_entropy_with_logits,
        "bipolar_cross_entropy": f.soft_margin_loss,
        "categorical_cross_entropy": lambda s, y: f.cross_entropy(s, y.long()),
        "categorical_cross_entropy (probabilities)": f.cross_entropy,
        "weston_watkins": lambda s, y: CLASSES * f.multi_margin_loss(s, y.long()),
        "kl_divergence": lambda s, p: f.kl_div(s.log_softmax(-1), p, reduction="batchmean"),
    }


def _data(name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    if name in _LABELS + _VECTORS:
        scores = rng.standard_normal((size, CLASSES), np.float32)
        if name in _LABELS:
            return scores, rng.integers(0, CLASSES, size, np.int32)
        return scores, np.float32(rng.dirichlet(np.ones(CLASSES), size))
    x, y = rng.standard_normal((2, size), np.float32)
    if name.startswith("binary"):
        y = y > 0
    elif "hinge" in name or name.startswith("bipolar"):
        y = np.where(y > 0, 1, -1)
    elif "link" in _OPTIONS.get(name, {}):
        y = np.ceil(np.exp(y))
    return x, np.float32(y)


def measure(name: str, size: int) -> Result:
    """Races the mean of one loss."""
    x, y = _data(name, size)
    ours = functools.partial(getattr(gh.losses, name.split()[0]), **_OPTIONS.get(name, {}))
    contenders = {US: jitted(jax.value_and_grad(functools.partial(ours, reduction="mean")), x, y)}
    if name in _OPTAX:
        contenders["optax"] = jitted(
            jax.value_and_grad(lambda x, y: _OPTAX[name](x, y).mean()), x, y
        )
    if name in (theirs := _torch_losses()):
        contenders["PyTorch"] = torch_call(theirs[name], [x], [y])
    return (
        race(name, size, contenders)
        if len(contenders) > 1
        else against_floor(name, size, contenders[US], (x, y))
    )
