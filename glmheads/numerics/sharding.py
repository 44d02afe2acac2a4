"""Lets formulas ignore sharding, also on a mesh whose axes are explicit."""

from collections.abc import Callable
from typing import Any

import jax


def auto_sharded(
    function: Callable[..., Any], args: tuple[Any, ...], like: Any, rank: int, extra: int = 0
) -> Any:
    """Calls a function with XLA choosing how its insides are sharded.

    Args:
        function: What to call.
        args: Its arrays.
        like: Arrays whose first `rank` axes are the batch's. The results are sharded as these are.
        rank: How many batch axes the results have.
        extra: How many unsharded axes come before those.
    """
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(args))
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return function(*args)
    specs = [jax.typeof(x).sharding.spec for x in jax.tree.leaves(like)]
    axes = [
        next((spec[i] for spec in specs if i < len(spec) and spec[i]), None) for i in range(rank)
    ]
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(function, out_sharding=jax.P(*[None] * extra, *axes))(*args)
