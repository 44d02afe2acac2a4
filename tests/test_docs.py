"""Runs every Python block of the manual. A page's blocks share one namespace."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import glmheads as gh

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs_and_its_links_lead_somewhere(lenient_ranks, page):
    text, namespace = page.read_text(), {"__name__": "manual"}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    "notebook", sorted(ROOT.glob("docs/notebooks/*.ipynb")), ids=lambda path: path.name
)
def test_the_notebook_runs(lenient_ranks, notebook):
    cells = [
        cell for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"
    ]
    assert cells
    exec("\n".join("".join(cell["source"]) for cell in cells), {})
    plt.close("all")


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("losses", gh.losses.__all__),
        ("families", gh.families.FAMILIES),
        ("links", [*gh.links.LINKS, *gh.activations.__all__]),
        ("diagnostics", gh.metrics.__all__),
    ],
)
def test_every_public_name_is_documented(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in names if not re.search(rf"`{name}[`(]", text)] == []


def test_the_reference_has_every_top_level_name():
    text = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    listed = set(re.findall(r"::: glmheads\.(\w+)\n", text))
    assert set(gh.__all__) - listed - {*gh.families.__all__, *gh.links.__all__} == set()
