"""Runs benchmark suites, and rewrites their figures in the manual."""

import argparse
import math
import random
from pathlib import Path

import jax

from benchmarks import (
    accuracy,
    claims,
    distributions,
    fits,
    r_fits,
    records,
    summary,
    surface,
    uci,
    wide,
)
from benchmarks.harness import installed
from benchmarks.report import machine, table, times, write

# Each of these writes one table, from the folder of data.
TABLES = {
    "tweedie": lambda _: times(
        distributions.tweedie_density(1_000_000, *setting)
        for setting in ((1.0, 1.5), (3.0, 1.2), (0.3, 1.8))
    ),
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
    "frequency": lambda data: table(["Model", "Deviance", "Balance"], claims.frequency_rows(data)),
    "premium": lambda data: table(
        ["Model", "Power", "NLL", "Deviance", "Balance"], claims.premium_rows(data)
    ),
    "uci": lambda data: table(uci.HEADER, uci.all_rows(data)),
}
NEED_DATA = {"accuracy", "r", "frequency", "premium", "uci"}
# These train networks, and run only when named.
QUALITY = {"frequency", "premium", "uci"}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known = [*surface.SUITES, *TABLES, "page"]
    fresh = round(math.exp(random.uniform(math.log(1_000), math.log(500_000))))
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(known)}")
    parser.add_argument("--data", type=Path, help="the folder of reference values and data sets")
    parser.add_argument("--only", nargs="+", default=[], help="just these cases, such as gamma")
    parser.add_argument("--full", action="store_true", help="every combination, which takes hours")
    parser.add_argument("--fresh", type=int, default=fresh, help="a fourth size; by default random")
    args = parser.parse_args()
    possible = [
        suite
        for suite in known
        if (args.data or suite not in NEED_DATA) and (suite != "tokamax" or installed("tokamax"))
    ]
    if wrong := set(args.suites) - set(possible):
        parser.error(f"cannot run {', '.join(wrong)}: unknown, or needs --data or its peer")
    if wrong := set(args.only) - set(surface.CASES):
        parser.error(f"no case is named {', '.join(wrong)}")
    args.suites = args.suites or [suite for suite in possible if suite not in QUALITY]
    return args


def main() -> None:
    args = _arguments()
    for suite in args.suites:
        if suite in surface.SUITES:
            records.save(
                suite, surface.SUITES[suite](surface.Plan(args.fresh, args.only, args.full))
            )
        elif suite in TABLES:
            text = TABLES[suite](args.data)
            print(text, flush=True)
            data = " --data DATA" * bool(args.data and suite in NEED_DATA | {"fits"})
            place = (
                "wide-accelerator" if suite == "wide" and jax.default_backend() != "cpu" else suite
            )
            write(place, f"{text}\n\n`python -m benchmarks {suite}{data}` on {machine()}.")
    if set(args.suites) - set(TABLES):
        summary.render(records.load())


if __name__ == "__main__":
    main()
