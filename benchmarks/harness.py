"""Times contenders in turn within one run, after checking that they compute the same thing."""

import dataclasses
import importlib
import importlib.util
import time
from collections.abc import Callable

import jax
import numpy as np

US = "glmheads"
FLOOR = "memory floor"

# glibc recycles blocks only up to the size of the largest yet freed. Any real program has freed a
# large one; without this, every contender's time would depend on which cases ran before.
np.ones(31 * 2**20, np.uint8)


@dataclasses.dataclass
class Result:
    """Median seconds per call, by contender."""

    case: str
    size: str
    seconds: dict[str, float]
    extra: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def peer(self) -> str | None:
        """The fastest contender other than us."""
        peers = [name for name in self.seconds if name not in (US, FLOOR)]
        return min(peers, key=self.seconds.get, default=None)

    @property
    def ratio(self) -> float | None:
        """How many times faster we are than that peer."""
        return self.peer and self.seconds[self.peer] / self.seconds[US]


def installed(module: str):
    """A peer's module, or None where that peer is not installed."""
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        return None
    return importlib.import_module(module)


def _finish(output):
    if any(getattr(x, "is_cuda", False) for x in jax.tree.leaves(output)):
        importlib.import_module("torch").cuda.synchronize()
    return jax.block_until_ready(output)


def _seconds(call: Callable, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats - 1):
        call()
    _finish(call())
    return (time.perf_counter() - start) / repeats


def _host(x) -> np.ndarray:
    return np.asarray(x.detach().cpu() if hasattr(x, "detach") else x, float)


def check_agreement(case: str, outputs: dict, tolerance: float) -> None:
    """Raises unless each contender's arrays are close to ours, relative to their typical size."""
    ours = [_host(x) for x in jax.tree.leaves(outputs[US])]
    for name, output in outputs.items():
        for mine, theirs in zip(ours, map(_host, jax.tree.leaves(output)), strict=True):
            error = np.abs(mine - theirs.reshape(mine.shape)).mean()
            # A shared parameter's gradient is a sum that nearly cancels, so the loss sets its size.
            size = max(np.abs(mine).mean(), np.abs(ours[0]).mean() * (mine.size < 100))
            if not error <= tolerance * size:
                raise AssertionError(f"{case}: {name} differs from {US} by {error:.3g} on average.")


def race(
    case: str,
    size: str | int,
    contenders: dict[str, Callable],
    tolerance: float | None = 1e-3,
    budget: float = 0.25,
    rounds: int = 5,
    slowest: float = float("inf"),
) -> Result:
    """Times each contender for about `budget` seconds, in interleaved bursts.

    Args:
        case: The row's name.
        size: The row's size.
        contenders: Functions of no arguments, by name.
        tolerance: How closely their outputs must agree, or None for random ones.
        budget: Seconds per contender.
        rounds: How many times each contender gets a turn.
        slowest: A contender whose first call takes more seconds than this is not timed again.
    """
    outputs, first = {}, {}
    for name, call in contenders.items():
        start = time.perf_counter()
        outputs[name] = _finish(call())
        first[name] = time.perf_counter() - start
    if tolerance is not None:
        check_agreement(case, outputs, tolerance)
    del outputs
    times = {name: [first[name]] if first[name] > slowest else [] for name in contenders}
    contenders = {name: call for name, call in contenders.items() if not times[name]}
    # A fast call is repeated before waiting for it, as in a training loop. Otherwise its time
    # would be that of waking a thread.
    repeats = {
        name: 50 if budget and _seconds(call, 1) < 1e-3 and _seconds(call, 10) < 1e-4 else 1
        for name, call in contenders.items()
    }
    for _ in range(rounds):
        for name, call in contenders.items():
            # Lets the previous contender's worker threads stop spinning.
            time.sleep(0.01)
            deadline, burst = time.perf_counter() + budget / rounds, []
            while not burst or time.perf_counter() < deadline:
                burst.append(_seconds(call, repeats[name]))
            times[name].append(np.median(burst))
    size = size if isinstance(size, str) else f"{size:,}"
    return Result(case, size, {name: float(np.median(t)) for name, t in times.items()})


def jitted(function: Callable, *args) -> Callable:
    """A contender that calls a jitted function on arrays that are already on the device."""
    function, args = jax.jit(function), jax.device_put(args)
    return lambda: function(*args)


def against_floor(case: str, size: int, ours: Callable, arrays: tuple) -> Result:
    """With no peer, races a function that only moves the same memory.

    It reads every array, and writes one like each but the last, the targets.
    """

    def touch(*arrays):
        return [x.sum() for x in arrays], [2 * x for x in arrays[:-1]]

    return race(case, size, {US: ours, FLOOR: jitted(touch, *arrays)}, tolerance=None)


def scratch_bytes(function: Callable, *args) -> int:
    """The temporary memory that XLA plans for a function."""
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


def torch_call(loss: Callable, inputs: list, others: list) -> Callable:
    """A contender that calls a PyTorch loss, with its gradient in `inputs`."""
    import torch

    device = "cuda" if jax.default_backend() == "gpu" and torch.cuda.is_available() else "cpu"
    inputs = [torch.tensor(np.asarray(x), device=device, requires_grad=True) for x in inputs]
    others = [torch.tensor(np.asarray(x), device=device) for x in others]

    def call():
        value = loss(*inputs, *others)
        return value, torch.autograd.grad(value, inputs)

    return call
