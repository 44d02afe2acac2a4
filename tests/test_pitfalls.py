"""Small inputs that loss libraries commonly get wrong. The right values are from mpmath."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from pytest import approx  # noqa: PT013

import glmheads as gh

cross_entropy = gh.losses.categorical_cross_entropy


def nll(name, y, **params):
    family = gh.get_family(name)
    return family.nll(family.from_params(**params), y)


def test_a_ruled_out_class_costs_nothing():
    logits, target = jnp.array([2, 0, -np.inf]), np.array([1.0, 0, 0])
    assert cross_entropy(logits, target) == approx(0.126928011)
    for mode in (jax.jacrev, jax.jacfwd):
        np.testing.assert_allclose(
            mode(cross_entropy)(logits, target), [-0.11920292, 0.11920292, 0], 1e-6
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("poisson", {}),
        ("geometric", {}),
        ("negative_binomial", {"dispersion": 2.0}),
        ("bernoulli", {}),
    ],
)
def test_a_mean_of_zero_for_a_count_of_zero(name, options):
    loss = gh.get_family(name, "identity", **options).nll
    assert jax.value_and_grad(loss)(0.0, 0) == (0, 1)
    assert loss(0.0, 1) == np.inf
    assert np.isnan(loss(-0.5, 0))


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "geometric", "tweedie"])
def test_no_exposure_and_no_events(name):
    family = gh.get_family(name)
    etas = dict.fromkeys(family.parameter_names, 0.5)
    value, slopes = jax.value_and_grad(lambda e: family.nll(family.from_eta(e, offset=-np.inf), 0))(
        etas
    )
    assert value == 0
    assert all(slope == 0 for slope in slopes.values())


def test_a_masked_nan():
    def loss(x, where):
        return gh.losses.huber(x, [1.5, np.nan], where=where, reduction="sum")

    value, slope = jax.value_and_grad(loss)(np.ones(2), [True, False])
    assert (value, *slope) == (0.125, -0.5, 0)


def test_the_mean_of_nothing():
    value, slope = jax.value_and_grad(
        lambda x: gh.losses.huber(x, [1, 2], where=False, reduction="mean")
    )(3.0)
    assert value == slope == 0


def test_right_censored_normal():
    value, slope = jax.value_and_grad(gh.get_family("gaussian", scale=1.0).nll)(
        0.0, gh.Censored.right(7, False)
    )
    assert (value, slope) == (approx(27.3843075), approx(-7.137545613))


def test_right_censored_student_t():
    value, slope = jax.value_and_grad(
        lambda df: nll("student_t", gh.Censored(2, np.inf), loc=0, scale=1, df=df)
    )(5.0)
    assert (value, slope) == (approx(2.976523167), approx(0.1117699329, rel=1e-5))


def test_a_middle_ordinal_class_far_in_the_tail():
    assert nll("ordinal", 1, loc=-25, cutpoints=[-1, 1]) == approx(24.14541346)


def test_probit_curvature_far_in_the_tail():
    assert jax.hessian(gh.get_family("bernoulli", "probit").nll)(-50.0, 1) == approx(0.999600957)


def test_gamma_log_cdf_far_in_the_tail():
    assert gh.get_family("gamma").from_params(mean=50, dispersion=0.02).log_cdf(1) == approx(
        -149.458, abs=1e-3
    )


def test_cancellation():
    assert nll("negative_binomial", 3, mean=2, dispersion=1e-8) == approx(1.712317938)
    assert nll("poisson", 1e7, mean=1e7) == approx(8.977986367)
    assert nll("student_t", 0.5, loc=0, scale=1, df=1e8) == approx(1.043938537)
    slope = jax.grad(lambda a: nll("negative_binomial", 3, mean=2, dispersion=jnp.exp(a)))
    assert slope(np.log(1e-4)) == approx(9.998e-5, rel=1e-4)


def test_an_underflowing_link():
    loss = gh.get_family("negative_binomial", "softplus", dispersion=1 / 3).nll
    assert jax.value_and_grad(loss)(-120.0, 2) == (approx(240.4054651), approx(-2))


def test_gradients_at_zero():
    slope = jax.grad(gh.get_family("bernoulli").nll)
    assert (slope(0.0, 0), slope(0.0, 1)) == (0.5, -0.5)
    assert jax.hessian(gh.get_family("bernoulli").nll)(0.0, 1) == 0.25


@pytest.mark.parametrize("label", [-1, 3, 0.5])
@pytest.mark.parametrize(
    "loss", [cross_entropy, gh.get_family("categorical").nll], ids=["loss", "nll"]
)
def test_a_bad_label(loss, label):
    with pytest.raises(ValueError, match=r"whole numbers in \[0, 2\]"):
        loss(np.arange(3.0), label)
    assert all(np.isnan(x).all() for x in jax.jit(jax.value_and_grad(loss))(np.arange(3.0), label))


def test_a_fractional_count():
    assert nll("poisson", 2.5, mean=2) == approx(1.468105651)


def test_half_precision():
    assert cross_entropy(jnp.full(300, 64, jnp.bfloat16), 0) == approx(5.703782475)


def test_tweedie():
    assert nll("tweedie", 0.1, mean=2, dispersion=1, power=1.5) == approx(1.389809072)
    assert gh.losses.tweedie_deviance(2, 3, power=1.000001) == approx(0.432790288)


def test_a_column_against_a_vector():
    with pytest.raises(ValueError, match=r"\(2, 1\).*\(2,\).*predictions\[\.\.\., 0\]"):
        gh.losses.squared_error(np.ones((2, 1)), np.ones(2))


def test_exposure_is_an_offset_not_a_weight():
    layer, _ = gh.make_head("poisson")
    for keywords, rate in (({"offset": np.log([1, 3])}, 1.75), ({"weights": [1, 3]}, 4.75)):
        head = layer(1, rngs=nnx.Rngs(0), init_from=gh.Targets([1, 6], **keywords))
        assert head(np.zeros(1)).mean() == approx(rate)


def test_equal_heads_share_one_trace_and_pickle():
    traces = []

    @nnx.jit(static_argnums=1)
    def step(head, loss, x):
        traces.append(None)
        return loss(head(x), np.ones(2)).sum()

    for _ in range(3):
        layer, loss = pickle.loads(pickle.dumps(gh.make_head("gamma", gh.Power(0.5))))
        head = pickle.loads(pickle.dumps(layer(3, rngs=nnx.Rngs(0))))
        assert step(head, loss, np.ones((2, 3))) == approx(2)
    assert len(traces) == 1


def test_accumulating_over_uneven_micro_batches(rng):
    x, y, where = (
        rng.normal(size=(2, 4)),
        rng.normal(size=(2, 4)),
        np.array([[1, 0, 0, 0], [1, 1, 1, 0]], bool),
    )
    total = sum(
        gh.losses.squared_error(*batch[:2], where=batch[2], reduction="sum")
        for batch in zip(x, y, where, strict=True)
    )
    assert total / where.sum() == approx(((x - y) ** 2)[where].mean())
