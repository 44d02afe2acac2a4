"""Writes tables into their places in the manual."""

import platform
import re
from collections.abc import Iterable
from pathlib import Path

import jax

from benchmarks.harness import US, Result

DOCS = Path(__file__).parent.parent / "docs"


def table(header: Iterable[str], rows: Iterable[list[str]]) -> str:
    """A Markdown table."""
    header = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def milliseconds(seconds: float) -> str:
    """Seconds as milliseconds, to three digits."""
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:#.3g}".rstrip(".")


def speed_up(ratio: float) -> str:
    """A ratio of times, in bold if we lose."""
    text = f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"
    return f"**{text}**" if float(text) < 1 else text


def times(results: Iterable[Result]) -> str:
    """A table of races."""
    rows, extras = [], {}
    for result in results:
        print(result, flush=True)
        extras |= dict.fromkeys(result.extra)
        peer, ratio = result.peer, speed_up(result.ratio)
        size = result.size if isinstance(result.size, str) else f"{result.size:,}"
        own, other = (milliseconds(result.seconds[name]) for name in (US, peer))
        rows.append([result.case, size, own, peer, other, ratio, *result.extra.values()])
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


def write(section: str, text: str) -> None:
    """Replaces a section of whichever page has it."""
    start, end = f"<!-- {section} -->", "<!-- end -->"
    (page,) = (page for page in DOCS.glob("*.md") if start in page.read_text())
    before, rest = page.read_text().split(start)
    page.write_text(f"{before}{start}\n{text}\n{rest[rest.index(end) :]}")
