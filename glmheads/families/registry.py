"""The table of family names."""

from typing import Any

from glmheads._values import look_up
from glmheads.families.base import Family, LinkChoice
from glmheads.families.bernoulli import Bernoulli, Bipolar
from glmheads.families.categorical import Categorical
from glmheads.families.gamma import Exponential, Gamma
from glmheads.families.gaussian import Gaussian
from glmheads.families.laplace import Laplace
from glmheads.families.negative_binomial import Geometric, NegativeBinomial
from glmheads.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Laplace,
        Gamma,
        Exponential,
        Poisson,
        NegativeBinomial,
        Geometric,
        Bernoulli,
        Bipolar,
        Categorical,
    )
}
"""The built-in families by name."""

_SYNONYMS = {
    "normal": "gaussian",
    "double_exponential": "laplace",
    "negbin": "negative_binomial",
    "negbinom": "negative_binomial",
    "nb": "negative_binomial",
    "binary": "bernoulli",
    "logistic_regression": "bernoulli",
    "softmax": "categorical",
    "multiclass": "categorical",
}


def get_family(name: str | Family, link: LinkChoice = None, **options: Any) -> Family:
    """Builds a family from its name. A family passes through.

    Args:
        name: A name such as `"poisson"`. Case, hyphens and spaces are ignored.
        link: The first parameter's link, `"canonical"`, or a dict of links by parameter name.
        **options: For each parameter after the first: `"learned"`, `"predicted"` or a fixed value.
            Also the family's constants, such as `delta`.
    """
    if isinstance(name, type) and issubclass(name, Family):
        return name(link, **options)
    if not isinstance(name, Family):
        return look_up("family", name, FAMILIES, _SYNONYMS)(link, **options)
    if link is not None or options:
        raise ValueError(f"{name} is already built. Give its link and options where it is built.")
    return name
