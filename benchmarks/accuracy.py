"""The share of reference likelihoods that each library gets right in float32."""

import json
from pathlib import Path

import jax
import numpy as np

import glmheads as gh
from benchmarks import peers
from benchmarks.harness import US, installed

LIBRARIES = (US, "TFP", "NumPyro", "distrax", "PyTorch")


def _outputs(entry: dict) -> dict:
    """By library: every row's value, and then its gradient in each predictor."""
    name, family = (
        entry["family"],
        gh.get_family(entry["family"], entry["link"], **entry["options"]),
    )
    etas, y = [np.float32(eta) for eta in entry["eta"].values()], np.float32(entry["y"])
    extra = [np.float32(entry["trials"])] if "trials" in entry else []

    def ours(etas):
        pred = family.from_eta(
            dict(zip(entry["eta"], etas, strict=True)), trials=extra[0] if extra else None
        )
        return family.nll(pred, y)

    losses, outputs = {US: ours}, {}
    # The peers are spelt for the default link and options alone.
    builders = peers.distributions(name) if family == gh.get_family(name) else {}
    if build := builders.pop("PyTorch", None):
        torch = installed("torch")
        leaves = [torch.tensor(eta, requires_grad=True) for eta in etas]
        values = -build(*leaves, *map(torch.tensor, extra)).log_prob(torch.tensor(y))
        outputs["PyTorch"] = [values.detach(), *torch.autograd.grad(values.sum(), leaves)]
    losses |= {
        peer: lambda etas, b=build: -b(*etas, *extra).log_prob(y)
        for peer, build in builders.items()
    }
    for library, loss in losses.items():
        outputs[library] = [
            jax.jit(loss)(etas),
            *jax.jit(jax.grad(lambda e, f=loss: f(e).sum()))(etas),
        ]
    return outputs


def rows(data: Path) -> list[list[str]]:
    """A row is right if its value and every gradient are within the reference's tolerance."""
    table, totals = [], {library: [] for library in LIBRARIES}
    for entry in json.loads((data / "reference" / "likelihoods.json").read_text()):
        expected = np.array([entry["nll"], *(entry["grad"][name] for name in entry["eta"])])
        tolerance = np.array(
            [entry["nll_tol"], *(entry["grad_tol"][name] for name in entry["eta"])]
        )
        shares = dict.fromkeys(LIBRARIES, "")
        for library, found in _outputs(entry).items():
            right = (
                np.abs(np.array([np.asarray(x) for x in found], float) - expected) <= tolerance
            ).all(0)
            shares[library] = f"{right.mean():.0%}"
            totals[library] += right.tolist()
        table.append([f"{entry['family']}, {entry['link']}", *shares.values()])
    return [
        *table,
        ["All that it has", *(f"{sum(right):,} of {len(right):,}" for right in totals.values())],
    ]
