"""Checks what a caller passes, before anything is spent."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from sol_kernel.base import globs
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input, nearest
from sol_kernel.domain.spec import NO_CHECK, Spec

MAX_TEXT = 200_000


Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class EpisodeHandle(Protocol):
    """An `Episode`, which cannot be imported from here."""

    @property
    def id(self) -> str: ...


class Options(TypedDict, total=False):
    """The arguments of `delegate`, beside the task."""

    owns: Paths
    check: str | Literal[False] | None
    interfaces: str | Iterable[str] | None
    constraints: str | Iterable[str] | None
    domain: str | None
    difficulty: str | None
    model: str | None
    must_pass: str | Iterable[str] | None
    allow: Paths | None
    holdout: Paths | None
    required_tool: str | None
    agent: str | None
    start_from: EpisodeHandle | str | None
    timeout: float | None
    budget: float | None


def make_spec(checkout: Path, task: object, options: Mapping[str, Any]) -> Spec:
    for name in options.keys() - Options.__annotations__.keys():
        raise bad_input(f"Unknown argument {name!r}.", nearest(name, Options.__annotations__))
    given = {name: value for name, value in options.items() if value is not None}
    if given.get("check") is False:
        given["check"] = NO_CHECK
    if "start_from" in given:
        given["start_from"] = getattr(given["start_from"], "id", given["start_from"])
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if name in ("owns", "allow", "holdout"):
            fields[name] = paths(checkout, name, value)
        elif name in ("interfaces", "constraints", "must_pass"):
            fields[name] = texts(name, value)
        elif name in ("timeout", "budget"):
            fields[name] = positive(name, value)
        elif name in ("domain", "difficulty"):
            fields[name] = text(name, value).strip().casefold()
        else:
            fields[name] = text(name, value).strip()
    described = text("The task", task)
    if not fields.get("owns"):
        raise bad_input(
            "The task owns nothing.", "Name the files, folders or globs that the worker may change, in `owns`."
        )
    return Spec(task=described, **fields)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise bad_input(f"{name} must be text, not {type(value).__name__}.", "Pass a string.")
    if not value.strip():
        raise bad_input(f"{name} is empty.", "Say what is wanted.")
    if len(value) > MAX_TEXT:
        problem = f"{name} has {len(value):,} characters, over the limit of {MAX_TEXT:,}."
        raise Refusal(RefusalCode.TOO_LARGE, problem, "Put the bulk in a file of the checkout, and name it.")
    return value


def _items(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def texts(name: str, value: object) -> tuple[str, ...]:
    return tuple(text(name, item).strip() for item in _items(value))


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise bad_input(f"{name} cannot be {value!r}.", "Give a number above zero.")
    return float(value)


def count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise bad_input(f"{name} cannot be {value!r}.", "Give a whole number, 1 or more.")
    return value


def paths(checkout: Path, name: str, value: object) -> tuple[str, ...]:
    """Paths as the checkout's root sees them."""
    found = []
    for item in _items(value):
        typed = text(name, os.fspath(item) if isinstance(item, os.PathLike) else item)
        if "\0" in typed:
            raise bad_input(f"{name} has {typed!r}.", "A path cannot hold a NUL character.")
        if not os.path.lexists(checkout / typed):
            typed = os.path.expanduser(typed.strip())
        if typed.endswith("/") and globs.is_glob(os.path.basename(typed.rstrip("/"))):
            typed += "**/*"  # `src/*/` means folders, and so all that is in them
        whole = Path(os.path.normpath(_origin(checkout, typed) / typed))
        if not whole.is_relative_to(checkout):
            whole = whole.resolve()  # the checkout may have been named through a link
        if not whole.is_relative_to(checkout) or ".git" in (inner := whole.relative_to(checkout)).parts:
            raise bad_input(
                f"{name} has {typed!r}, which is outside the checkout's files.", f"Give a path under {checkout}."
            )
        found.append(inner.as_posix())
    return tuple(dict.fromkeys(found))


def _origin(checkout: Path, typed: str) -> Path:
    """The root, unless the path only makes sense from the subfolder that the notebook is in."""
    with suppress(FileNotFoundError):
        meant_from_here = typed.startswith("../") or (os.path.lexists(typed) and not os.path.lexists(checkout / typed))
        if meant_from_here and Path.cwd().is_relative_to(checkout):
            return Path.cwd()
    return checkout
