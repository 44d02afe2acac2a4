"""The setting in which fits run: eagerly, and in float64 where the device has it."""

import contextlib
from collections.abc import Iterator

import jax
import numpy as np


@contextlib.contextmanager
def widest_floats() -> Iterator[np.dtype]:
    """Yields the float type to fit in. JAX's global flags stay as they are."""
    wide = jax.default_backend() != "tpu"
    with jax.enable_x64(wide), jax.core.eval_context():
        yield np.dtype(np.float64 if wide else np.float32)
