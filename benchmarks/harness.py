"""Times contenders in turn within one run, after checking that they compute the same thing."""

import dataclasses
import importlib
import importlib.util
import math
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
    size: str | int
    seconds: dict[str, float]
    extra: dict[str, str] = dataclasses.field(default_factory=dict)
    variant: str = ""

    @property
    def peer(self) -> str | None:
        """The fastest contender other than us, which is the floor only where it runs alone."""
        return min(self.seconds.keys() - {US}, key=self.seconds.get, default=None)

    @property
    def ratio(self) -> float | None:
        """How many times faster we are than a real peer."""
        return None if self.peer in (None, FLOOR) else self.seconds[self.peer] / self.seconds[US]


def installed(module: str):
    """A peer's module, or None where that peer is not installed."""
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        return None
    return importlib.import_module(module)


def _finish(output):
    if any(getattr(x, "is_cuda", False) for x in jax.tree.leaves(output)):
        importlib.import_module("torch").cuda.synchronize()
    return jax.block_until_ready(output)


def seconds(call: Callable, repeats: int = 1) -> float:
    """The mean time of some calls, which are queued before the last is awaited."""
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
    for name in outputs.keys() - {US, FLOOR}:
        for mine, theirs in zip(ours, map(_host, jax.tree.leaves(outputs[name])), strict=True):
            error = np.abs(mine - theirs.reshape(mine.shape)).mean()
            # A shared parameter's gradient is a sum that nearly cancels, so the loss sets its size.
            size = max(np.abs(mine).mean(), np.abs(ours[0]).mean() * (mine.size < 100))
            if not error <= tolerance * size:
                raise AssertionError(f"{case}: {name} differs from {US} by {error:.3g} on average.")


def _burst(call: Callable, repeats: int, length: float) -> float:
    time.sleep(0.003)  # Lets the previous contender's worker threads stop spinning.
    deadline, times = time.perf_counter() + length, []
    while not times or time.perf_counter() < deadline:
        times.append(seconds(call, repeats))
    return float(np.median(times))


def race(
    case: str,
    size: str | int,
    contenders: dict[str, Callable],
    tolerance: float | None = 1e-3,
    compared: Callable = lambda output: output,
    rounds: int = 3,
    slowest: float = math.inf,
) -> Result:
    """Times each contender in short, interleaved bursts.

    Args:
        case: The row's name.
        size: The row's size.
        contenders: Functions of no arguments, by name.
        tolerance: How closely their outputs must agree, or None for random ones.
        compared: Picks the part of an output that must agree.
        rounds: How many turns each contender gets. A quick, close race gets five times as many.
        slowest: A contender whose first call takes more seconds than this is not timed again.
    """
    outputs, first = {}, {}
    for name, call in contenders.items():
        start = time.perf_counter()
        outputs[name] = compared(_finish(call()))
        first[name] = time.perf_counter() - start
    if tolerance is not None:
        check_agreement(case, outputs, tolerance)
    del outputs
    times = {name: [first[name] if first[name] > slowest else math.nan] for name in contenders}
    repeats = {}
    for name in (name for name in contenders if first[name] <= slowest):
        times[name] = [seconds(contenders[name])]
        # A fast call is repeated before waiting for it, as in a training loop. Otherwise its time
        # would be that of waking a thread.
        repeats[name] = int(np.clip(5e-3 / times[name][0], 1, 50))
        if repeats[name] > 1:
            times[name] = [seconds(contenders[name], repeats[name])]

    def standing() -> Result:
        return Result(case, size, {name: float(np.median(t)) for name, t in times.items()})

    for turn in range(5 * rounds):
        now = standing()
        close = now.ratio and 0.7 < now.ratio < 1.4 and now.seconds[US] < 0.05
        if turn >= rounds and not close:
            break
        for name in repeats:
            # Slow contenders need no more turns once they have plainly lost.
            beaten = name != US and turn > 0 and now.seconds[name] > 2 * now.seconds[now.peer]
            if not beaten and (now.seconds[name] < 1 or turn < rounds - 1):
                times[name].append(_burst(contenders[name], repeats[name], 0.008))
    return standing()


def bound(function: Callable, *args) -> Callable:
    """A contender that calls a function on arrays that are already on the device."""
    args = jax.device_put(args)
    return lambda: function(*args)


def jitted(function: Callable, *args) -> Callable:
    """`bound`, for the jitted function."""
    return bound(jax.jit(function), *args)


def floor(read, written) -> dict[str, Callable]:
    """A contender that only moves memory: it reads both pytrees, and writes one like the second."""

    def touch(read, written):
        return jax.tree.map(lambda x: x.sum(), read), jax.tree.map(lambda x: 2 * x, written)

    return {FLOOR: jitted(touch, read, written)}


def scratch_bytes(function: Callable, *args) -> int:
    """The temporary memory that XLA plans for a function."""
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


def torch_call(loss: Callable, inputs: list, others: list, gradient: bool = True) -> Callable:
    """A contender that calls a PyTorch loss, by default with its gradient in `inputs`."""
    import torch

    device = "cuda" if jax.default_backend() == "gpu" and torch.cuda.is_available() else "cpu"
    torch.backends.cuda.matmul.allow_tf32 = True  # As JAX does.
    inputs = [torch.tensor(np.asarray(x), device=device, requires_grad=gradient) for x in inputs]
    others = [torch.tensor(np.asarray(x), device=device) for x in others]
    others = [x.long() if x.dtype == torch.int32 else x for x in others]

    def call():
        value = loss(*inputs, *others)
        return (value, torch.autograd.grad(value, inputs)) if gradient else value

    return call
