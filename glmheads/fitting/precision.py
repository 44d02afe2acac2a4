"""The setting in which fits run."""

import contextlib
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def eager_float64() -> Iterator[None]:
    """Evaluates at once and in float64, also under `jit`. JAX's global flags stay as they are."""
    # A TPU has no float64, so its host does the work.
    host = jax.default_device("cpu") if jax.default_backend() == "tpu" else contextlib.nullcontext()
    with jax.enable_x64(True), host, jax.core.eval_context():
        yield
