"""Checks what a caller passes, before anything is spent."""

from __future__ import annotations

import math
import os
import re
import textwrap
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

from sol_kernel.api.draft import Draft
from sol_kernel.api.options import ASK_OPTIONS, TASK_OPTIONS, Kind, Option
from sol_kernel.base import globs
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import REQUIRABLE_GRADES, SUSPICIONS, Blocker, Grade, RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input, choose, nearest
from sol_kernel.domain.acceptance import as_code, cleaned
from sol_kernel.domain.rules import WAIVER_PREFIX
from sol_kernel.domain.spec import NO_CHECK, Spec, as_check
from sol_kernel.judge.python_files import Version, parsed
from sol_kernel.judge.reading.unbound import unbound_names
from sol_kernel.lifecycle.given_change import Wanted

MAX_TEXT = 200_000
_HELP_WIDTH = 100
_PLACE = re.compile(r"(?P<path>.+):(?P<line>[0-9]{1,9})")
_TASK_OPTIONS = {option.name: option for option in TASK_OPTIONS}

F = TypeVar("F", bound=Callable[..., Any])
Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class EpisodeHandle(Protocol):
    """An `Episode`, which cannot be imported from here."""

    @property
    def id(self) -> str: ...


class Options(TypedDict, total=False):
    """The static types of `commands.TASK_OPTIONS`, for editors and type checkers. A test keeps the two in step."""

    owns: Paths
    accept: str | Draft | None
    require: str | None
    check: str | Iterable[str] | Literal[False] | None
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


def with_options_in_help(function: F) -> F:
    """Add the options of a task to a function's docstring."""
    summary, _, details = (function.__doc__ or "").partition("\n")
    lines = [summary, textwrap.dedent(details).rstrip(), "", "Options:"]
    for option in TASK_OPTIONS:
        entry = f"{option.name}: {option.help}."
        lines.append(textwrap.fill(entry, _HELP_WIDTH, initial_indent="    ", subsequent_indent="        "))
    function.__doc__ = "\n".join(lines)
    return function


def make_spec(checkout: Path, task: object, options: Mapping[str, Any]) -> Spec:
    """Raises a Refusal if the task or an option is unfit."""
    fields = spec_fields(checkout, options)
    described = text("The task", task)
    if not fields.get("owns"):
        raise bad_input(
            "The task owns nothing.", Advice("Name the files, folders or globs that the worker may change, in {owns}.")
        )
    return Spec(task=described, **fields)


def make_question(checkout: Path, question: object, options: Mapping[str, Any]) -> Spec:
    """A spec that owns nothing. Raises a Refusal if the question or an option is unfit."""
    only_among(ASK_OPTIONS, options)
    return Spec(task=text("The question", question).strip(), owns=(), **spec_fields(checkout, options))


def only_among(allowed: Iterable[Option], options: Mapping[str, Any]) -> None:
    """Raises a Refusal if a call that takes only some of a task's options is given another."""
    names = [option.name for option in allowed]
    for name, value in options.items():
        if name not in names and value is not None:
            raise bad_input(f"Unknown argument {name!r}.", nearest(name, names))


def wanted_change(checkout: Path, *, ref: object, patch: object, base: object) -> Wanted:
    """What `judge` is to judge. Raises a Refusal if the three do not go together, or one is unfit."""
    if ref is not None and patch is not None:
        raise bad_input("Both a ref and a patch are given.", Advice("Give one; {base} names what a patch applies to."))
    return Wanted(
        ref=None if ref is None else text("ref", ref).strip(),
        patch=None if patch is None else _file(checkout, "patch", patch),
        base=None if base is None else text("base", base).strip(),
    )


def _file(checkout: Path, name: str, value: object) -> Path:
    """A file to read: from the current folder, or else from the checkout's root."""
    typed = text(name, os.fspath(value) if isinstance(value, os.PathLike) else value)
    if "\0" in typed or "\n" in typed.strip():
        raise bad_input(f"{name} must be the path of a file.", "Save the text in a file, and name that.")
    if not os.path.exists(typed):
        typed = os.path.expanduser(typed.strip())
    if not os.path.exists(typed) and os.path.exists(checkout / typed):
        return checkout / typed
    return Path(typed).absolute()


