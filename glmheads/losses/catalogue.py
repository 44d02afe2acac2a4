"""What the public losses share: reading their arguments and handing them to the rules."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Data, Shape, as_array, check_range, check_shape, float_type
from glmheads.domains import PROBABILITIES, REAL, Domain, Vectors, labels
from glmheads.losses.routes import Effort
from glmheads.losses.rules import Objective, Rules, score
from glmheads.numerics.softmax import one_hot

Kernel = Callable[..., Array]
Options = Mapping[str, tuple[Data, Domain]]


@dataclasses.dataclass(frozen=True)
class _Loss(Objective):
    kernel: Kernel
    support: Domain | Vectors
    static: tuple[Any, ...]
    effort: Effort = "medium"
    ranges: tuple[Domain, ...] = ()

    def values(self, inputs: Any, targets: Any) -> Array:
        predictions, options = inputs
        values = self.kernel(predictions, targets, *self.static, *options)
        for option, domain in zip(options, self.ranges, strict=True):
            values *= jnp.where(domain.contains(option), 1, jnp.nan)  # It may have been traced.
        return values

    def accepts(self, targets: Any) -> Array:
        return self.support.contains(targets)

    def requirement(self, targets: Any, selected: np.ndarray) -> str:
        return f"This loss takes {self.support}."


def _run(
    loss: _Loss, predictions: Any, targets: Any, batch: Shape, options: Options, rules: Rules
) -> Array:
    unknown = rules.keys() - Rules.__annotations__.keys()
    if unknown:
        known = ", ".join([*options, *Rules.__annotations__])
        raise TypeError(f"Unknown keyword {unknown.pop()!r}. This loss takes: {known}.")
    values = {name: as_array(data, name) for name, (data, _) in options.items()}
    for name, (_, domain) in options.items():
        check_shape(name, np.shape(values[name]), batch, "the batch")
        check_range(name, values[name], domain)
    dtype = float_type([predictions, targets])
    loss = dataclasses.replace(loss, ranges=tuple(domain for _, domain in options.values()))
    return score(loss, (predictions, [*values.values()]), targets, batch, dtype, **rules)


def elementwise(
    kernel: Kernel,
    predictions: Data,
    targets: Data,
    rules: Rules,
    support: Domain = REAL,
    static: tuple[Any, ...] = (),
    effort: Effort = "medium",
    /,
    **options: tuple[Data, Domain],
) -> Array:
    """Scores one prediction per target, as `kernel(predictions, targets, *static, *options)`.

    Each option comes with its allowed range.
    """
    predictions, targets = as_array(predictions, "predictions"), as_array(targets, "targets")
    batch = np.shape(targets) or np.shape(predictions)
    check_shape("predictions", np.shape(predictions), batch, "the targets")
    return _run(_Loss(kernel, support, static, effort), predictions, targets, batch, options, rules)


def class_batch(scores: Shape, targets: Shape) -> Shape:
    """The batch shape of class scores and their targets, which are labels or vectors."""
    if not scores:
        raise ValueError(
            "Class scores need a last axis with one score per class, but got a scalar."
        )
    if len(targets) == len(scores) - 1 or targets[-1:] == scores[-1:]:
        batch = targets[: len(scores) - 1]
        same_rank = len(targets) in (len(scores) - 1, len(scores))
        if same_rank and all(n in (1, m) for n, m in zip(scores[:-1], batch, strict=True)):
            return batch
    fix = " Drop the labels' last axis with `targets[..., 0]`." if targets[-1:] == (1,) else ""
    raise ValueError(
        f"Targets of shape {targets} do not fit class scores of shape {scores}. Labels have shape "
        f"{scores[:-1]}, and probabilities or counts {scores}.{fix}"
    )


def by_class(
    kernel: Kernel,
    predictions: Data,
    targets: Data,
    rules: Rules,
    static: tuple[Any, ...] = (),
    effort: Effort = "medium",
    /,
    **options: tuple[Data, Domain],
) -> Array:
    """Scores one vector of class scores per target, which is a label or probabilities."""
    predictions, targets = as_array(predictions, "predictions"), as_array(targets, "targets")
    batch = class_batch(np.shape(predictions), np.shape(targets))
    support = labels(predictions.shape[-1]) if np.shape(targets) == batch else PROBABILITIES
    return _run(_Loss(kernel, support, static, effort), predictions, targets, batch, options, rules)


def as_probabilities(targets: Array, scores: Array) -> Array:
    """Class targets as vectors like `scores`. Under `jit`, a label's vector is never stored."""
    return targets if targets.ndim == scores.ndim else one_hot(targets, scores).astype(scores.dtype)
