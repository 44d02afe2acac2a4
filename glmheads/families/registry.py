"""The table of family names."""

from typing import Any

from glmheads._values import look_up
from glmheads.families.asymmetric_laplace import AsymmetricLaplace
from glmheads.families.base import Family, LinkChoice
from glmheads.families.bernoulli import Bernoulli, Bipolar
from glmheads.families.beta import Beta
from glmheads.families.binomial import Binomial
from glmheads.families.categorical import Categorical
from glmheads.families.cauchy import Cauchy
from glmheads.families.dirichlet import Dirichlet
from glmheads.families.double_pareto import DoublePareto
from glmheads.families.gamma import Exponential, Gamma
from glmheads.families.gaussian import Gaussian
from glmheads.families.generalized_pareto import GeneralizedPareto
from glmheads.families.huber import Huber
from glmheads.families.hyperbolic_secant import HyperbolicSecant
from glmheads.families.inverse_gaussian import InverseGaussian
from glmheads.families.laplace import Laplace
from glmheads.families.lognormal import LogNormal
from glmheads.families.multinomial import Multinomial
from glmheads.families.negative_binomial import Geometric, NegativeBinomial
from glmheads.families.ordinal import Ordinal
from glmheads.families.poisson import Poisson
from glmheads.families.student_t import StudentT
from glmheads.families.tweedie import Tweedie
from glmheads.families.weibull import Weibull

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Laplace,
        Cauchy,
        HyperbolicSecant,
        Huber,
        AsymmetricLaplace,
        StudentT,
        DoublePareto,
        LogNormal,
        Gamma,
        Exponential,
        InverseGaussian,
        Weibull,
        GeneralizedPareto,
        Tweedie,
        Poisson,
        NegativeBinomial,
        Geometric,
        Bernoulli,
        Bipolar,
        Binomial,
        Beta,
        Categorical,
        Multinomial,
        Dirichlet,
        Ordinal,
    )
}
"""The built-in families by name."""

_SYNONYMS = {
    "normal": "gaussian",
    "double_exponential": "laplace",
    "log_cosh": "hyperbolic_secant",
    "sech": "hyperbolic_secant",
    "quantile": "asymmetric_laplace",
    "t": "student_t",
    "student": "student_t",
    "wald": "inverse_gaussian",
    "invgauss": "inverse_gaussian",
    "gpd": "generalized_pareto",
    "genpareto": "generalized_pareto",
    "negbin": "negative_binomial",
    "negbinom": "negative_binomial",
    "nb": "negative_binomial",
    "binary": "bernoulli",
    "softmax": "categorical",
    "multiclass": "categorical",
    "ordered": "ordinal",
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
