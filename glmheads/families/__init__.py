"""Distributions for the target, and the predictions that they describe."""

from glmheads.families.asymmetric_laplace import AsymmetricLaplace
from glmheads.families.base import Family
from glmheads.families.bernoulli import Bernoulli, Bipolar
from glmheads.families.beta import Beta
from glmheads.families.binomial import Binomial
from glmheads.families.categorical import Categorical
from glmheads.families.cauchy import Cauchy
from glmheads.families.censored import Censored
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
from glmheads.families.mixture import Mixture
from glmheads.families.multinomial import Multinomial
from glmheads.families.negative_binomial import Geometric, NegativeBinomial
from glmheads.families.ordinal import Ordinal
from glmheads.families.parameter import Parameter
from glmheads.families.poisson import Poisson
from glmheads.families.prediction import Prediction
from glmheads.families.registry import FAMILIES, get_family
from glmheads.families.sample import Sample
from glmheads.families.student_t import StudentT
from glmheads.families.truncated import Truncated
from glmheads.families.tweedie import Tweedie
from glmheads.families.weibull import Weibull
from glmheads.families.zeros import Hurdle, ZeroInflated

__all__ = [
    "FAMILIES",
    "AsymmetricLaplace",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Bipolar",
    "Categorical",
    "Cauchy",
    "Censored",
    "Dirichlet",
    "DoublePareto",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "GeneralizedPareto",
    "Geometric",
    "Huber",
    "Hurdle",
    "HyperbolicSecant",
    "InverseGaussian",
    "Laplace",
    "LogNormal",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Parameter",
    "Poisson",
    "Prediction",
    "Sample",
    "StudentT",
    "Truncated",
    "Tweedie",
    "Weibull",
    "ZeroInflated",
    "get_family",
]
