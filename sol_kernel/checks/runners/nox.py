"""nox. The noxfile is parsed for the commands of the sessions that it is asked for."""

from __future__ import annotations

import ast
import posixpath
import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner, Tracer, Wanted
from sol_kernel.checks.runners.wrappers import follow_commands, values_of

_SESSION_FLAGS = ("-s", "-e", "--session", "--sessions")
_CHOOSING_FLAGS = ("-k", "--keywords", "-t", "--tags")
_BACKEND_FLAGS = ("-db", "--default-venv-backend", "-fb", "--force-venv-backend")
_NO_ENVIRONMENT = re.compile(r"""options\.(?:default|force)_venv_backend *= *["']none["']""")


@dataclass(frozen=True, kw_only=True)
class Session:
    name: str
    commands: tuple[str, ...]
    is_default: bool
    has_environment: bool


def sessions_in(noxfile: str) -> list[Session]:
    """The sessions that a noxfile plainly defines."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(noxfile)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    listed = re.search(r"options\.sessions *= *[\[(]([^\])]*)", noxfile)
    defaults = re.findall(r"""["']([^"']+)""", listed[1]) if listed else None
    sessions = []
    for function in functions.values():
        options = _options_of(function)
        if options is None:
            continue
        name = str(options.get("name", function.name))
        is_bare = options.get("python") is False or options.get("venv_backend") == "none"
        session = Session(
            name=name,
            commands=tuple(_commands(function, functions)),
            is_default=options.get("default") is not False if defaults is None else name in defaults,
            has_environment=not is_bare and not _NO_ENVIRONMENT.search(noxfile),
        )
        sessions.append(session)
    return sessions


def _options_of(function: ast.FunctionDef) -> dict[str | None, object] | None:
    """The literal arguments of its `@nox.session`, or None if it is no session."""
    for decorator in function.decorator_list:
        called = decorator.func if isinstance(decorator, ast.Call) else decorator
        if _last_name(called) == "session":
            keywords = decorator.keywords if isinstance(decorator, ast.Call) else []
            return {word.arg: word.value.value for word in keywords if isinstance(word.value, ast.Constant)}
    return None


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _commands(session: ast.FunctionDef, functions: dict[str, ast.FunctionDef]) -> Iterator[str]:
    """What the session and the functions that it calls give to `run`. A computed word becomes a variable."""
    reached = [session]
    for function in reached:  # the list grows as calls are found
        for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
            name = _last_name(call.func)
            if name in ("run", "notify") and call.args:
                words = [shlex.quote(str(word.value)) if isinstance(word, ast.Constant) else "$X" for word in call.args]
                yield " ".join(words) if name == "run" else "$X"
            elif name in functions and functions[name] not in reached:
                reached.append(functions[name])


def _follow(tracer: Tracer, arguments: Sequence[str], folders: Sequence[str]) -> None:
    own = list(takewhile(lambda word: word != "--", arguments))
    named = _named(own)
    is_bare = "--no-venv" in own or "none" in values_of(_BACKEND_FLAGS, own)
    file = next(iter(values_of(("-f", "--noxfile"), own)), "noxfile.py")
    noxfiles = [path for folder in folders if tracer.text(path := posixpath.normpath(f"{folder}/{file}"))]
    if not noxfiles:
        tracer.found.runners.add(pytest.RUNNER)
    for path in noxfiles:
        project = posixpath.dirname(path) or "."
        sessions = sessions_in(tracer.text(path))
        chosen = _chosen(sessions, named)
        if not chosen or any(word in _CHOOSING_FLAGS for word in own):
            tracer.found.environments.add(Wanted(tool="nox", folder=project))
            tracer.found.runners.add(pytest.RUNNER)
            chosen = {}
        for name, session in chosen.items():
            if session.has_environment and not is_bare:
                tracer.found.environments.add(Wanted(tool="nox", folder=project, name=name, is_named=bool(named)))
        commands = [command for session in chosen.values() or sessions for command in session.commands]
        if tracer.first_visit(path, "nox", *named):
            follow_commands(tracer, commands, [project])


def _named(arguments: Sequence[str]) -> list[str]:
    names: list[str] = []
    for at, word in enumerate(arguments):
        if word in _SESSION_FLAGS or re.fullmatch(r"-[rR]s", word):
            names += takewhile(lambda later: not later.startswith("-"), arguments[at + 1 :])
    return names


def _chosen(sessions: Sequence[Session], named: Sequence[str]) -> dict[str, Session]:
    """The session for each name, such as `tests-3.12`. Empty if one of the names is unknown."""
    if not named:
        return {session.name: session for session in sessions if session.is_default}
    chosen = {}
    for name in named:
        fitting = [session for session in sessions if re.match(rf"{re.escape(session.name)}(?:$|[-(])", name)]
        if not fitting:
            return {}
        chosen[name] = max(fitting, key=lambda session: len(session.name))
    return chosen


RUNNER = Runner(
    name="nox",
    programs=("nox",),
    files=("noxfile.py",),
    offline={"NOX_DOWNLOAD_PYTHON": "never", "NOX_SCRIPT_MODE": "none"},
    command=CommandLine(follow=_follow, loading_flags=("--noxfile",)),
    python=PythonTool(modules=("nox",), imports_project=True),
)
