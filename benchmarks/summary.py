"""Turns the recorded times into the tables and the chart of `docs/performance.md`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from benchmarks.distributions import ITERATED
from benchmarks.harness import FLOOR
from benchmarks.problems import HEADLINE
from benchmarks.report import DOCS, milliseconds, speed_up, table, write
from benchmarks.surface import LARGE, MEDIUM, SMALL, SUITES

_SIZES = {SMALL: "256", MEDIUM: "16k", 100_000: "100k", LARGE: "2M"}


def _size(size: int) -> str:
    return _SIZES.get(size, "fresh")


def _raced(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame.peer.notna() & (frame.peer != FLOOR)]


def _cell(row) -> str:
    """The speed-up or, where no peer competes, our time and perhaps its multiple of the floor."""
    if pd.isna(row.peer):
        return f"{milliseconds(row.seconds)} ms"
    return f"({1 / row.ratio:,.1f})" if row.peer == FLOOR else speed_up(row.ratio)


def _grid(frame: pd.DataFrame, corner: str, label, cell=_cell, column=_size) -> str:
    """One row per label and one column per run, whose cells list the sizes in order."""
    frame = frame.sort_values("size", kind="stable")
    names = frame.apply(label, axis=1).sort_index()
    runs = dict(list(frame.groupby("run")))
    sizes = {run: list(dict.fromkeys(map(column, own["size"]))) for run, own in runs.items()}
    cells = {(names[row.Index], row.run, column(row.size)): cell(row) for row in frame.itertuples()}
    rows = (
        [name, *(" / ".join(cells.get((name, run, n), "-") for n in sizes[run]) for run in runs)]
        for name in names.unique()
    )
    return table([corner, *(f"{run}<br>{' / '.join(sizes[run])}" for run in runs)], rows)


def _by_run(frame: pd.DataFrame, corner: str, measures: dict) -> str:
    runs = dict(list(frame.groupby("run")))
    rows = ([name, *map(measure, runs.values())] for name, measure in measures.items())
    return table([corner, *runs], rows)


def _mean(rows: pd.DataFrame) -> str:
    return speed_up(np.exp(np.log(rows.ratio).mean())) if len(rows) else "-"


def _spread(rows: pd.DataFrame) -> str:
    """The geometric mean and the worst of some races."""
    if not len(rows := _raced(rows)):
        return "-"
    worst = rows.loc[rows.ratio.idxmin()]
    return f"{_mean(rows)}; worst {speed_up(worst.ratio)}, {worst.case}"


def _under(rows: pd.DataFrame) -> str:
    return f"{(_raced(rows).ratio < 0.9).sum()} of {len(_raced(rows))}"


def _slowest(rows: pd.DataFrame) -> str:
    return f"{rows.seconds.max():.2f} s, {rows.case[rows.seconds.idxmax()]}" if len(rows) else "-"


def _headlines(frame: pd.DataFrame) -> str:
    base, large = "suite == 'gradients'", f"size == {LARGE}"
    iterated = f"case in {list(ITERATED)} and size == 100000"
    lines = {
        "Seven main families, 2M examples": (_spread, f"{base} and {large} and case in {HEADLINE}"),
        "Every family and loss, 2M examples": (_spread, f"{base} and {large}"),
        "Every family and loss, smaller sizes": (_spread, f"{base} and not {large}"),
        "Of those two rows, races below 0.9": (_under, base),
        "Training step": (_spread, "suite == 'steps'"),
        "Iterated `cdf`, 100k": (_spread, f"variant == 'cdf' and {iterated}"),
        "Iterated `quantile`, 100k": (_spread, f"variant == 'quantile' and {iterated}"),
        "`sample`, 100k": (_spread, "variant == 'sample' and size == 100000"),
        "Slowest compilation but Tweedie's": (
            _slowest,
            "variant == 'compile' and case != 'tweedie'",
        ),
        "Tweedie's": (_slowest, "variant == 'compile' and case == 'tweedie'"),
        "Slowest `init_from`, a million targets": (_slowest, "variant == 'init_from'"),
        "Import, beyond JAX's": (_slowest, "variant == 'import'"),
    }
    measures = {
        name: lambda rows, show=show, query=query: show(rows.query(query))
        for name, (show, query) in lines.items()
    }
    machines = (
        f"- {own.machine.iloc[0]}. Fresh size: "
        + ", ".join(f"{n:,}" for n in own.query(base)["size"].unique() if n not in _SIZES)
        + "."
        for _, own in frame.groupby("run")
    )
    return "\n".join([_by_run(frame, "Case", measures), "", *machines])


def _ways(frame: pd.DataFrame) -> str:
    measures = {
        way: lambda rows, way=way: _spread(rows[rows.variant == way])
        for way in sorted(frame.variant.unique())
    }
    return _by_run(frame, "Way of calling", measures)


def _lost(frame: pd.DataFrame) -> str:
    """The lost races that no grid shows."""
    lost, rows = _raced(frame).query("ratio < 0.995").sort_values("ratio"), []
    for (run, way), own in lost.groupby(["run", "variant"]):
        cases = (f"{row.case} {_size(row.size)} {row.ratio:.2f}" for row in own.itertuples())
        rows.append([run, way, "; ".join(cases)])
    return table(["Run", "Way of calling", "Case, size and speed-up"], rows)


def _bandwidth(row) -> str:
    rate = row.bytes / row.seconds
    return f"{rate / 1e9:,.0f} GB/s, {rate / row.ceiling:.0%}; speed-up {speed_up(row.ratio)}"


def _overhead(row) -> str:
    return f"{row.seconds:.2f} s, {row.bytes / 1e6:,.1f} MB"


def chart(frame: pd.DataFrame) -> None:
    """Draws the speed-up of every family and loss that has a peer."""
    frame = _raced(frame)
    runs = dict(list(frame.groupby("run")))
    order = frame[frame["size"] == LARGE].groupby("case").ratio.median().sort_values().index
    figure, (panels,) = plt.subplots(
        1, len(runs), figsize=(2.5 + 3 * len(runs), 10), sharex=True, sharey=True, squeeze=False
    )
    for panel, (run, own) in zip(panels, runs.items(), strict=True):
        own = own[own.case.isin(order)]
        for label, marker in {"256": ".", "16k": "x", "fresh": "+", "2M": "o"}.items():
            rows = own[own["size"].map(_size) == label]
            panel.plot(rows.ratio, order.get_indexer(rows.case), marker, label=label, markersize=5)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xscale="log", title=run, xlabel="Speed-up over the fastest peer")
        panel.set_xticks([0.25, 0.5, 1, 2, 4, 8], ["1/4", "1/2", "1", "2", "4", "8"])
        panel.minorticks_off()
        panel.grid(alpha=0.25)
    panels[0].set_yticks(range(len(order)), order, fontsize=8)
    panels[0].set_ylim(-1, len(order))
    panels[-1].legend(title="Examples", loc="lower right")
    figure.tight_layout()
    figure.savefig(DOCS / "figures" / "speed.png", dpi=90)


def render(frame: pd.DataFrame) -> None:
    """Rewrites every section that comes from the records."""
    of = {suite: frame[frame.suite == suite] for suite in SUITES}

    def case(row) -> str:
        return row.case

    def with_variant(row) -> str:
        return f"{row.case}, {row.variant}"

    methods = of["methods"]
    eager = methods.variant.str.endswith("no jit")
    others, compiled = pd.concat([of["interfaces"], methods[eager]]), "variant == 'compile'"
    sections = {
        "headlines": _headlines(frame),
        "gradients": _grid(of["gradients"], "Case", case),
        "interfaces": _ways(others),
        "lost": _lost(others),
        "steps": _grid(of["steps"], "Family, API", with_variant),
        "methods": _grid(_raced(methods[~eager]), "Family, method", with_variant),
        "overheads": _grid(of["overheads"].query(compiled), "Family", case, _overhead),
        "solvers": _grid(of["solvers"], "Family, function", with_variant),
        "bandwidth": _grid(of["bandwidth"], "Family", case, _bandwidth, "{:,}".format),
    }
    for section, text in sections.items():
        write(section, text)
    chart(of["gradients"])
