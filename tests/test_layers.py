"""Each part of the package imports only from the layers above it."""

import ast
from pathlib import Path

import glmheads

LAYERS = [
    "_values",
    "numerics",
    "domains",
    "arrays",
    "activations",
    "links",
    "losses",
    "families",
    "metrics",
    "fitting",
    "heads",
    "linen",
    "plot",
    "testing",
]
PACKAGE = Path(glmheads.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_follow_the_layers():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for package, *rest in imports(path):
            assert package != "flax" or layer == "heads", path
            assert "_src" not in rest, path
            if package == "glmheads":
                assert LAYERS.index(rest[0]) <= LAYERS.index(layer), (path, rest)
