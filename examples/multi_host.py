"""Trains a wide count head across several processes, each of which loads only its own rows.

On one machine, start `python examples/multi_host.py 127.0.0.1:9876 2 0` and the same with a last
argument of 1. On a cluster that JAX recognises, give no arguments.
"""

import sys

import jax
import numpy as np
import optax
from flax import nnx

import glmheads as gh

CELLS, FEATURES, GENES = 1200, 4, 1000


def main(coordinator=None, processes=None, index=None):
    if processes != "1":
        jax.distributed.initialize(coordinator, processes and int(processes), index and int(index))
    mesh = jax.make_mesh((jax.device_count(),), ("data",))

    # Simulated here; in practice each process reads its share of the files.
    rng = np.random.default_rng(0)
    x = rng.normal(size=(CELLS, FEATURES)).astype(np.float32)
    y = rng.poisson(np.exp(x @ rng.normal(0, 0.3, (FEATURES, GENES)))).astype(np.float32)
    observed = rng.random((CELLS, 1)) < np.linspace(0.2, 1, CELLS)[:, None]
    mine = np.array_split(np.arange(CELLS), jax.process_count())[jax.process_index()]
    rows = jax.NamedSharding(mesh, jax.P("data"))
    x, y, observed = (
        jax.make_array_from_process_local_data(rows, a[mine]) for a in (x, y, observed)
    )

    with jax.set_mesh(mesh):
        head = gh.make_head("poisson").layer(FEATURES, GENES, rngs=nnx.Rngs(0))
        optimizer = nnx.Optimizer(head, optax.adam(0.03), wrt=nnx.Param)

        @nnx.jit
        def step(head, optimizer, x, y, observed):
            loss, grads = nnx.value_and_grad(
                lambda head: head.nll(x, y, where=observed, reduction="mean")
            )(head)
            optimizer.update(head, grads)
            return loss

        for _ in range(20):
            loss = float(step(head, optimizer, x, y, observed))
        first_gene = y[:, 0]

    exact = gh.fit("poisson", x, first_gene)
    print(f"loss {loss:.6f}, exact log-likelihood of the first gene {exact.log_likelihood:.6f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
