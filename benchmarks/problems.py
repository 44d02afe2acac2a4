"""Simulated predictors and targets for any family."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

import glmheads as gh

CLASSES = 10
FAMILIES = [*gh.families.FAMILIES, "zero_inflated_negative_binomial"]
HEADLINE = ["gaussian", "bernoulli", "poisson", "negative_binomial", "gamma", "student_t", "beta"]
# Larger problems repeat this many examples, so that each sampler is compiled once.
_DISTINCT = 100_003


class Problem(NamedTuple):
    """A family, its free parameters' predictors in order, and targets drawn from them."""

    family: gh.Family
    etas: tuple
    y: Any
    trials: Any

    @property
    def names(self) -> list[str]:
        """The free parameters' names."""
        return [one.name for one in self.family.parameters if one.mode != "fixed"]

    @property
    def extra(self) -> tuple:
        """The numbers of trials, as a peer's last arguments."""
        return () if self.trials is None else (self.trials,)

    def predict(self, etas, trials=None) -> gh.Prediction:
        """Our prediction from predictors like these."""
        return self.family.from_eta(dict(zip(self.names, etas, strict=True)), trials=trials)


def build(name: str, **options) -> gh.Family:
    """A family by name."""
    base = gh.get_family(name.removeprefix("zero_inflated_"), **options)
    return base if base.name == name else gh.families.ZeroInflated(base)


def learnable(name: str) -> list[str]:
    """The parameters that a family learns by default."""
    return [one.name for one in build(name).parameters if one.mode == "learned"]


@functools.cache
def _draw(name: str, learned: bool) -> Problem:
    family = build(name, **dict.fromkeys([] if learned else learnable(name), "predicted"))
    rng, classes = np.random.default_rng(0), CLASSES if family.has_classes else None
    start, etas = family.start(classes), []
    for one in family.parameters:
        if one.mode != "fixed":
            batch = () if one.mode == "learned" else (_DISTINCT,)
            noise = rng.normal(0, 0.3 if etas else 1, batch + one.shape(classes))
            # A precision of 1 would pile the targets up on the ends of their range.
            centre = start[one.name] + (3 if one.name == "precision" else 0)
            etas.append(np.asarray(centre + noise, np.float32))
    trials = rng.integers(1, 50, _DISTINCT).astype(np.float32) if family.takes_trials else None
    problem = Problem(family, tuple(etas), None, trials)
    return problem._replace(y=np.asarray(problem.predict(etas, trials).sample(jax.random.key(0))))


def simulate(name: str, size: int, learned: bool = False) -> Problem:
    """A problem whose parameters are all predicted or, with `learned`, set as by default."""
    family, *arrays = _draw(name, learned)

    def resized(x: np.ndarray) -> np.ndarray:
        return np.resize(x, (size, *x.shape[1:])) if x.shape[:1] == (_DISTINCT,) else x

    return Problem(family, *jax.tree.map(resized, arrays))
