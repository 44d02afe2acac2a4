"""The French motor policies of the R package CASdatasets, under the Wuthrich-Merz protocol."""

from pathlib import Path

import numpy as np
import pandas as pd


def load(data: Path) -> pd.DataFrame:
    """One row per policy, with its `claims`, their total `amount`, and a `test` flag."""
    folder = data / "data" / "fremtpl2"
    policies, claims = (
        pd.read_csv(folder / "freMTPL2freq.csv.gz"),
        pd.read_csv(folder / "freMTPL2sev.csv"),
    )
    by_policy = claims.groupby("IDpol").ClaimAmount
    policies["claims"] = policies.IDpol.map(by_policy.size()).fillna(0)
    policies["amount"] = policies.IDpol.map(by_policy.sum()).fillna(0)
    policies["Exposure"] = policies.Exposure.clip(upper=1)
    test = np.load(folder / "freMTPL2_splits.npz")["wm_test"]
    if len(test) == len(policies):
        return policies.assign(test=test).query("claims <= 5")
    return policies.query("claims <= 5").assign(test=test)


def features(policies: pd.DataFrame) -> np.ndarray:
    """Standardised numbers, then one indicator per category after each factor's first."""
    numbers = pd.DataFrame(
        {
            "Area": policies.Area.map("ABCDEF".index),
            "VehPower": policies.VehPower,
            "VehAge": policies.VehAge.clip(upper=20),
            "DrivAge": policies.DrivAge.clip(upper=90),
            "BonusMalus": policies.BonusMalus.clip(upper=150),
            "Density": np.log(policies.Density),
        }
    )
    factors = pd.get_dummies(policies[["VehGas", "VehBrand", "Region"]], drop_first=True)
    return np.c_[(numbers - numbers.mean()) / numbers.std(), factors.to_numpy(float)].copy("C")