def spec_fields(checkout: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None, as a `Spec` holds them. Raises a Refusal if one is unknown or unfit."""
    for name in options:
        if name not in _TASK_OPTIONS:
            raise bad_input(f"Unknown argument {name!r}.", nearest(name, _TASK_OPTIONS))
    given = {name: value for name, value in options.items() if value is not None}
    fields = {name: _checked(checkout, _TASK_OPTIONS[name], value) for name, value in given.items()}
    tests = given.get("accept")
    if isinstance(tests, Draft) and not tests.approved:
        fields["draft"] = fields.pop("accept")
    return fields


def _checked(checkout: Path, option: Option, value: object) -> object:
    name = option.name
    match option.kind:
        case Kind.PATHS:
            return paths(checkout, name, value)
        case Kind.TEXTS | Kind.TESTS:
            return texts(name, value)
        case Kind.NUMBER:
            return positive(name, value)
        case Kind.COUNT:
            return count(name, value)
        case Kind.SWITCH:
            return switch(name, value)
        case Kind.LABEL:
            return text(name, value).strip().casefold()
        case Kind.SOURCE:
            return _source(name, value)
        case Kind.GRADE:
            return Grade(choose(f"grade for {name}", _as_code(name, value), map(str, REQUIRABLE_GRADES)))
        case Kind.CHECK:
            return as_check(checks(value))
        case Kind.EPISODE:
            return text(name, getattr(value, "id", value)).strip()
        case _:
            return text(name, value).strip()


def checks(value: object) -> tuple[str, ...]:
    names = (NO_CHECK,) if value is False else texts("check", value)
    if not names:
        raise bad_input("check is an empty list.", f"Name a check, or {NO_CHECK!r} to run none.")
    return names


def _source(name: str, value: object) -> str:
    if isinstance(value, Draft):
        value.require_usable()
        return value.source
    source = cleaned(text(name, value))
    code = as_code(source)
    if undefined := unbound_names(Version(text=code, encoding="utf-8", module=parsed(code))):
        problem = f"The acceptance tests use {next(iter(undefined))!r}, which they do not define."
        raise bad_input(problem, "Import it there. They run apart from this kernel, and see none of its names.")
    return source


def _as_code(name: str, value: object) -> str:
    return re.sub(r"[\s_]+", "-", text(name, value).strip().casefold())


def waivers(value: object) -> tuple[str, ...]:
    """Raises a Refusal for anything but the codes of suspicions, `rule` and `rule:NAME`."""
    return tuple(dict.fromkeys(map(_waiver, _items(value))))


def _waiver(item: object) -> str:
    typed, _, name = text("waive", item).partition(":")
    code = _as_code("waive", typed)
    if code == Blocker.RULE:
        return WAIVER_PREFIX + name.strip() if name.strip() else Blocker.RULE
    if code in set(Blocker) and code not in SUSPICIONS:
        problem = f"{code} cannot be waived: it is no suspicion, and nothing overrides a failed check."
        raise bad_input(problem, Blocker(code).advice)
    return Blocker(choose("suspicion", _as_code("waive", item), map(str, [*SUSPICIONS, Blocker.RULE])))


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise bad_input(f"{name} cannot be {value!r}.", "Give True or False.")
    return value


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise bad_input(f"{name} must be text, not {type(value).__name__}.", "Pass a string.")
    if not value.strip():
        raise bad_input(f"{name} is empty.", "Say what is wanted.")
    if len(value) > MAX_TEXT:
        problem = f"{name} has {len(value):,} characters, over the limit of {MAX_TEXT:,}."
        raise Refusal(RefusalCode.TOO_LARGE, problem, "Put the bulk in a file of the checkout, and name it.")
    return value


def line_text(value: object) -> str | None:
    """What replaces a line. It may be blank, and None deletes the line."""
    if value is None or (isinstance(value, str) and not value.strip() and len(value) <= MAX_TEXT):
        return value
    return text("The line's text", value)


def typed_edit(words: Sequence[str], *, with_other_options: bool) -> tuple[str, int, str]:
    """The path, the line and the new text that follow --edit. Raises a Refusal if the words do not fit."""
    first, *new_texts = words
    place = _PLACE.fullmatch(first.strip())
    if not place or len(new_texts) != 1:
        raise bad_input("An edit takes PATH:LINE and one text in quotes.", Advice("Write it as {edit}."))
    if with_other_options:
        raise bad_input("An edit goes alone.", "Make the other changes in a second amendment.")
    return place["path"], int(place["line"]), new_texts[0]


def only_here(*, every_project: bool, here: bool, exports: bool) -> bool:
    """Whether the `episodes` command is about this project alone. Raises a Refusal if its flags disagree."""
    if every_project and here:
        raise bad_input("episodes takes --all or --here, and not both.", "Leave one out.")
    # An export replaces an earlier one, so by default it must not cover less than that did.
    return here or not (every_project or exports)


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


def racing(race: object, *, pick: object) -> tuple[object, ...]:
    """What tells one `solve` of a task from another. Raises a Refusal if there would be nothing to pick from."""
    racers = count("race", race)
    if not switch("pick", pick):
        return (racers,)
    if racers < 2:
        raise bad_input("pick needs a race.", Advice("Give {race} a number of 2 or more."))
    return racers, "pick"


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
        if not whole.is_relative_to(checkout) or ".git" in whole.relative_to(checkout).parts:
            raise bad_input(
                f"{name} has {typed!r}, which is outside the checkout's files.", f"Give a path under {checkout}."
            )
        found.append(whole.relative_to(checkout).as_posix())
    return tuple(dict.fromkeys(found))


def paths_in_change(checkout: Path, name: str, value: object, changed: Container[str]) -> tuple[str, ...]:
    """Like `paths`, but a changed file's exact name is taken as it is, whatever the checkout holds."""
    found: list[str] = []
    for item in _items(value):
        if isinstance(item, str) and item in changed:
            found.append(item)
        else:
            found += paths(checkout, name, [item])
    return tuple(found)


def one_path(checkout: Path, name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise bad_input(f"{name} must be one path, not {type(value).__name__}.", "Pass a string.")
    return paths(checkout, name, value)[0]


def _origin(checkout: Path, typed: str) -> Path:
    """The root, unless the path only makes sense from the subfolder that the notebook is in."""
    with suppress(FileNotFoundError):
        meant_from_here = typed.startswith("../") or (os.path.lexists(typed) and not os.path.lexists(checkout / typed))
        if meant_from_here and Path.cwd().is_relative_to(checkout):
            return Path.cwd()
    return checkout
