"""The rules for losses, as one suite over every loss, family and modifier."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import glmheads as gh
from glmheads.families import FAMILIES, Hurdle, Mixture, Truncated, ZeroInflated
from tests.oracles import losses as oracle

N = 6
WEIGHTS = np.array([2, 0, 0.5, 1, 3, 1], np.float32)
WHERE = np.array([True, True, True, False, True, True])
KEPT = (WEIGHTS > 0) & WHERE


class Subject(NamedTuple):
    loss: Callable
    x: Any
    y: np.ndarray


def _loss_subject(name):
    rng = np.random.default_rng(0)
    x, y, options = rng.normal(size=N), np.array([1, 3, 2, 1, 4, 2]), {}
    for table in (oracle.OF_RESIDUAL, oracle.OF_MEAN, oracle.OF_LOGIT, oracle.OF_SCORE):
        options = table[name][0] if name in table else options
    if name in oracle.OF_MEAN:
        x = np.exp(x)
    elif name in oracle.OF_LOGIT:
        y = y % 2
    elif name in oracle.OF_SCORE:
        y = 2 * (y % 2) - 1
    elif name not in oracle.OF_RESIDUAL:
        name, _, soft = name.partition(" ")
        x, options = rng.normal(size=(N, 5)), oracle.OF_CLASSES.get(name, [{}])[0]
        y = rng.multinomial(8, [0.2] * 5, N) / 8 if soft else y
    return Subject(functools.partial(getattr(gh.losses, name), **options), np.float32(x), y)


def _family_subject(family):
    rng, family = np.random.default_rng(0), gh.get_family(family)
    start = family.start(5 if family.has_classes else None)
    x = {
        one.name: np.float32(start[one.name] + rng.normal(0, 0.5, (N, *start[one.name].shape)))
        for one in family.parameters
        if one.mode != "fixed"
    }
    y = np.array([1, 3, 2, 0, 4, 0]) + (not family.support.contains(np.zeros(5)).all())
    special = {
        "bernoulli": y % 2,
        "bipolar": 2 * (y % 2) - 1,
        "beta": y / 8,
        "multinomial": rng.multinomial(8, [0.2] * 5, N),
        "dirichlet": (rng.multinomial(11, [0.2] * 5, N) + 1) / 16,
    }

    def loss(x, y, **rules):
        return family.nll(family.from_eta(x, trials=8 if family.takes_trials else None), y, **rules)

    return Subject(loss, x, special.get(family.name, y))


_NAMES = [name for name in gh.losses.__all__ if name != "linear_cross_entropy"]
_NAMES += [f"{name} soft" for name in ("categorical_cross_entropy", "kl_divergence", "focal")]
_MODIFIED = [
    ZeroInflated("negative_binomial"),
    Hurdle("lognormal"),
    Truncated("gaussian", -1, 9),
    Mixture("gaussian", 2),
]
SUBJECTS = [pytest.param((_loss_subject, name), id=name) for name in _NAMES] + [
    pytest.param((_family_subject, family), id=f"nll {getattr(family, 'name', family)}")
    for family in [*FAMILIES, *_MODIFIED]
]


def spoil(array, rows, value=np.nan):
    array = np.array(array, np.float32)
    array[rows] = value
    return array


def rows_of(tree):
    return np.concatenate([np.reshape(leaf, (N, -1)) for leaf in jax.tree.leaves(tree)], 1)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_masks_weights_and_derivatives(subject):
    loss, x, y = subject[0](subject[1])
    y = np.float32(y)
    step = jax.tree.map(
        lambda leaf: np.float32(np.cos(np.arange(leaf.size)).reshape(leaf.shape)), x
    )

    @jax.jit
    def everything(x, y, weights, where):
        def each(x):
            return loss(x, y, weights=weights, where=where)

        def mean(x):
            return loss(x, y, weights=weights, where=where, reduction="mean")

        values, forward = jax.jvp(each, (x,), (step,))
        (average, slope), (_, curve) = jax.jvp(jax.value_and_grad(mean), (x,), (step,))
        return values, forward, average, slope, curve

    ones, everywhere = np.ones(N, np.float32), np.ones(N, bool)
    plain, forward, _, slope, curve = everything(x, y, ones, everywhere)
    assert np.isfinite(rows_of([plain, forward, slope, curve])).all()
    np.testing.assert_allclose(forward, N * (rows_of(slope) * rows_of(step)).sum(1), 1e-4, 1e-5)
    moved = [
        everything(jax.tree.map(lambda a, b, h=h: a + h * b, x, step), y, ones, everywhere)
        for h in (-2e-3, 2e-3)
    ]
    np.testing.assert_allclose(forward, (moved[1][0] - moved[0][0]) / 4e-3, 1e-2, 2e-3)
    np.testing.assert_allclose(
        rows_of(curve), (rows_of(moved[1][3]) - rows_of(moved[0][3])) / 4e-3, 2e-2, 1e-3
    )

    # Whatever lies under a mask or a zero weight changes nothing.
    share = np.where(KEPT, WEIGHTS, 0)
    for junk in (np.nan, np.inf):
        dirty = jax.tree.map(lambda leaf, junk=junk: spoil(leaf, ~KEPT, junk), (x, y))
        values, tangent, average, *slopes = everything(*dirty, spoil(WEIGHTS, 3), WHERE)
        np.testing.assert_allclose(values, share * plain, 1e-6)
        np.testing.assert_allclose(tangent, share * forward, 1e-5)
        np.testing.assert_allclose(average, share @ plain / share.sum(), 1e-5)
        expected = rows_of([slope, curve]) * (N * share / share.sum())[:, None]
        np.testing.assert_allclose(rows_of(slopes), expected, 1e-4, 1e-6)
        assert not rows_of(slopes)[~KEPT].any()
    nothing = everything(*dirty, ones, ~everywhere)
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(nothing))

    # A traced bad target gives NaN in its own row alone.
    values, _, average, slope, _ = everything(x, spoil(y, 2), ones, everywhere)
    assert np.isnan(average)
    np.testing.assert_array_equal(np.isnan(values), np.arange(N) == 2)
    np.testing.assert_array_equal(np.isnan(rows_of(slope)).any(1), np.arange(N) == 2)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_a_large_batch_is_its_parts(subject):
    """A CPU takes it by another route, in rows of which the last overlaps."""
    loss, x, y = subject[0](subject[1])
    dirty, copies = jax.tree.map(lambda leaf: spoil(leaf, ~KEPT), (x, y)), 1367

    @jax.jit
    @jax.value_and_grad
    def mean(x, y, weights, where):
        return loss(x, y, weights=weights, where=where, reduction="mean")

    def repeated(tree):
        return jax.tree.map(lambda leaf: np.concatenate([leaf] * copies), tree)

    (value, slopes), found = mean(*dirty, WEIGHTS, WHERE), mean(*repeated((*dirty, WEIGHTS, WHERE)))
    np.testing.assert_allclose(found[0], value, 1e-5)
    for large, small in zip(*map(jax.tree.leaves, (found[1], repeated(slopes))), strict=True):
        np.testing.assert_allclose(copies * large, small, 1e-4, 1e-6)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_types_shapes_and_vmap(subject):
    loss, x, y = subject[0](subject[1])
    half = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.bfloat16), x)
    x = jax.tree.map(np.float32, half)
    plain = loss(x, np.float32(y))
    assert (plain.shape, plain.dtype) == ((N,), np.float32)

    held = (pd.Series, pl.Series) if y.ndim == 1 else (pd.DataFrame, pl.DataFrame)
    for targets in (y, y.tolist(), *(kind(y) for kind in held)):
        np.testing.assert_array_equal(loss(x, targets), plain)
    from_half, mapped = jax.jit(lambda half, x, y: (loss(half, y), jax.vmap(loss)(x, y)))(
        half, x, y
    )
    assert from_half.dtype == np.float32
    np.testing.assert_allclose([from_half, mapped], [plain, plain], 1e-5)
    with jax.enable_x64(True):
        assert jax.eval_shape(loss, jax.tree.map(np.float64, x), y).dtype == np.float64
        assert jax.eval_shape(loss, x, np.float32(y)).dtype == np.float32

    with pytest.raises(ValueError, match=r"2 invalid of 6.*index 1"):
        loss(x, spoil(y, [1, 4]))
    for wrong in ({"weights": WEIGHTS[:, None]}, {"where": WHERE[:4]}):
        with pytest.raises(ValueError, match=r"shape \((6, 1|4,)\).*\(6,\)"):
            loss(x, y, **wrong)
    with pytest.raises(ValueError, match="shape"):
        loss(x, y[:, None, None])


def test_sum_and_broadcast_weights(rng):
    x, y, w = rng.normal(size=(4, 1)), rng.normal(size=(4, 3)), rng.random((1, 3))
    expected = w * (y - x) ** 2
    loss = functools.partial(gh.losses.squared_error, x, y, weights=w)
    assert loss(reduction="sum") == pytest.approx(expected.sum(), rel=1e-6)
    assert loss(reduction="mean") == pytest.approx(expected.sum() / (4 * w.sum()), rel=1e-6)
    assert gh.losses.squared_error([], [], reduction="mean") == 0


def test_a_masked_nan_does_not_reach_a_shared_parameter():
    family = gh.get_family("gamma")

    def loss(etas):
        return family.nll(
            family.from_eta(etas), [2.0, np.nan], where=[True, False], reduction="sum"
        )

    slopes = jax.grad(loss)({"mean": 0.0, "dispersion": 0.0})
    assert slopes["mean"] == pytest.approx(1 - 2)
    assert slopes["dispersion"] == pytest.approx(-1 + np.euler_gamma + np.log(2))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="Int64"),
        pl.Series([True, None, False]),
        pl.Series([1, None, 0]),
        np.ma.array([1, 1, 0], mask=[False, True, False]),
        [True, None, False],
    ],
    ids=lambda column: type(column).__name__,
)
def test_missing_values_raise_unless_masked(column):
    with pytest.raises(ValueError, match=r"1 invalid of 3.*index 1"):
        gh.losses.binary_cross_entropy(np.zeros(3), column)
    values = gh.losses.binary_cross_entropy(
        np.zeros(3), column, where=pd.Series([True, False, True])
    )
    np.testing.assert_allclose(values, [np.log(2), 0, np.log(2)], 1e-6)


def test_64_bit_integers_do_not_wrap_around():
    assert gh.losses.absolute_error(0.0, np.array(2**32 + 2**20)) == 2.0**32 + 2**20
    with pytest.raises(ValueError, match="invalid"):
        gh.losses.categorical_cross_entropy(np.zeros((1, 3)), np.array([2**32]))


def test_concrete_targets_are_checked_inside_jit():
    with pytest.raises(ValueError, match="index 1"):
        jax.jit(lambda x: gh.losses.poisson_deviance(x, np.array([1, -1])))(np.ones(2))


def test_a_traced_negative_weight_gives_nan():
    values = jax.jit(lambda w: gh.losses.squared_error(0.0, np.ones(2), weights=w))(
        np.array([1, -1])
    )
    np.testing.assert_array_equal(values, [1, np.nan])
