"""Links: the maps between a linear predictor and a parameter."""

from glmheads._values import look_up
from glmheads.links.base import Link, Linked
from glmheads.links.bounded import (
    BipolarSigmoid,
    Cauchit,
    CLogLog,
    Logit,
    LogLog,
    Probit,
    Rescaled,
    Softsign,
    Tanh,
)
from glmheads.links.unbounded import Identity, Log, Power, Relu, Softplus, Squareplus
from glmheads.links.vector import Ordered, Softmax

__all__ = [
    "LINKS",
    "BipolarSigmoid",
    "CLogLog",
    "Cauchit",
    "Identity",
    "Link",
    "Linked",
    "Log",
    "LogLog",
    "Logit",
    "Ordered",
    "Power",
    "Probit",
    "Relu",
    "Rescaled",
    "Softmax",
    "Softplus",
    "Softsign",
    "Squareplus",
    "Tanh",
    "get_link",
]

LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        *(Identity(), Log(), Softplus(), Squareplus(), Relu(), Power(0.5), Power(-1), Power(-2)),
        *(Logit(), Probit(), CLogLog(), LogLog(), Cauchit(), Softsign(), Tanh(), BipolarSigmoid()),
        Softmax(),
    )
}
"""The links that have a name."""

_SYNONYMS = {"linear": "identity", "sigmoid": "logit", "exp": "log", "reciprocal": "inverse"}


def get_link(link: str | Link) -> Link:
    """Returns the link of that name. A `Link` passes through."""
    return link if isinstance(link, Link) else look_up("link", link, LINKS, _SYNONYMS)
