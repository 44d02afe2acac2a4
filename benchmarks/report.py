"""Writes results into their places in `docs/performance.md`."""

import platform
import re
from collections.abc import Iterable
from pathlib import Path

import jax

from benchmarks.harness import FLOOR, US, Result

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def table(header: Iterable[str], rows: Iterable[list[str]]) -> str:
    """A Markdown table."""
    header = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:#.3g}".rstrip(".")


def times(results: Iterable[Result]) -> str:
    """A table of races. A ratio below 1 is in bold."""
    rows, extras = [], {}
    for result in results:
        print(result, flush=True)
        extras |= dict.fromkeys(result.extra)
        peer = result.peer or FLOOR
        ratio = f"{result.ratio:.2f}x" if result.ratio else ""
        ratio = f"**{ratio}**" if ratio and result.ratio < 1 else ratio
        own, other = (_milliseconds(result.seconds[name]) for name in (US, peer))
        rows.append([result.case, result.size, own, peer, other, ratio, *result.extra.values()])
    header = ["Case", "Size", "glmheads, ms", "Fastest peer", "Its ms", "Speed-up", *extras]
    return table(header, (row + [""] * (len(header) - len(row)) for row in rows))


def machine() -> str:
    """The hardware and versions."""
    device, cpus = jax.devices()[0], Path("/proc/cpuinfo")
    name = device.device_kind
    if device.platform == "cpu" and cpus.exists():
        models = re.findall(r"model name\s*: (.*)", cpus.read_text())
        name = f"{len(models)} cores of {models[0]}" if models else name
    return f"{name}, Python {platform.python_version()}, JAX {jax.__version__}"


def write(suite: str, command: str, text: str) -> None:
    """Replaces a suite's section of the page."""
    section = f"<!-- {suite} -->\n{text}\n\n`{command}` on {machine()}.\n<!-- end -->"
    PAGE.write_text(
        re.sub(
            f"<!-- {suite} -->.*?<!-- end -->", lambda _: section, PAGE.read_text(), flags=re.DOTALL
        )
    )
