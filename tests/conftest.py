import jax
import numpy as np
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def lenient_ranks():
    """For tests that call other libraries, which promote ranks freely."""
    with jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture(autouse=True, scope="module")
def _release_compiled_code():
    """Thousands of live executables would exhaust the process's memory maps."""
    yield
    jax.clear_caches()
