import jax
import numpy as np
import pytest
from flax import nnx
from scipy import optimize, special, stats

import glmheads as gh
from tests.apis import APIS, train


def start(family, data, out_features=None, **call):
    head = gh.make_head(family).layer(1, out_features, rngs=nnx.Rngs(0), init_from=data)
    return head(np.zeros(1), **call)


@pytest.mark.parametrize("build", APIS)
@pytest.mark.parametrize("name", ["gaussian", "laplace", "student_t"])
def test_training_does_not_depend_on_the_targets_units(rng, build, name):
    x = rng.normal(size=(500, 2))
    y = x @ [1, -0.5] + 0.3 * rng.standard_t(5, 500)
    # The biases start at their optimum, where Adam's usual eps would amplify rounding noise.
    runs = []
    for shift, unit in ((0, 1), (1e6, 1e4)):
        target = shift + unit * y
        head = build(name, x, init_from=target)
        params, history = train(
            lambda w, h=head, t=target: h.nll(w, x, t, reduction="mean"), head.params, 200, eps=1e-3
        )
        runs.append((history - np.log(unit), (head.predict(params, x).mean() - shift) / unit))
    np.testing.assert_allclose(runs[0][0], runs[1][0], atol=2e-3)
    np.testing.assert_allclose(runs[0][1], runs[1][1], atol=5e-3)
    assert np.abs(runs[1][1] - x @ [1, -0.5]).mean() < 0.05


def test_the_start_is_the_maximum_likelihood_constant(rng):
    y = rng.gamma(3, 1e5, 2000)
    shape, _, scale = stats.gamma.fit(y, floc=0)
    for link in ("log", "canonical", "softplus", "identity"):
        params = start(gh.get_family("gamma", link), y).params
        np.testing.assert_allclose(
            [params["mean"], params["dispersion"]], [shape * scale, 1 / shape], 1e-4
        )
    shape, _, scale = stats.weibull_min.fit(y / 1e5, floc=0)
    params = start("weibull", y).params
    np.testing.assert_allclose([params["scale"], params["shape"]], [1e5 * scale, shape], 2e-4)


def test_offsets_weights_masks_and_several_outputs(rng):
    exposure, weights = rng.uniform(0.1, 5, (400, 1)), rng.uniform(0, 2, (400, 2))
    y, where = (
        rng.negative_binomial(2, 1 / (1 + exposure * [1, 30])).astype(float),
        rng.random((400, 2)) < 0.8,
    )
    data = gh.Targets(
        np.where(where, y, np.nan), offset=np.log(exposure), weights=weights, where=where
    )
    pred = start("negative_binomial", data, 2)
    for k in range(2):

        def loss(eta, k=k):
            mean, size = np.exp(eta[0]) * exposure[:, 0], np.exp(-eta[1])
            return -(weights * where)[:, k] @ stats.nbinom.logpmf(
                y[:, k], size, size / (size + mean)
            )

        best = optimize.minimize(loss, [1, 0], method="Nelder-Mead", tol=1e-8).x
        np.testing.assert_allclose([eta[k] for eta in pred.etas.values()], best, atol=1e-4)


def test_units_follow_the_link(rng):
    offset = rng.normal(0, 50, 1000)
    y = 700 + offset + rng.normal(0, 3, 1000)
    head = gh.make_head("gaussian").layer(
        1, rngs=nnx.Rngs(0), init_from=gh.Targets(y, offset=offset)
    )
    assert head.unit["loc"][0] == pytest.approx(np.std(y - offset))
    assert head.unit["scale"][0] == 1
    head = gh.make_head("gamma", "canonical").layer(1, rngs=nnx.Rngs(0), init_from=y)
    assert head.unit["mean"][0] == -head.shift["mean"][0] == pytest.approx(1 / y.mean(), rel=1e-5)


def test_a_restricted_link_with_an_offset_starts_valid(rng):
    offset = rng.uniform(-4, 4, 300)
    y = rng.poisson(4.2 + offset)
    pred = start(gh.get_family("poisson", "identity"), gh.Targets(y, offset=offset))
    best = optimize.brentq(lambda c: (y / (c + offset) - 1).sum(), 1e-6 - offset[y > 0].min(), 20)
    assert pred.eta == pytest.approx(max(best, -offset.min()), abs=0.02)


def test_classes(rng):
    labels = np.array([0, 0, 0, 2, 2, 3])
    for y in (labels, np.eye(5)[labels], labels.reshape(2, 3)):
        probs = np.asarray(start("categorical", y, 5).mean())
        np.testing.assert_allclose(probs[[0, 2, 3]] / probs[3], [3, 2, 1], 1e-5)
        assert 0 < probs[1] == probs[4] < probs[3]
    offset, y = rng.normal(size=(500, 3)), rng.integers(0, 3, 500)
    eta = np.asarray(start("categorical", gh.Targets(y, offset=offset), 3).eta)
    np.testing.assert_allclose(special.softmax(eta + offset, 1).mean(0), np.bincount(y) / 500, 1e-4)
    np.testing.assert_allclose(
        start("ordinal", y, 3).cdf([0, 1]), np.bincount(y).cumsum()[:2] / 500, 1e-5
    )


@pytest.mark.parametrize("name", gh.families.FAMILIES)
def test_a_constant_target_starts_finite(name):
    family = gh.get_family(name)
    value = {"beta": 0.25, "bipolar": 1, "multinomial": [0, 4, 0], "dirichlet": [0.25, 0.25, 0.5]}
    y = np.array([value.get(name, 0 if family.support.contains(np.zeros(3)).all() else 3)] * 5)
    data = gh.Targets(y, trials=4 if family.takes_trials else None)
    shift, unit = gh.heads.core.Layout(family, 3 if family.has_classes else None).start(data)
    assert all((np.abs(eta) < 10).all() for eta in shift.values())
    assert all((step > 0).all() for step in unit.values())


def test_init_from_is_evaluated_eagerly_under_tracing():
    def create():
        return gh.make_head("gamma").layer(1, rngs=nnx.Rngs(0), init_from=y)

    y = jax.numpy.array([1.0, 2, 6])
    assert nnx.jit(create)()(np.zeros(1)).mean() == pytest.approx(3)
    assert nnx.eval_shape(create).shift["mean"].shape == (1,)
    with pytest.raises(TypeError, match="concrete"):
        jax.jit(lambda y: start("gamma", y))(y)


@pytest.mark.parametrize("rare", [False, True])
def test_many_examples_start_at_scipys_best_constant(rng, rare):
    y = rng.gamma(3, 2, 200_000)
    if rare:
        y[:3] = 2e5  # A sample misses these, and they move the mean by half.
    head = gh.make_head("gamma").layer(1, rngs=nnx.Rngs(0), init_from=y)
    shape, _, scale = stats.gamma.fit(y, floc=0)
    found = head(np.zeros(1)).params
    np.testing.assert_allclose(
        [found["mean"], found["dispersion"]], [shape * scale, 1 / shape], 1e-3
    )
