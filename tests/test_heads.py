import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from scipy import special, stats

import glmheads as gh
from tests.apis import APIS, build_linen, build_nnx, train

NOISE = jax.nn.initializers.normal(0.3)


@pytest.mark.parametrize("build", APIS)
def test_the_predictor_formula_with_every_mode_and_several_outputs(rng, build):
    x, y, offset = (
        rng.normal(size=(4, 5, 3)),
        rng.normal(size=(4, 5, 2)),
        rng.normal(size=(4, 1, 2)),
    )
    family = gh.get_family("student_t", scale="predicted", df=5.0)
    head = build(family, x, 2, kernel_init=NOISE, bias_init=NOISE)
    kernel, bias = (jax.tree.map(np.asarray, head.params[group]) for group in ("kernel", "bias"))
    assert jax.tree.map(np.shape, (kernel, bias)) == (
        {"loc": (3, 2), "scale": (3, 2)},
        {"loc": (2,), "scale": (2,)},
    )

    offsets = {"loc": offset, "df": np.log(2)}
    loc, scale = (
        x @ kernel["loc"] + bias["loc"] + offset,
        np.exp(x @ kernel["scale"] + bias["scale"]),
    )
    pred = head.predict(head.params, x, offset=offsets)
    expected = -stats.t(10, loc, scale).logpdf(y)
    np.testing.assert_allclose(family.nll(pred, y), expected, 1e-5, 1e-6)
    np.testing.assert_allclose(head.nll(head.params, x, y, offset=offsets), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("build", APIS)
def test_a_learned_parameter_keeps_its_bias(build):
    head = build("gamma", np.ones((2, 3)), use_bias=False)
    assert jax.tree.map(np.shape, head.params) == {
        "kernel": {"mean": (3, 1)},
        "bias": {"dispersion": (1,)},
    }


@pytest.mark.parametrize("build", APIS)
def test_the_features_of_unselected_rows_are_ignored(rng, build):
    x, y = rng.normal(size=(4, 3)), rng.poisson(2, (4, 2))
    where = np.array([[1, 1], [0, 0], [0, 1], [1, 0]], bool)
    head, dirty = build("poisson", x, 2), np.where(where.any(1, keepdims=True), x, np.nan)
    slopes = jax.grad(lambda w: head.nll(w, dirty, y, where=where, reduction="sum"))(head.params)
    np.testing.assert_allclose(slopes["kernel"]["mean"], x.T @ ((1 - y) * where), 1e-5)


@pytest.mark.parametrize("build", APIS)
def test_feature_types(rng, build):
    x = rng.integers(0, 5, (6, 3))
    head = build("gaussian", x, kernel_init=NOISE)
    expected = x @ np.asarray(head.params["kernel"]["loc"])[:, 0]
    for features in (x, x.tolist(), pd.DataFrame(x), jnp.asarray(x, jnp.bfloat16)):
        np.testing.assert_allclose(head.predict(head.params, features).eta, expected, 1e-5)
    half = build(
        "gaussian", x, dtype=jnp.bfloat16, param_dtype=jnp.bfloat16, init_from=1e6 + x[:, 0]
    )
    np.testing.assert_allclose(half.predict(half.params, x).mean(), 1e6 + x[:, 0].mean(), 1e-7)


@pytest.mark.parametrize("name", gh.families.FAMILIES)
def test_every_valid_link_starts_inside_its_domain(name):
    for link in [*gh.links.LINKS, "canonical"]:
        try:
            family = gh.get_family(name, link)
        except ValueError:
            continue
        first, eta = family.parameters[0], family.start(3 if family.has_classes else None)
        assert first.domain.contains(first.to_value(jnp.asarray(eta[first.name]))).all(), link


def test_linen_units_are_needed_only_after_init_from():
    layer, x = gh.linen.make_head("gaussian").layer, np.ones((2, 3))
    fitted = layer(init_from=np.array([10.0, 30]))
    assert hash(fitted) == hash(layer(init_from=[10, 30]))
    variables = jax.jit(fitted.init)(jax.random.key(0), x)
    assert set(variables) == {"params", "units"}
    assert set(layer().init(jax.random.key(0), x)) == {"params"}
    np.testing.assert_array_equal(layer().apply(variables, x).mean(), 20)
    np.testing.assert_array_equal(layer().apply({"params": variables["params"]}, x).mean(), 0)
    with pytest.raises(ValueError, match="`units` collection"):
        fitted.apply({"params": variables["params"]}, x)


def test_linen_head_inside_a_model_called_twice():
    layer, _ = gh.linen.make_head("poisson")

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            head = layer(
                init_from=[2, 4],
                kernel_metadata={"out_sharding": (None, "model")},
            )
            return head(x).mean() + head(nn.Dense(3)(x)).mean()

    variables = Model().init(jax.random.key(0), np.ones((2, 3)))
    np.testing.assert_allclose(jax.jit(Model().apply)(variables, np.ones((2, 3))), 6, 1e-6)
    assert nn.get_partition_spec(variables)["params"]["GLMHead_0"]["kernel"]["mean"] == jax.P(
        None, "model"
    )


def test_flax_is_imported_on_first_use():
    steps = [
        "import sys, glmheads as gh",
        "gh.losses.huber(0, 1)",
        "assert 'flax' not in sys.modules",
        "gh.make_head",
        "assert 'flax' in sys.modules",
    ]
    subprocess.run([sys.executable, "-c", "; ".join(steps)], check=True)


@pytest.mark.parametrize(
    ("build", "maker"),
    [(build_nnx, gh.make_quantile_head), (build_linen, gh.linen.make_quantile_head)],
)
def test_quantile_heads_fit_and_never_cross(rng, build, maker):
    levels, x = [0.05, 0.3, 0.5, 0.95], rng.uniform(-1, 1, (8000, 1))
    y = 500 + 100 * np.exp(0.3 * x[:, 0]) * rng.normal(size=8000)
    head, loss = build(levels, x, maker=maker, init_from=y), maker(levels).loss
    start = np.asarray(head.predict(head.params, x))
    np.testing.assert_allclose(start[0], np.quantile(y, levels), 1e-3)
    residual = y[:, None] - start
    np.testing.assert_allclose(
        loss(start, y), (residual * (levels - 1.0 * (residual < 0))).mean(1), 1e-4
    )

    params, _ = train(lambda w: loss(head.predict(w, x), y, reduction="mean"), head.params)
    truth = 500 + 100 * np.exp(0.3 * x) * special.ndtri(levels)
    assert np.abs(head.predict(params, x) - truth).mean() < 4
    wild = jax.tree.map(lambda w: 5 * rng.normal(size=w.shape), params)
    assert (np.diff(head.predict(wild, 3 * x)) >= 0).all()


def test_nnx_state_separates_units_from_parameters():
    head = gh.make_head("gaussian").layer(3, rngs=nnx.Rngs(0), init_from=[10, 30])
    assert set(nnx.state(head, nnx.Param)) == {"kernel", "bias"}
    assert (head.shift["loc"][0], head.unit["loc"][0]) == (20, 10)
