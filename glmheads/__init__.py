"""Generalized linear model heads for JAX: a Flax output layer with its matching likelihood."""

import importlib
from typing import TYPE_CHECKING, Any

from glmheads import activations, domains, families, links, losses
from glmheads.families import Censored, Family, Prediction, get_family
from glmheads.fitting.data import Targets
from glmheads.links import Link, Power, get_link

if TYPE_CHECKING:
    from glmheads import linen, testing
    from glmheads.heads.nnx import GLMHead, make_head, make_quantile_head

__version__ = "0.1.0"

__all__ = [
    "Censored",
    "Family",
    "GLMHead",
    "Link",
    "Power",
    "Prediction",
    "Targets",
    "activations",
    "domains",
    "families",
    "get_family",
    "get_link",
    "linen",
    "links",
    "losses",
    "make_head",
    "make_quantile_head",
    "testing",
]

# These import Flax or an optional package, so each loads on first use.
_LAZY = {
    "GLMHead": "heads.nnx",
    "make_head": "heads.nnx",
    "make_quantile_head": "heads.nnx",
    "linen": "linen",
    "testing": "testing",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'glmheads' has no attribute {name!r}")
    module = importlib.import_module(f"glmheads.{_LAZY[name]}")
    return module if _LAZY[name] == name else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
