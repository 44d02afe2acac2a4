"""Draws `docs/figures/losses.png`. Run `python tools/loss_curves.py` from the repository root."""

import functools

import jax
import matplotlib.pyplot as plt
import numpy as np

from glmheads import losses

PANELS = [
    (
        "Convex, target 0",
        (-4, 4, 0),
        {"squared_error": {}, "absolute_error": {}, "huber": {}, "log_cosh": {}, "fair": {}}
        | {"pinball": {"tau": 0.8}, "epsilon_insensitive": {"epsilon": 1}},
    ),
    (
        "Not convex, target 0",
        (-7, 7, 0),
        {"logarithmic": {}, "cauchy": {}, "student_t": {"df": 3}, "tukey": {}},
    ),
    (
        "Positive, target 2",
        (0.2, 7, 2),
        {"poisson_deviance": {}, "tweedie_deviance": {"power": 1.5}, "gamma_deviance": {}}
        | {"squared_log_error": {}},
    ),
    (
        "Binary, target 1",
        (-4, 4, 1),
        {"binary_cross_entropy": {}, "binary_focal": {}, "hinge": {}, "squared_hinge": {}}
        | {"zero_one": {}},
    ),
]


def main():
    figure, axes = plt.subplots(
        2, len(PANELS), figsize=(13, 6), sharex="col", sharey="row", layout="constrained"
    )
    for column, (title, (low, high, target), curves) in zip(axes.T, PANELS, strict=True):
        x = np.linspace(low, high, 800)
        for name, options in curves.items():
            loss = functools.partial(getattr(losses, name), targets=target, **options)
            label = name + "".join(f" ({key}={value})" for key, value in options.items())
            for panel, curve in zip(column, jax.vmap(jax.value_and_grad(loss))(x), strict=True):
                panel.plot(x, curve, label=label)
        column[0].set(title=title, ylim=(-0.1, 7))
        column[1].set(xlabel="Prediction", ylim=(-3, 3))
        column[0].legend(fontsize=8, loc="upper center", framealpha=0.9)
    axes[0, 0].set_ylabel("Loss")
    axes[1, 0].set_ylabel("Gradient")
    figure.savefig("docs/figures/losses.png", dpi=100)


if __name__ == "__main__":
    main()
