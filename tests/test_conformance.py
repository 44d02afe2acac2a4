import jax
import jax.numpy as jnp
import pytest

import glmheads as gh
from glmheads.families import FAMILIES, Hurdle, Mixture, Truncated, ZeroInflated

MODIFIED = [
    ZeroInflated("poisson"),
    ZeroInflated("ordinal"),
    ZeroInflated("lognormal"),
    Hurdle("poisson"),
    Hurdle("lognormal"),
    Hurdle("weibull"),
    Truncated("laplace", lower=3),
    Truncated("poisson", lower=1),
    Truncated("ordinal", upper=1),
    Mixture("gaussian", 3),
    Mixture("weibull", 2),
    Mixture("categorical", 2),
    ZeroInflated(Mixture("poisson", 2)),
    Mixture(Hurdle("lognormal"), 2),
]


@pytest.fixture(autouse=True)
def _compile_quickly():
    """These checks run each program once. The accuracy tests cover the optimised code."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.parametrize("family", [*FAMILIES, *MODIFIED], ids=lambda f: getattr(f, "name", f))
def test_family_conforms(family):
    gh.testing.check_family(family)


@pytest.mark.parametrize(
    ("formula", "distort", "complaint"),
    [
        ("log_density", lambda x: x + 0.01, "cdf"),
        ("mean", lambda x: x + 0.01, "mean"),
        ("variance", lambda x: 1.01 * x, "variance"),
        ("mode", lambda x: x + 0.2, "mode"),
        ("sample", lambda x: 1.3 * x, "samples"),
        ("log_tails", lambda x: tuple(jnp.round(t, 12) for t in x), "first derivative"),
    ],
)
def test_a_wrong_formula_is_caught(formula, distort, complaint):
    right = getattr(gh.families.Gaussian, formula)
    wrong = type("Wrong", (gh.families.Gaussian,), {formula: lambda *args: distort(right(*args))})
    with pytest.raises(AssertionError, match=complaint):
        gh.testing.check_family(wrong())
