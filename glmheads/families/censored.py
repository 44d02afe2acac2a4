"""Targets that are known only to lie in an interval."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Data, Shape, as_array, check_range, check_shape, is_traced
from glmheads.domains import labels


@jax.tree_util.register_pytree_node_class
class Censored:
    """Says that lower <= Y <= upper. It is accepted wherever a target is.

    Both bounds are inclusive, for counts too. Equal bounds are an exact value, and an infinite
    bound is open. It is a pytree, and indexes like an array.
    """

    def __init__(self, lower: Data, upper: Data) -> None:
        lower, upper = as_array(lower, "lower"), as_array(upper, "upper")
        shape = np.shape(lower) or np.shape(upper)
        check_shape("upper", np.shape(upper), shape, "`lower`")
        self.lower, self.upper = (_library(x).broadcast_to(x, shape) for x in (lower, upper))

    @classmethod
    def right(cls, time: Data, observed: Data) -> "Censored":
        """Exactly `time` where `observed` is true, and at least `time` elsewhere."""
        return cls(time, _open_unless(observed, time, np.inf))

    @classmethod
    def left(cls, value: Data, observed: Data) -> "Censored":
        """Exactly `value` where `observed` is true, and at most `value` elsewhere."""
        return cls(_open_unless(observed, value, -np.inf), value)

    @property
    def shape(self) -> Shape:
        """The shape of each bound."""
        return np.shape(self.lower)

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, index: Any) -> "Censored":
        return jax.tree.map(lambda bound: _library(bound, index).asarray(bound)[index], self)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Censored(lower={self.lower!r}, upper={self.upper!r})"

    def tree_flatten(self) -> tuple[tuple[Any, Any], None]:
        """Splits it for JAX."""
        return (self.lower, self.upper), None

    @classmethod
    def tree_unflatten(cls, _: None, bounds: tuple[Any, Any]) -> "Censored":
        """Rebuilds it for JAX, whose leaves need not be arrays."""
        censored = object.__new__(cls)
        censored.lower, censored.upper = bounds
        return censored


def as_targets(y: Data) -> Any:
    """Converts targets, which may be censored."""
    return y if isinstance(y, Censored) else as_array(y, "y")


def _library(*arrays: Any) -> Any:
    """Host data stays on the host, where it keeps its float64 digits."""
    return jnp if any(isinstance(x, Array) for x in jax.tree.leaves(arrays)) else np


def _open_unless(observed: Data, value: Data, end: float) -> Any:
    observed, value = as_array(observed, "observed"), as_array(value, "value")
    check_shape("observed", np.shape(observed), np.shape(value), "the values")
    if not is_traced(observed):
        # A missing flag makes a bad target, which a mask may still leave out.
        check_range("observed", np.nan_to_num(np.asarray(observed, float)), labels(2))
    xp = _library(observed, value)
    return xp.where(observed == 1, value, xp.where(observed == 0, end, value * np.nan))
