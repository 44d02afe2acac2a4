"""Runs benchmark suites, and rewrites their tables in docs/performance.md."""

import argparse
from pathlib import Path

import glmheads as gh
from benchmarks import accuracy, distributions, fits, likelihoods, losses, r_fits, wide
from benchmarks.harness import installed
from benchmarks.report import table, times, write

MILLION = 1_000_000
FAMILIES = [*gh.families.FAMILIES, "zero_inflated_negative_binomial"]
LEARNED = ["gaussian", "laplace", "student_t", "gamma", "negative_binomial", "beta"]

SUITES = {
    "likelihoods": lambda _: times(likelihoods.measure(name, MILLION) for name in FAMILIES),
    "learned": lambda _: times(
        likelihoods.measure(name, MILLION, learned=True) for name in LEARNED
    ),
    "losses": lambda _: times(
        losses.measure(name, size) for name in losses.WITH_PEERS for size in (4096, MILLION)
    ),
    "tweedie": lambda _: times(
        distributions.tweedie_density(MILLION, *setting)
        for setting in ((1.0, 1.5), (3.0, 1.2), (0.3, 1.8))
    ),
    "methods": lambda _: times(distributions.results()),
    "wide": lambda _: times(wide.results()),
    "tokamax": lambda _: times(wide.results(depth=64)),
    "fits": lambda data: times(fits.results(data)),
    "fit-memory": lambda _: table(["Size", "X, MB", "Peak beyond X, MB"], fits.memory_rows()),
    "compare": lambda _: table(
        ["True family", "Its rank", "Standard errors behind", "`best`", "Seconds"],
        fits.compare_rows(),
    ),
    "accuracy": lambda data: table(["Family, link", *accuracy.LIBRARIES], accuracy.rows(data)),
    "r": lambda data: table(
        ["Model", "Log-likelihood", "Coefficients", "Standard errors", "Seconds"], r_fits.rows(data)
    ),
}
NEED_DATA = {"accuracy", "r"}
USE_DATA = NEED_DATA | {"fits"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all that can run"
    )
    parser.add_argument("--data", type=Path, help="the folder of reference values and data sets")
    args = parser.parse_args()
    possible = [
        suite
        for suite in SUITES
        if (args.data or suite not in NEED_DATA) and (suite != "tokamax" or installed("tokamax"))
    ]
    if wrong := set(args.suites) - set(possible):
        parser.error(f"cannot run {', '.join(wrong)}: unknown, or needs --data or its peer")
    for suite in args.suites or possible:
        text = SUITES[suite](args.data)
        print(text, flush=True)
        write(
            suite,
            f"python -m benchmarks {suite}"
            + " --data DATA" * bool(args.data and suite in USE_DATA),
            text,
        )


if __name__ == "__main__":
    main()
