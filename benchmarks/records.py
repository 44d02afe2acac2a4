"""The surface suites' times, as one CSV file in `docs/times/` for each device and JAX version."""

import re
from collections.abc import Iterable

import jax
import pandas as pd

from benchmarks.harness import US, Result
from benchmarks.report import DOCS, machine

FOLDER = DOCS / "times"


def save(suite: str, results: Iterable[Result]) -> None:
    """Replaces this machine's rows of a suite, one case at a time, so a stopped run keeps them."""
    device = re.sub(r"\W+", "-", jax.devices()[0].device_kind).lower()
    path, seen = FOLDER / f"{device}-jax-{jax.__version__}.csv", set()
    rows = pd.read_csv(path, comment="#").to_dict("records") if path.exists() else []
    FOLDER.mkdir(exist_ok=True)
    for result in results:
        print(suite, result.case, result.variant, result.size, result.ratio or "", flush=True)
        if result.case not in seen:
            rows = [row for row in rows if (row["suite"], row["case"]) != (suite, result.case)]
            seen.add(result.case)
        names = {"suite": suite, "case": result.case, "variant": result.variant}
        times = {"seconds": result.seconds[US], "peer_seconds": result.seconds.get(result.peer)}
        rows.append(names | {"size": result.size, "peer": result.peer} | times | result.extra)
        text = pd.DataFrame(rows).to_csv(index=False, float_format="%.4g")
        path.write_text(f"# {machine()}\n{text}")


def load() -> pd.DataFrame:
    """Every recorded row, with its `machine`, a short name for that `run`, and its `ratio`."""
    frames = []
    for path in sorted(FOLDER.glob("*.csv")):
        device, version = path.stem.split("-jax-")
        name = f"{device.removeprefix('nvidia-').split('-')[0].upper()}, JAX {version}"
        described = path.read_text().partition("\n")[0].removeprefix("# ")
        frames.append(pd.read_csv(path, comment="#").assign(run=name, machine=described))
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(ratio=frame.peer_seconds / frame.seconds)
