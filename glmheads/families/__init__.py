"""Distributions for the target, and the predictions that they describe."""

from glmheads.families.base import Family
from glmheads.families.bernoulli import Bernoulli, Bipolar
from glmheads.families.categorical import Categorical
from glmheads.families.censored import Censored
from glmheads.families.gamma import Exponential, Gamma
from glmheads.families.gaussian import Gaussian
from glmheads.families.laplace import Laplace
from glmheads.families.negative_binomial import Geometric, NegativeBinomial
from glmheads.families.parameter import Parameter
from glmheads.families.poisson import Poisson
from glmheads.families.prediction import Prediction
from glmheads.families.registry import FAMILIES, get_family
from glmheads.families.sample import Sample

__all__ = [
    "FAMILIES",
    "Bernoulli",
    "Bipolar",
    "Categorical",
    "Censored",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "Geometric",
    "Laplace",
    "NegativeBinomial",
    "Parameter",
    "Poisson",
    "Prediction",
    "Sample",
    "get_family",
]
