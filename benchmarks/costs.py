"""What is paid once or seldom: compiling, importing, scratch memory, and solving a head."""

import functools
import gc
import math
import subprocess
import sys
import time

import jax
import numpy as np
from flax import nnx

import glmheads as gh
from benchmarks import layers, likelihoods, problems
from benchmarks.harness import US, Result, floor, jitted, race, seconds

_IMPORT = (
    "import time, jax; t = time.perf_counter(); import glmheads; print(time.perf_counter() - t)"
)


def _alone(case: str, size: int, variant: str, value: float) -> Result:
    return Result(case, size, {US: value}, variant=variant)


def import_time() -> Result:
    """What `import glmheads` adds to importing JAX, in fresh interpreters."""
    times = [float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(5)]
    return _alone("glmheads", 0, "import", float(np.median(times)))


def compiling(name: str, size: int) -> Result:
    """The time to trace and compile a gradient from cold caches, and its scratch memory."""
    objective = likelihoods.objective(problems.simulate(name, size))
    gradient = jax.jit(jax.value_and_grad(objective.mean(US)))
    jax.clear_caches()
    gc.collect()  # Otherwise a random case pays to sweep up after the peers and earlier cases.
    start = time.perf_counter()
    compiled = gradient.lower(objective.losses[US][1], *objective.data).compile()
    result = _alone(name, size, "compile", time.perf_counter() - start)
    result.extra["bytes"] = compiled.memory_analysis().temp_size_in_bytes
    return result


def solving(name: str, size: int, solver: str) -> Result:
    """The warm time of `init_from`, or of an exact solution on features that carry no signal."""
    problem = problems.simulate(name, size, learned=True)
    family, y, trials = problem.family, problem.y, problem.trials
    x = np.random.default_rng(0).standard_normal((size, layers.FEATURES), np.float32)
    build = functools.partial(
        gh.make_head(family).layer,
        layers.FEATURES,
        problems.CLASSES if family.has_classes else None,
        rngs=nnx.Rngs(0),
        init_from=gh.Targets(y, trials=trials),
    )
    head = None if solver == "init_from" else build()
    call = {
        "init_from": build,
        "fit": lambda: gh.fit(family, x, y, trials=trials),
        "refit": lambda: gh.refit(nnx.clone(head), x, y, trials=trials),
        "calibrate": lambda: gh.calibrate(nnx.clone(head), x, y, trials=trials),
        "compare": lambda: gh.compare(x, y, progress=False),
    }[solver]
    call()
    return _alone(name, size, solver, seconds(call))


@functools.cache
def _ceiling(size: int) -> float:
    """The bytes per second that a plain pass reads and writes."""
    (copy,) = floor((), np.ones(size, np.float32)).values()
    return 8 * size / min(seconds(copy, 10) for _ in range(6))


def bandwidth(name: str) -> Result:
    """The bytes that a gradient must move, on arrays far larger than an accelerator's cache."""
    size = 2_000_000 if jax.default_backend() == "cpu" else 2**26
    objective = likelihoods.objective(problems.simulate(name, size))
    contenders = {
        peer: jitted(jax.value_and_grad(objective.mean(peer)), etas, *objective.data)
        for peer, (_, etas) in objective.losses.items()
    }
    result = race(name, size, contenders, compared=lambda output: output[0])
    moved = 4 * size * (2 * len(objective.losses[US][1]) + 1)
    result.variant = "bandwidth"
    result.extra = {"bytes": moved, "ceiling": math.floor(_ceiling(2 * size))}
    return result
