"""Each family as the peers spell it, from the same linear predictors under the default links."""

import jax
import jax.numpy as jnp

from benchmarks.harness import installed

exp = jnp.exp


def _tfp(d):
    return {
        "gaussian": lambda m, s: d.Normal(m, exp(s)),
        "laplace": lambda m, s: d.Laplace(m, exp(s)),
        "cauchy": lambda m, s: d.Cauchy(m, exp(s)),
        "student_t": lambda m, s, df: d.StudentT(exp(df), m, exp(s)),
        "lognormal": lambda m, s: d.LogNormal(m, exp(s)),
        "gamma": lambda m, a: d.Gamma(exp(-a), log_rate=-a - m),
        "exponential": lambda m: d.Exponential(exp(-m)),
        "inverse_gaussian": lambda m, a: d.InverseGaussian(exp(m), exp(-a)),
        "weibull": lambda s, k: d.Weibull(exp(k), exp(s)),
        "generalized_pareto": lambda s, k: d.GeneralizedPareto(0.0, exp(s), exp(k)),
        "poisson": lambda m: d.Poisson(log_rate=m),
        "negative_binomial": lambda m, a: d.NegativeBinomial(exp(-a), logits=m + a),
        "geometric": lambda m: d.Geometric(logits=-m),
        "bernoulli": lambda s: d.Bernoulli(logits=s),
        "binomial": lambda s, n: d.Binomial(n, logits=s),
        "beta": lambda m, k: d.Beta(*_beta(m, k)),
        "categorical": lambda s: d.Categorical(logits=s),
        "multinomial": lambda s, n: d.Multinomial(n, logits=s),
        "dirichlet": lambda s, k: d.Dirichlet(_dirichlet(s, k)),
        "ordinal": lambda m, c: d.OrderedLogistic(_cutpoints(c), m),
        "zero_inflated_negative_binomial": lambda m, a, z: d.ZeroInflatedNegativeBinomial(
            inflated_loc_probs=jax.nn.sigmoid(z), total_count=exp(-a), logits=m + a
        ),
    }


def _numpyro(d):
    return {
        "gaussian": lambda m, s: d.Normal(m, exp(s)),
        "laplace": lambda m, s: d.Laplace(m, exp(s)),
        "cauchy": lambda m, s: d.Cauchy(m, exp(s)),
        "asymmetric_laplace": lambda m, s: d.AsymmetricLaplaceQuantile(m, exp(s), 0.5),
        "student_t": lambda m, s, df: d.StudentT(exp(df), m, exp(s)),
        "lognormal": lambda m, s: d.LogNormal(m, exp(s)),
        "gamma": lambda m, a: d.Gamma(exp(-a), exp(-a - m)),
        "exponential": lambda m: d.Exponential(exp(-m)),
        "weibull": lambda s, k: d.Weibull(exp(s), exp(k)),
        "poisson": lambda m: d.Poisson(exp(m)),
        "negative_binomial": lambda m, a: d.NegativeBinomialLogits(exp(-a), m + a),
        "geometric": lambda m: d.GeometricLogits(-m),
        "bernoulli": lambda s: d.BernoulliLogits(s),
        "binomial": lambda s, n: d.BinomialLogits(s, n),
        "beta": lambda m, k: d.Beta(*_beta(m, k)),
        "categorical": lambda s: d.CategoricalLogits(s),
        "multinomial": lambda s, n, **bound: d.MultinomialLogits(s, n, **bound),
        "dirichlet": lambda s, k: d.Dirichlet(_dirichlet(s, k)),
        "ordinal": lambda m, c: d.OrderedLogistic(m, _cutpoints(c)),
        "zero_inflated_negative_binomial": lambda m, a, z: d.ZeroInflatedDistribution(
            d.NegativeBinomialLogits(exp(-a), m + a), gate_logits=z
        ),
    }


def _distrax(d):
    return {
        "gaussian": lambda m, s: d.Normal(m, exp(s)),
        "laplace": lambda m, s: d.Laplace(m, exp(s)),
        "gamma": lambda m, a: d.Gamma(exp(-a), exp(-a - m)),
        "bernoulli": lambda s: d.Bernoulli(logits=s),
        "beta": lambda m, k: d.Beta(*_beta(m, k)),
        "categorical": lambda s: d.Categorical(logits=s),
        "dirichlet": lambda s, k: d.Dirichlet(_dirichlet(s, k)),
    }


def _torch(d):
    return {
        "gaussian": lambda m, s: d.Normal(m, s.exp()),
        "laplace": lambda m, s: d.Laplace(m, s.exp()),
        "cauchy": lambda m, s: d.Cauchy(m, s.exp()),
        "student_t": lambda m, s, df: d.StudentT(df.exp(), m, s.exp()),
        "lognormal": lambda m, s: d.LogNormal(m, s.exp()),
        "gamma": lambda m, a: d.Gamma((-a).exp(), (-a - m).exp()),
        "exponential": lambda m: d.Exponential((-m).exp()),
        "weibull": lambda s, k: d.Weibull(s.exp(), k.exp()),
        "poisson": lambda m: d.Poisson(m.exp()),
        "negative_binomial": lambda m, a: d.NegativeBinomial((-a).exp(), logits=m + a),
        "geometric": lambda m: d.Geometric(logits=-m),
        "bernoulli": lambda s: d.Bernoulli(logits=s),
        "binomial": lambda s, n: d.Binomial(n, logits=s),
        "beta": lambda m, k: d.Beta(m.sigmoid() * k.exp(), (-m).sigmoid() * k.exp()),
        "categorical": lambda s: d.Categorical(logits=s),
        "dirichlet": lambda s, k: d.Dirichlet(s.softmax(-1) * k.exp()[..., None]),
    }


def _beta(mean, precision):
    return jax.nn.sigmoid(mean) * exp(precision), jax.nn.sigmoid(-mean) * exp(precision)


def _dirichlet(mean, precision):
    return jax.nn.softmax(mean) * exp(precision)[..., None]


def _cutpoints(eta):
    return jnp.concatenate([eta[..., :1], exp(eta[..., 1:])], -1).cumsum(-1)


def distributions(family: str) -> dict:
    """By installed peer that has this family: a function from predictors to its distribution."""
    tables = {}
    if tfp := installed("tensorflow_probability.substrates.jax"):
        tables["TFP"] = _tfp(tfp.distributions)
    if numpyro := installed("numpyro"):
        numpyro.enable_validation(False)
        tables["NumPyro"] = _numpyro(numpyro.distributions)
    if distrax := installed("distrax"):
        tables["distrax"] = _distrax(distrax)
    if torch := installed("torch.distributions"):
        torch.Distribution.set_default_validate_args(False)
        tables["PyTorch"] = _torch(torch)
    return {name: table[family] for name, table in tables.items() if family in table}
