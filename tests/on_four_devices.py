"""Run by `test_devices.py` in a process of its own, since the device count is fixed at start-up."""

import math
import re
import sys

import jax
import numpy as np
from flax import nnx

import glmheads as gh

jax.config.update("jax_num_cpu_devices", 4)
DEPTH = 6


def check(mesh, family, rows, wide):
    rng, family = np.random.default_rng(0), gh.get_family(family)
    x = np.float32(rng.normal(size=(rows, DEPTH)))
    y = (
        rng.integers(0, wide, rows)
        if family.has_classes
        else np.float32(rng.poisson(1, (rows, wide)))
    )
    where = (np.linspace(0, 1, rows) > rng.random(y.shape).T).T

    def build(**metadata):
        init = jax.nn.initializers.normal(0.3)
        return gh.make_head(family).layer(
            DEPTH, wide, rngs=nnx.Rngs(0), kernel_init=init, **metadata
        )

    def step(head):
        graph, params, rest = nnx.split(head, nnx.Param, ...)

        def loss(params, x, rest, y, where):
            return nnx.merge(graph, params, rest).nll(x, y, where=where, reduction="mean")

        return jax.jit(jax.value_and_grad(loss, (0, 1))), params, rest

    function, params, rest = step(build())
    expected = function(params, x, rest, y, where)
    with jax.set_mesh(mesh):
        head = build(
            kernel_metadata={"out_sharding": (None, "model")},
            bias_metadata={"out_sharding": ("model",)},
        )
        x, (y, where) = (
            jax.device_put(x, jax.P("data")),
            jax.device_put((y, where), jax.P(*("data", "model")[: y.ndim])),
        )
        function, params, rest = step(head)
        compiled = function.lower(params, x, rest, y, where).compile()
        actual = compiled(params, x, rest, y, where)
        if wide < 100:
            pred = head(x)
            outside = family.nll(pred, y, where=where, reduction="mean")
            np.testing.assert_allclose(outside, expected[0], 1e-5)
            assert pred.mean().shape == pred.eta.shape
            np.testing.assert_array_less(-np.inf, pred.log_prob(pred.sample(jax.random.key(0))))
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-5 * np.abs(b).max())
    for shape in re.findall(r"\[([\d,]+)\]\S* all-(?:gather|to-all)", compiled.as_text()):
        assert math.prod(map(int, shape.split(","))) <= 2 * rows, (family, shape)
    for slope in jax.tree.leaves(actual[1][0]["kernel"]):
        assert slope.addressable_shards[0].data.shape == (DEPTH, wide // mesh.shape["model"])


def main(kind):
    for shape in ((2, 2), (4, 1), (1, 4)):
        mesh = jax.make_mesh(shape, ("data", "model"), (jax.sharding.AxisType[kind],) * 2)
        check(mesh, "categorical", 1052, 20_012)
        if shape == (2, 2):
            check(mesh, "negative_binomial", 524, 4108)
            check(mesh, "negative_binomial", 8, 12)
            check(mesh, "categorical", 8, 12)

    x = np.float32(np.random.default_rng(0).normal(size=(400, 3)))
    y = np.float32(x[:, 0] + x[:, 1] ** 3 > 0.5 * np.sin(99 * x[:, 2]))
    with jax.set_mesh(mesh):
        sharded = gh.fit("bernoulli", *jax.device_put((x, y), jax.P("model")))
    np.testing.assert_allclose(sharded.coef["probs"], gh.fit("bernoulli", x, y).coef["probs"], 1e-9)


if __name__ == "__main__":
    main(sys.argv[1])
