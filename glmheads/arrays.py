"""Turns data as users hold it into arrays, and checks its shape and range."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import multihost_utils

from glmheads.domains import Domain

Data: TypeAlias = Any
"""A JAX or NumPy array, a number, a list, or a pandas or Polars column or frame."""

Shape = tuple[int, ...]


def is_traced(*trees: Any) -> bool:
    """Whether any array's values are hidden by a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def as_array(data: Data, name: str) -> Any:
    """Returns JAX arrays and Python numbers as they are, and everything else as a NumPy array.

    Missing values become NaN.
    """
    if isinstance(data, Array) or type(data) in (float, int, bool):
        array = data
    elif isinstance(data, list | tuple) and data and is_traced(data[0], data[-1]):
        array = jnp.asarray(data)
    elif isinstance(data, np.ma.MaskedArray):
        array = np.ma.filled(data.astype(float), np.nan)
    else:
        array = np.asarray(data)
    dtype = getattr(array, "dtype", np.dtype(float))
    if dtype == np.object_ and data is not None:
        return np.array([_number(item, name) for item in array.flat]).reshape(array.shape)
    if dtype.kind in "OUSTMmc":
        raise TypeError(f"`{name}` must hold real numbers, but has dtype {dtype}. {_ENCODE}")
    return array


_ENCODE = "Convert it first; classes are numbered from 0."


def _number(item: Any, name: str) -> float:
    if item is None or type(item).__name__ == "NAType":
        return np.nan
    if not hasattr(item, "__float__") or isinstance(item, str | bytes):
        raise TypeError(f"`{name}` must hold real numbers, but holds {item!r}. {_ENCODE}")
    return float(item)


def to_host(x: Any, dtype: Any = None) -> np.ndarray:
    """A NumPy array of all of `x`, also when its shards lie on several hosts."""
    if isinstance(x, Array) and not x.is_fully_addressable:
        x = multihost_utils.process_allgather(x, tiled=True)
    return np.asarray(x, dtype)


def float_type(arrays: Iterable[Any]) -> np.dtype:
    """The type to compute in: that of the widest float array, and at least float32."""
    widths = [
        x.dtype.itemsize
        for x in arrays
        if hasattr(x, "dtype")
        and jnp.issubdtype(x.dtype, jnp.floating)
        and not getattr(x, "weak_type", False)
    ]
    return jax.dtypes.canonicalize_dtype(np.float64 if max(widths, default=8) > 4 else np.float32)


def stage(array: Any, dtype: np.dtype) -> Any:
    """Readies an array for a jitted call, which must cast it to `dtype`.

    Host data is cast here, since JAX would wrap a 64-bit integer around into 32 bits.
    """
    return array if array is None or isinstance(array, Array) else np.asarray(array, dtype)


def check_shape(name: str, shape: Shape, expected: Shape, owner: str) -> None:
    """Requires a scalar, or the expected shape with any of its axes shrunk to 1."""
    same_rank = len(shape) == len(expected)
    if shape == () or (
        same_rank and all(n in (1, m) for n, m in zip(shape, expected, strict=True))
    ):
        return
    if len(shape) == len(expected) + 1 and shape[-1] == 1:
        fix = f"Drop the last axis with `{name}[..., 0]`, or give {owner} one too."
    elif len(shape) == len(expected) - 1:
        axis = "[..., None]" if shape == expected[:-1] else "[None]"
        fix = f"Add the missing axis, as in `{name}{axis}`."
    else:
        fix = f"Reshape it to {expected}; an axis of length 1 is shared along that axis."
    raise ValueError(f"`{name}` has shape {shape}, which does not fit {expected} of {owner}. {fix}")


def check_range(name: str, array: Any, domain: Domain) -> None:
    """Requires every element of a concrete array to lie in a domain. A traced one passes."""
    if is_traced(array):
        return
    values = np.asarray(array, float)
    outside = values[~domain.contains(values)]
    if outside.size:
        raise ValueError(f"`{name}` takes {domain}, but got {outside[0]:g}.")
