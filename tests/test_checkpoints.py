"""Saved heads open again. The committed files pin format 1 and must never be rewritten."""

from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx, serialization

import glmheads as gh

FILES = Path(__file__).parent / "checkpoints"
FAMILY = gh.get_family("student_t", scale="predicted")
X = np.array([[1.0, 2], [-1, 0.5]])


def open_nnx(state):
    head = gh.make_head(FAMILY).layer(2, rngs=nnx.Rngs(1))
    blank = nnx.to_pure_dict(nnx.state(head))
    assert jax.tree.map(np.shape, blank) == jax.tree.map(np.shape, state)
    nnx.update(head, state)
    return head(X)


def open_linen(variables):
    return gh.linen.make_head(FAMILY).layer().apply(variables, X)


@pytest.mark.parametrize(("api", "restore"), [("nnx", open_nnx), ("linen", open_linen)])
def test_format_1_opens(api, restore):
    pred = restore(serialization.msgpack_restore((FILES / f"{api}_format_1.msgpack").read_bytes()))
    np.testing.assert_allclose(pred.params["loc"], 1000 + 50 * (X @ [0.5, -0.25] + 0.125), 1e-6)
    np.testing.assert_allclose(pred.params["scale"], np.exp(3 + X @ [0.25, 0.125] - 0.5), 1e-6)
    np.testing.assert_allclose(pred.params["df"], np.exp(2 + 0.25), 1e-6)


def test_orbax_restores_init_from_into_a_plain_head(tmp_path, rng):
    options = {
        "init_from": 1e6 + 1e4 * rng.normal(size=50),
        "kernel_init": jax.nn.initializers.normal(),
    }
    head = gh.make_head(FAMILY).layer(2, rngs=nnx.Rngs(0), **options)
    module = gh.linen.make_head(FAMILY).layer(**options)
    variables = module.init(jax.random.key(0), X)
    graph, blank = nnx.split(
        nnx.eval_shape(lambda: gh.make_head(FAMILY).layer(2, rngs=nnx.Rngs(1)))
    )
    with ocp.StandardCheckpointer() as saver:
        saver.save(tmp_path / "nnx", nnx.state(head))
        saver.save(tmp_path / "linen", variables)
        saver.wait_until_finished()
        restored = nnx.merge(graph, saver.restore(tmp_path / "nnx", blank))(X)
        pairs = (
            (restored, head(X)),
            (open_linen(saver.restore(tmp_path / "linen")), module.apply(variables, X)),
        )
    for actual, expected in pairs:
        assert abs(expected.mean()[0] - 1e6) < 1e4
        jax.tree.map(np.testing.assert_array_equal, actual, expected)
