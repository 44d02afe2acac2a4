"""Sets of numbers: the supports of targets, and the ranges of parameters and options."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from glmheads.numerics.fusion import row_min, row_sum


@dataclass(frozen=True)
class Domain:
    """An interval of the real line, or evenly spaced points in one.

    Attributes:
        low: The lower end.
        high: The upper end.
        brackets: Which ends belong to the set, as in interval notation.
        step: The spacing of the points, or 0 for the whole interval.
    """

    low: float = -math.inf
    high: float = math.inf
    brackets: str = "()"
    step: int = 0

    def contains(self, x: Any) -> Any:
        """Tests each element of a JAX or NumPy array. NaN belongs to no domain."""
        # The two commonest cases are spelt short, since they are tested in every training step.
        if self == REAL:
            return abs(x) < math.inf
        if self == SIGNS:
            return abs(x) == 1
        above = x >= self.low if self.brackets[0] == "[" else x > self.low
        inside = above & (x <= self.high if self.brackets[1] == "]" else x < self.high)
        if self.step:
            steps = (x - self.low) / self.step
            inside &= steps == steps.round()
        return inside

    def nearest(self, x: Array) -> Array:
        """Moves values that rounding has put on an open end to the nearest float inside."""
        info = jnp.finfo(x.dtype)
        eps, tiny, largest = float(info.eps), float(info.tiny), float(info.max)
        low, high = max(self.low, -largest), min(self.high, largest)
        if self.brackets[0] == "(":
            low += max(abs(low) * eps, tiny)
        if self.brackets[1] == ")":
            high -= max(abs(high) * eps / 2, tiny)
        return jnp.clip(x, low, high)

    @property
    def middle(self) -> float:
        """An unremarkable value between the ends."""
        if math.isinf(self.high):
            return 0.0 if math.isinf(self.low) else self.low + 1.0
        return self.high - 1.0 if math.isinf(self.low) else (self.low + self.high) / 2

    @property
    def is_pair(self) -> bool:
        """Whether it holds just two points."""
        return self.step > 0 and self.high - self.low == self.step

    def __str__(self) -> str:
        if self.is_pair:
            return f"{self.low:g} or {self.high:g}"
        kind = "whole numbers" if self.step else "numbers"
        if math.isinf(self.low) and math.isinf(self.high):
            return "finite numbers"
        return f"{kind} in {self.brackets[0]}{self.low:.9g}, {self.high:.9g}{self.brackets[1]}"


@dataclass(frozen=True)
class Vectors:
    """Vectors along the last axis whose elements lie in a domain, and perhaps sum to 1."""

    elements: Domain
    normalised: bool = False

    def contains(self, x: Any) -> Any:
        """Tests each vector."""
        x = jnp.asarray(x)
        if not self.normalised:
            return row_sum(jnp.where(self.elements.contains(x), 0.0, 1.0))[..., 0] == 0
        # The tolerance is wide enough for probabilities that were computed in bfloat16.
        return (self.elements.contains(row_min(x)) & (abs(row_sum(x) - 1) <= 2**-7))[..., 0]

    def __str__(self) -> str:
        return f"vectors of {self.elements}" + (" that sum to 1" if self.normalised else "")


def labels(classes: int) -> Domain:
    """The labels of so many classes."""
    if classes > 2**24:
        raise ValueError(f"Got {classes} classes; float32 tells apart at most {2**24} labels.")
    return Domain(0, classes - 1, "[]", step=1)


REAL = Domain()
POSITIVE = Domain(0)
NON_NEGATIVE = Domain(0, brackets="[)")
COUNTS = Domain(0, brackets="[)", step=1)
UNIT = Domain(0, 1)
CLOSED_UNIT = Domain(0, 1, "[]")
SIGNED_UNIT = Domain(-1, 1)
SIGNS = Domain(-1, 1, "[]", step=2)
PROBABILITIES = Vectors(NON_NEGATIVE, normalised=True)
