"""Simulated predictors and targets for any family."""

from typing import Any, NamedTuple

import jax
import numpy as np

import glmheads as gh

CLASSES = 10


class Problem(NamedTuple):
    """A family, its free parameters' predictors in order, and targets drawn from them."""

    family: gh.Family
    etas: tuple
    y: Any
    trials: Any

    def predict(self, etas, trials) -> gh.Prediction:
        """Our prediction from predictors like these."""
        names = [one.name for one in self.family.parameters if one.mode != "fixed"]
        return self.family.from_eta(dict(zip(names, etas, strict=True)), trials=trials)


def build(name: str) -> gh.Family:
    """A family by name."""
    base = name.removeprefix("zero_inflated_")
    return gh.get_family(name) if base == name else gh.families.ZeroInflated(base)


def simulate(name: str, size: int, learned: bool = False, seed: int = 0) -> Problem:
    """Draws a problem. With `learned`, every parameter but the first is shared by all examples."""
    family, rng = build(name), np.random.default_rng(seed)
    classes = CLASSES if family.has_classes else None
    start, etas = family.start(classes), []
    for one in family.parameters:
        if one.mode != "fixed":
            batch = () if learned and etas else (size,)
            noise = rng.normal(0, 0.3 if etas else 1, batch + one.shape(classes))
            # A precision of 1 would pile the targets up on the ends of their range.
            centre = start[one.name] + (3 if one.name == "precision" else 0)
            etas.append((centre + noise).astype(np.float32))
    trials = rng.integers(1, 50, size).astype(np.float32) if family.takes_trials else None
    problem = Problem(family, tuple(etas), None, trials)
    return problem._replace(
        y=np.asarray(problem.predict(etas, trials).sample(jax.random.key(seed)))
    )
