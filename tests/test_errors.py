"""Each mistake gets an error that says what to do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from flax import nnx

import glmheads as gh
from glmheads.families import Hurdle, Mixture, Truncated, ZeroInflated

X = np.ones((4, 3))
family = gh.get_family


def head(name, out_features=None, **options):
    return gh.make_head(name).layer(3, out_features, rngs=nnx.Rngs(0), **options)


MISTAKES = [
    (lambda: family("poison"), "Did you mean 'poisson'"),
    (lambda: family("poisson", "lg"), "Did you mean 'log'"),
    (lambda: family("poisson", "logit"), "valid links are: identity, log, softplus"),
    (lambda: family("bernoulli", "softplus"), "valid links are: .*logit, probit"),
    (lambda: family("gaussian", "softmax"), "makes no sense"),
    (lambda: family("categorical", "logit"), "valid links are: softmax"),
    (lambda: family("ordinal", "log"), "valid links are: logit"),
    (lambda: family("laplace", "canonical"), "no canonical link"),
    (lambda: family("tweedie", "canonical"), "power=learned.*no canonical link"),
    (lambda: family("gamma", {"scale": "log"}), "parameters of gamma are mean, dispersion"),
    (lambda: family("gaussian", scal=1), "Did you mean 'scale'"),
    (lambda: family("exponential", dispersion=2), "no option 'dispersion'"),
    (lambda: family("gaussian", scale="learnt"), "'learned', 'predicted' or a number"),
    (lambda: family("gaussian", scale=0), r"`scale` takes numbers in \(0, inf\)"),
    (lambda: family("tweedie", power=1.001), r"\[1.01, 1.999\]"),
    (lambda: family("asymmetric_laplace", tau=1), "`tau`"),
    (lambda: family(family("gaussian"), "log"), "already built"),
    (lambda: family("gaussian").nll(np.ones(4), np.ones(4)), "also needs scale"),
    (lambda: family("gaussian").from_params(loc=0, scale=-1), "`scale` takes"),
    (lambda: family("gaussian").from_params(loc=X, scale=np.ones(3)), r"\(3,\).*\(4, 3\)"),
    (lambda: family("categorical").from_params(probs=[2, 1]), "`probs`"),
    (lambda: family("ordinal").from_params(loc=0, cutpoints=[1, 0]), "increasing"),
    (lambda: family("poisson").nll(head("gamma")(X), np.ones(4)), "pred.family.nll"),
    (lambda: family("poisson").check_targets([1, -2.5, -1]), "2 invalid of 3.*index 1.*gaussian"),
    (lambda: family("gamma").check_targets([1.5, 0]), "would suit tweedie"),
    (lambda: family("bernoulli").check_targets([1, -1]), "would suit bipolar"),
    (lambda: family("negative_binomial").check_targets([1.5]), "whole numbers"),
    (lambda: family("gaussian").check_targets([np.nan]), "missing value.*where="),
    (lambda: family("binomial").check_targets([3], trials=2), "at most"),
    (lambda: family("categorical").nll(np.ones((1, 2)), [[0.5, 0.2]]), "sum to 1"),
    (lambda: family("gaussian").check_targets(pd.Series(["a"])), "real numbers"),
    (lambda: family("gaussian").check_targets(np.array(["1"])), "real numbers"),
    (lambda: gh.make_head("poisson").layer(X), r"head = layer\(in_features"),
    (lambda: gh.linen.make_head("poisson").layer(X), r"head = layer\(\)"),
    (lambda: gh.linen.make_head("poisson").layer(3), "keywords only"),
    (lambda: head("categorical"), "number of classes"),
    (lambda: head("poisson")(X.T), r"\(3, 4\).*\(\.\.\., 3\)"),
    (lambda: head("poisson")(X, offset=np.ones((4, 1))), r"offset\[\.\.\., 0\]"),
    (lambda: head("poisson", 2)(X, offset=np.ones(4)), r"offset\[\.\.\., None\]"),
    (lambda: head("categorical", 2)(X, offset=np.ones(4)), r"\(4,\).*\(4, 2\)"),
    (lambda: head("poisson")(X, trials=3), "use binomial"),
    (lambda: head("binomial").nll(X, np.ones(4)), "`trials=`"),
    (lambda: head("poisson").nll(X, np.ones((4, 1))), r"\(4,\).*\(4, 1\)"),
    (lambda: head("categorical", 2).nll(X, np.ones((4, 1))), r"targets\[\.\.\., 0\]"),
    (lambda: head("poisson").nll(X, np.ones(4), weights=[1, -1, 1, 1]), "`weights`.*index 1"),
    (lambda: head("poisson").nll(X, np.ones(4), where=[0, 1, 2, 3]), "true or false"),
    (lambda: head("poisson").nll(X, np.ones(4), reduction="avg"), "'mean'"),
    (lambda: head("poisson", 2, init_from=np.ones(4)), r"\(\.\.\., 2\)"),
    (lambda: head("poisson", init_from=[1, -1]), "invalid"),
    (lambda: head("poisson", init_from=[]), "nothing to fit"),
    (lambda: head("categorical", 2, init_from=[1, 2]), r"\[0, 1\]|0 or 1"),
    (lambda: gh.losses.squared_error(head("poisson")(X), np.ones(4)), r"pred.mean\(\)"),
    (lambda: gh.losses.huber(0, 0, detla=1), "takes: delta, weights"),
    (lambda: gh.losses.hinge(0.5, 0), "-1 or 1"),
    (lambda: ZeroInflated("gaussian"), "negative values"),
    (lambda: ZeroInflated("bernoulli"), "two outcomes"),
    (lambda: Hurdle(ZeroInflated("poisson")), "parameter `zero`"),
    (lambda: Mixture(Mixture("gaussian", 2), 2), "parameter `mixing`"),
    (lambda: Mixture("gaussian", 1), "at least 2"),
    (lambda: Mixture("gaussian", 2, [0.5, 0.6]), "sum to 1"),
    (lambda: Truncated("categorical", 1), "no order"),
    (lambda: Truncated("gamma", upper=-1), "at most one value"),
    (lambda: Truncated("gamma"), "needs a `lower`"),
    (lambda: Truncated("poisson", 1).check_targets([0]), "invalid"),
    (lambda: family("gamma").check_targets(gh.Censored([2], [1])), "lower <= upper"),
    (lambda: family("poisson").check_targets(gh.Censored([1.2], [1.8])), "such a value between"),
    (lambda: family("categorical").nll(X, gh.Censored(np.ones(4), 2)), "no order"),
    (lambda: gh.Censored.right([1, 2], [1, 2]), "`observed` takes 0 or 1"),
    (lambda: gh.make_quantile_head([0.9, 0.1]), "increasing"),
    (lambda: gh.make_quantile_head([10, 90]), "`levels`"),
]


@pytest.mark.parametrize(("mistake", "advice"), MISTAKES, ids=[advice for _, advice in MISTAKES])
def test_the_error_says_what_to_do(mistake, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        mistake()


def test_families_are_frozen_values():
    built = family("Negative-Binomial", dispersion=2)
    assert built == family("negbin", "log", dispersion=2.0) == pickle.loads(pickle.dumps(built))
    assert built != family("negbin")
    assert family("normal") == gh.families.Gaussian()
    assert len({ZeroInflated(built), ZeroInflated(built), Hurdle(built)}) == 2
    with pytest.raises(AttributeError, match="frozen"):
        built.name = "other"
