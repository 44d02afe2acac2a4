"""Figures for checking and showing a `Prediction`. They need matplotlib."""

from collections.abc import Sequence
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from glmheads import metrics
from glmheads.arrays import Data, as_array
from glmheads.families import Censored, Prediction
from glmheads.families.distribution import number_line

__all__ = ["bands", "diagnostics", "pit", "qq", "reliability", "residuals", "rootogram"]

_IDEAL: dict[str, Any] = {"color": "0.25", "linestyle": "--", "linewidth": 1}
# More points than this would only overprint one another.
_MOST_POINTS = 4000


def _axes(ax: Axes | None, title: str, xlabel: str, ylabel: str) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _scores(pred: Prediction, y: Data, key: Array | None) -> np.ndarray:
    return np.ravel(metrics.quantile_residuals(pred, y, jax.random.key(0) if key is None else key))


def pit(pred: Prediction, y: Data, key: Array | None = None, ax: Axes | None = None) -> Axes:
    """A histogram that is flat for right predictions, and U-shaped for too narrow ones."""
    ax = _axes(ax, "PIT histogram", "Predicted cdf at the target", "Density")
    ax.hist(special.ndtr(_scores(pred, y, key)), 20, range=(0, 1), density=True, rwidth=0.92)
    ax.axhline(1, **_IDEAL)
    return ax


def qq(pred: Prediction, y: Data, key: Array | None = None, ax: Axes | None = None) -> Axes:
    """Quantile residuals against the normal's. Ends that bend away mean heavier tails."""
    ax, scores = (
        _axes(ax, "Q-Q plot", "Normal quantile", "Quantile residual"),
        np.sort(_scores(pred, y, key)),
    )
    normal = special.ndtri((np.arange(len(scores)) + 0.5) / len(scores))
    shown = np.unique(normal.searchsorted(np.linspace(normal[0], normal[-1], _MOST_POINTS)))
    ax.plot(normal[shown], scores[shown], ".", markersize=3)
    ax.axline((0, 0), slope=1, **_IDEAL)
    return ax


def residuals(pred: Prediction, y: Data, key: Array | None = None, ax: Axes | None = None) -> Axes:
    """Quantile residuals against the first predictor, with the running 10%, 50% and 90% points."""
    ax, scores = (
        _axes(ax, "Residuals", "Linear predictor", "Quantile residual"),
        _scores(pred, y, key),
    )
    eta = np.asarray(pred.eta).reshape(int(np.prod(pred.shape)), -1).mean(1) + np.zeros(len(scores))
    stride = max(1, len(scores) // _MOST_POINTS)
    ax.plot(eta[::stride], scores[::stride], ".", markersize=2, alpha=0.4)
    groups = np.array_split(eta.argsort(), int(np.clip(len(eta) // 100, 1, 15)))
    levels = [0.1, 0.5, 0.9]
    ax.plot(
        [np.median(eta[g]) for g in groups],
        [np.quantile(scores[g], levels) for g in groups],
        color="C1",
    )
    for level in levels:
        ax.axhline(special.ndtri(level), **_IDEAL)
    return ax


def rootogram(pred: Prediction, y: Data, ax: Axes | None = None) -> Axes:
    """Observed counts hung from the expected ones. Each bar should end on the axis."""
    ax, y = (
        _axes(ax, "Hanging rootogram", "Count", "Square root of frequency"),
        np.asarray(as_array(y, "y")),
    )
    low, high = np.quantile(y, [0, 0.995], method="higher")
    width = max(1, int(np.ceil((high - low + 1) / 40)))
    edges = np.arange(low, high + width + 1, width) - 0.5
    below = np.array([np.broadcast_to(pred.cdf(edge), y.shape).sum(dtype=float) for edge in edges])
    expected, observed = np.sqrt(np.diff(below).clip(0)), np.sqrt(np.histogram(y, edges)[0])
    middles = edges[:-1] + width / 2
    ax.bar(middles, observed, 0.85 * width, expected - observed)
    ax.plot(middles, expected, ".-", color="C1")
    ax.axhline(0, **_IDEAL)
    return ax


def reliability(pred: Prediction, y: Data, bins: int = 15, ax: Axes | None = None) -> Axes:
    """Accuracy against confidence. Points below the line mean overconfidence."""
    ax = _axes(ax, "Reliability", "Probability of the top class", "Share correct")
    weight, stated, right = map(np.asarray, metrics.reliability(pred, y, bins))
    seen = weight > 0
    error = np.sqrt(stated[seen] * (1 - stated[seen]) / weight[seen])
    ax.errorbar(stated[seen], right[seen], 2 * error, marker="o", markersize=4)
    ax.axline((1, 1), slope=1, **_IDEAL)
    return ax


def diagnostics(pred: Prediction, y: Data, key: Array | None = None) -> Figure:
    """A panel of the checks that suit the target."""
    family = pred.family
    panels: list[Any] = [
        lambda ax, draw=draw: draw(pred, y, key, ax) for draw in (pit, qq, residuals)
    ]
    if not family.ordered or number_line(family).is_pair:
        panels = panels[2:] * family.ordered + [lambda ax: reliability(pred, y, ax=ax)]
    elif number_line(family).step and not isinstance(y, Censored):
        panels.append(lambda ax: rootogram(pred, y, ax))
    figure, axes = plt.subplots(
        1, len(panels), figsize=(3.4 * len(panels), 3.3), layout="constrained", squeeze=False
    )
    for draw, ax in zip(panels, axes[0], strict=True):
        draw(ax)
    figure.suptitle(family.name)
    return figure


def bands(
    x: Data,
    pred: Prediction,
    y: Data | None = None,
    masses: Sequence[float] = (0.5, 0.9),
    ax: Axes | None = None,
) -> Axes:
    """The predicted median and central intervals along one variable, over the targets if given."""
    ax, x = _axes(ax, "", "", ""), np.asarray(as_array(x, "x"))
    if x.shape != pred.shape or x.ndim != 1:
        raise ValueError(
            f"`x` has shape {x.shape} and the prediction {pred.shape}; both need (n,)."
        )
    order = x.argsort()
    for rank, mass in enumerate(sorted(masses, reverse=True), 1):
        low, high = (np.asarray(end)[order] for end in pred.interval(mass))
        shade = 0.5 * rank / (len(masses) + 0.5)
        ax.fill_between(
            x[order], low, high, color="C0", alpha=shade, linewidth=0, label=f"{mass:.0%} interval"
        )
    ax.plot(x[order], np.asarray(pred.median())[order], color="C0", label="median")
    if y is not None:
        ax.plot(x, np.asarray(as_array(y, "y")), ".", color="0.2", markersize=2, alpha=0.6)
    ax.legend(frameon=False)
    return ax
