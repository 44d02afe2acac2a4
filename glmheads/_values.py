"""Immutable objects that compare by value, and finding them by name."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


class Value:
    """Compares, hashes and pickles by its attributes, so that `jit` traces equal ones once."""

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        # Assigning once lets a subclass's `__init__` be written as usual.
        if hasattr(self, name):
            raise AttributeError(f"{type(self).__name__} is frozen: build a new one instead.")
        self._set(**{name: value})

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), frozenset(vars(self).items())))


def did_you_mean(name: str, choices: Any) -> str:
    """A sentence that suggests the nearest choice, or nothing if none is near."""
    nearest = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def spelling(name: str) -> str:
    """The form in which names are compared: without case, hyphens, underscores or spaces."""
    return re.sub(r"[-_\s]", "", name).lower()


def look_up(kind: str, name: str, table: Mapping[str, T], synonyms: Mapping[str, str]) -> T:
    """Finds a name in a table, or raises an error that suggests the nearest."""
    if not isinstance(name, str):
        raise TypeError(f"Expected a {kind} or its name, got {name!r}.")
    known = {key: key for key in table} | dict(synonyms)
    for key, meaning in known.items():
        if spelling(key) == spelling(name):
            return table[meaning]
    hint = did_you_mean(name.lower(), known)
    raise ValueError(f"Unknown {kind} {name!r}.{hint} The choices are: {', '.join(table)}.")
