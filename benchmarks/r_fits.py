"""How closely `fit` reproduces models fitted in R."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

import glmheads as gh


def _fit(folder: Path, name: str, model: dict) -> gh.FitResult:
    data, family = (
        pd.read_csv(folder / f"{name}.csv"),
        gh.get_family(model["family"], model["link"], **model["options"]),
    )
    if "modifier" in model:
        family = getattr(gh.families, model["modifier"])(family)
    y = (
        getattr(gh.Censored, model["censoring"])(data.y, data.event)
        if "censoring" in model
        else data.y
    )
    return gh.fit(
        family, data.filter(regex="^x_"), y, offset=data.get("offset"), weights=data.get("weights")
    )


def _worst(pairs) -> float:
    return max((np.abs(np.divide(ours, theirs) - 1).max() for ours, theirs in pairs), default=0.0)


def rows(data: Path) -> list[list[str]]:
    """For each model, the largest relative errors, and the seconds that it took cold."""
    folder, table = data / "reference" / "r_fits", []
    for name, model in json.loads((folder / "expected.json").read_text()).items():
        start = time.perf_counter()
        result = _fit(folder, name, model)
        seconds, first = time.perf_counter() - start, next(iter(result.coef.values()))
        coefs = [(result.coef[key], value) for key, value in model["coef"].items()]
        if "slopes" in model:
            coefs = [(first[1:], model["slopes"]), (result.coef["cutpoints"], model["cutpoints"])]
        if "coef_against_class_0" in model:
            coefs = [((first[:, 1:] - first[:, :1]).T, model["coef_against_class_0"])]
        errors = [(result.stderr[key], value) for key, value in model.get("stderr", {}).items()]
        worst = (
            _worst([(result.log_likelihood, model["log_likelihood"])]),
            _worst(coefs),
            _worst(errors),
        )
        table.append(
            [
                name,
                *(f"{x:.0e}" for x in worst[:2]),
                f"{worst[2]:.0e}" if errors else "",
                f"{seconds:.1f}",
            ]
        )
    return table
