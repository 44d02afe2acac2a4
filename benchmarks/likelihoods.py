"""The mean negative log-likelihood of each family, beside each peer's."""

import jax
import numpy as np
import optax

from benchmarks import peers, problems
from benchmarks.harness import US, Result, against_floor, jitted, race, torch_call

_OPTAX = {
    "bernoulli": optax.losses.sigmoid_binary_cross_entropy,
    "categorical": optax.losses.softmax_cross_entropy_with_integer_labels,
}


def measure(
    name: str, size: int, gradient: bool = True, learned: bool = False, masked: bool = False
) -> Result:
    """Races one family. Peers multiply by the mask, which is cheaper than ours and less safe."""
    problem = problems.simulate(name, size, learned)
    mask = np.random.default_rng(1).random(size) < 0.8 if masked else None
    extra = [] if problem.trials is None else [problem.trials]

    def ours(etas, y, mask, *extra):
        pred = problem.predict(etas, extra[0] if extra else None)
        return problem.family.nll(pred, y, where=mask, reduction="mean")

    def mean(values, mask):
        return values.mean() if mask is None else (values * mask).sum() / mask.sum()

    def contender(loss):
        loss = jax.value_and_grad(loss) if gradient else loss
        return jitted(loss, problem.etas, problem.y, mask, *extra)

    contenders = {US: contender(ours)}
    for peer, build in peers.distributions(name).items():
        if peer != "PyTorch":
            contenders[peer] = contender(
                lambda etas, y, mask, *extra, b=build: -mean(b(*etas, *extra).log_prob(y), mask)
            )
        else:

            def loss(*arrays, build=build):
                *parameters, y, keep = arrays
                return -mean(build(*parameters).log_prob(y), keep if masked else None)

            others = [*extra, problem.y, mask if masked else 0]
            contenders[peer] = torch_call(loss, list(problem.etas), others, gradient)
    if name in _OPTAX:
        contenders["optax"] = contender(lambda etas, y, mask: mean(_OPTAX[name](*etas, y), mask))
    if len(contenders) == 1:
        return against_floor(name, size, contenders[US], (*problem.etas, problem.y), gradient)
    return race(name, size, contenders)
