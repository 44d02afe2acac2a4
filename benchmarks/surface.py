"""The suites that cover the public surface. Each yields its results for the chosen cases."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import (
    costs,
    distributions,
    layers,
    likelihoods,
    losses,
    objectives,
    problems,
    training,
)
from benchmarks.harness import US, Result
from benchmarks.objectives import Objective, Variant

SMALL, MEDIUM, LARGE = 256, 16_000, 2_000_000
CASES = [
    *problems.FAMILIES,
    *(f"{name} (learned)" for name in problems.FAMILIES if problems.learnable(name)),
    *(f"losses.{name}" for name in losses.NAMES),
]
_INTERFACES = ("function", "NNX", "Linen")
_EVERY_WAY = list(itertools.starmap(Variant, itertools.product(_INTERFACES, *[(True, False)] * 4)))
_SOME_WAYS = [
    Variant(gradient=False),
    Variant(masked=True),
    Variant(jit=False),
    *(Variant(interface, jit) for interface in _INTERFACES[1:] for jit in (True, False)),
    *(Variant(gradient=gradient, reduced=False) for gradient in (True, False)),
]
# A method is not tried at a size where one call would take longer than this.
_PATIENCE = 2.0


class Plan(NamedTuple):
    """What to run: a size that nothing was tuned to, the cases, and whether in all combinations."""

    fresh: int
    only: list[str]
    full: bool

    @property
    def sizes(self) -> list[int]:
        """The three fixed sizes, and the fresh one."""
        return sorted([SMALL, MEDIUM, LARGE, self.fresh])

    def among(self, cases: list[str]) -> list[str]:
        """The chosen ones of some cases."""
        return [case for case in cases if not self.only or case in self.only]


def _objective(case: str, size: int, interface: str) -> Objective:
    if case.startswith("losses."):
        return losses.objective(case.removeprefix("losses."), size)
    problem = problems.simulate(case.split()[0], size, learned=case.endswith("(learned)"))
    if interface == "function":
        return likelihoods.objective(problem)
    return layers.objective(problem, interface)


def gradients(plan: Plan) -> Iterator[Result]:
    """Every family and loss, jitted and with its gradient, at every size."""
    for case, size in itertools.product(plan.among(CASES), plan.sizes):
        yield objectives.measure(case, _objective(case, size, "function"), Variant())


def interfaces(plan: Plan) -> Iterator[Result]:
    """The other ways to call them. Unless the plan is full, cases take the sizes in rotation."""
    ways = [way for way in _EVERY_WAY if way != Variant()] if plan.full else _SOME_WAYS
    for case, (turn, way) in itertools.product(plan.among(CASES), enumerate(ways)):
        if way.interface == "function" or not case.startswith("losses."):
            own = plan.sizes[(CASES.index(case) + turn) % len(plan.sizes)]
            for size in plan.sizes if plan.full else [own]:
                yield objectives.measure(case, _objective(case, size, way.interface), way)


def steps(plan: Plan) -> Iterator[Result]:
    """Training steps, at the batch sizes that a network's activations allow."""
    sizes = [size for size in plan.sizes if plan.full or size < LARGE]
    for name, size in itertools.product(plan.among(problems.HEADLINE), sizes):
        for interface in _INTERFACES[1:]:
            yield training.measure(name, size, interface)


def methods(plan: Plan) -> Iterator[Result]:
    """Every family's cdf, quantile, sampler and CRPS, jitted and on its own."""
    for name in plan.among(problems.FAMILIES):
        for method in distributions.methods_of(name):
            sizes = {*plan.sizes, 100_000} - (set() if plan.full else {MEDIUM})
            if method == "crps" and not plan.full:
                sizes = {MEDIUM}
            pace = 0.0
            for size in sorted(sizes):
                if pace * size > _PATIENCE:
                    break
                result = distributions.measure(name, size, method)
                pace = result.seconds[US] / size if size > SMALL else 0
                yield result
                if plan.full or size == SMALL:
                    yield distributions.measure(name, size, method, jit=False)


def overheads(plan: Plan) -> Iterator[Result]:
    """Importing, compiling and `init_from`."""
    yield costs.import_time()
    for name in plan.among(problems.FAMILIES):
        yield from (costs.compiling(name, size) for size in (MEDIUM, LARGE))
        yield costs.solving(name, 1_000_000, "init_from")


def solvers(plan: Plan) -> Iterator[Result]:
    """`fit`, `refit`, `calibrate` and `compare`."""
    names = plan.among(["gaussian", "negative_binomial", "gamma"])
    for name, solver in itertools.product(names, ("fit", "refit", "calibrate", "compare")):
        sizes = plan.sizes if plan.full or solver != "compare" else (SMALL, MEDIUM)
        yield from (costs.solving(name, size, solver) for size in sizes)


def bandwidth(plan: Plan) -> Iterator[Result]:
    """The headline families against the memory's measured ceiling."""
    yield from map(costs.bandwidth, plan.among(problems.HEADLINE))


SUITES = {
    suite.__name__: suite
    for suite in (gradients, interfaces, steps, methods, overheads, solvers, bandwidth)
}
