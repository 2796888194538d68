"""The ways between a magic and the user's variables: `--vars` and `--accept` in, and `--out` out."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Collection, Mapping, MutableMapping
from typing import Any

from IPython.core.error import UsageError


def filled_in(namespace: Mapping[str, Any], text: str, names: Collection[str]) -> str:
    """The text with each `{name}` replaced; other braces stay. Raises UsageError if a name is not defined."""
    for name in names:
        if name not in namespace:
            raise UsageError(f"--vars names {name!r}, which is not defined.")

    def replacement(use: re.Match[str]) -> str:
        name = use[1]
        return _as_text(name, namespace[name]) if name in names else use[0]

    return re.sub(r"\{(\w+)\}", replacement, text)


def _as_text(name: str, value: object) -> str:
    """Code as its source, a table as its schema, and anything else as `str` gives it."""
    if isinstance(value, str):
        return value
    from sol_kernel.live.gather.handover import source_of
    from sol_kernel.live.values.schema import is_table, schema

    if is_table(value):
        return schema(value)
    return (callable(value) and source_of(value, name)) or str(value)


def tests_in(namespace: Mapping[str, Any], name: str) -> Any:
    """What `--accept NAME` stands for. Raises UsageError if there is no such variable."""
    if name not in namespace:
        raise UsageError(f"--accept names {name!r}, which is not defined. Make it with %%accept NAME or %%draft NAME.")
    return namespace[name]


def binder(namespace: MutableMapping[str, Any], name: str | None, *, given_to: str = "--out") -> Callable[[Any], None]:
    """A function that sets the variable, if one is named. Raises UsageError at once if the name is not valid."""
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise UsageError(f"{given_to} needs a variable's name, not {name!r}.")

    def bind(value: Any) -> None:
        if name:
            namespace[name] = value

    return bind
