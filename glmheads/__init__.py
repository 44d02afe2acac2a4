"""Generalized linear model heads for JAX: a Flax output layer with its matching likelihood."""

import importlib
from typing import TYPE_CHECKING, Any

from glmheads import activations, domains, families, links, losses, metrics
from glmheads.families import Censored, Family, Prediction, get_family
from glmheads.fitting.compare import Comparison, compare
from glmheads.fitting.data import Targets
from glmheads.fitting.errors import BoundaryWarning, FitError
from glmheads.fitting.fit import fit
from glmheads.fitting.result import FitResult
from glmheads.links import Link, Power, get_link

if TYPE_CHECKING:
    from glmheads import linen, plot, testing
    from glmheads.heads.nnx import GLMHead, calibrate, make_head, make_quantile_head, refit

__version__ = "0.3.0"

__all__ = [
    "BoundaryWarning",
    "Censored",
    "Comparison",
    "Family",
    "FitError",
    "FitResult",
    "GLMHead",
    "Link",
    "Power",
    "Prediction",
    "Targets",
    "activations",
    "calibrate",
    "compare",
    "domains",
    "families",
    "fit",
    "get_family",
    "get_link",
    "linen",
    "links",
    "losses",
    "make_head",
    "make_quantile_head",
    "metrics",
    "plot",
    "refit",
    "testing",
]

# These import Flax or an optional package, so each loads on first use.
_LAZY = {
    "GLMHead": "heads.nnx",
    "make_head": "heads.nnx",
    "make_quantile_head": "heads.nnx",
    "refit": "heads.nnx",
    "calibrate": "heads.nnx",
    "linen": "linen",
    "plot": "plot",
    "testing": "testing",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'glmheads' has no attribute {name!r}")
    module = importlib.import_module(f"glmheads.{_LAZY[name]}")
    return module if _LAZY[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
