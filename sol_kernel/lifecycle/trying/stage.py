"""Works out the tree, the Python and the import path on which cells are tried: those that the tests have."""

from __future__ import annotations

import configparser
import os
import posixpath
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sol_kernel.base import disk
from sol_kernel.checks import built_environments
from sol_kernel.checks.check_runner import BARE_PYTHON
from sol_kernel.checks.commands import trace_in
from sol_kernel.checks.environment import variables_for
from sol_kernel.checks.programs import lies_beside_python
from sol_kernel.checks.runners.runner import Trace
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Check
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.live import Live
from sol_kernel.domain.record import Record
from sol_kernel.domain.tried import Side
from sol_kernel.live.inputs import Inputs, files_below
from sol_kernel.sandbox.toolchain import shebang
from sol_kernel.workspace.store import Store

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
# In the order in which pytest looks, each with the section that holds its settings.
_PYTEST_SETTINGS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
_LEADING_VARIABLE = re.compile(r"^(?:\$\w+|\$?\{\w+\})/?")  # such as `$PWD/`
_USUAL_SOURCE_FOLDERS = ("src", "lib")
_MOST_TEST_FOLDERS = 50


@dataclass(frozen=True, kw_only=True)
class Stage:
    tree: str
    head: str  # what git calls HEAD there
    environment: Environment
    python: str  # a path, or a name on the sandbox's PATH
    cwd: str = "."
    env: Mapping[str, str] = field(default_factory=dict)  # the check's own
    first: Sequence[str] = ()  # folders of the tree that go before the installed packages
    last: Sequence[str] = ()  # and after them
    read_only: Sequence[str] = ()  # beyond the environment's
    linked: Mapping[str, str] = field(default_factory=dict)  # likewise


def tree_of(record: Record, side: Side) -> str:
    if side is Side.CANDIDATE:
        return record.tree
    return record.spec.live.reference if record.spec.live else record.base


def stage_of_the_kernel(live: Live, tree: str, inputs: Inputs) -> Stage:
    """For work on the notebook's own code, which runs as it would in the user's kernel."""
    return Stage(
        tree=tree,
        head=live.reference,
        environment=live.environment,
        python=live.python,
        first=live.import_path,
        last=[str(inputs.modules)],
        read_only=[str(inputs.shown)],
        linked={name: str(inputs.files / name) for name in files_below(inputs.files)},
    )


def stage_of_the_check(workbench: Workbench, record: Record, tree: str) -> Stage:
    """Nothing is run to find it. The Python comes from the base's files, so the work cannot choose one."""
    store = workbench.store
    traces = [(check, trace_in(store, record.base, check.argv, check.cwd)) for check in record.checks.values()]
    traces.sort(key=lambda pair: (not pair[1].may_test_python, pair[1].only_lints))
    check, trace = traces[0] if traces else (BARE_PYTHON, Trace())
    env = check.env | variables_for(record.environment, check)
    variables = record.environment.variables | env
    paths = store.paths(tree)
    folders = _folders_of(check, trace, paths)
    first = [
        *(entry for folder in folders for entry in _pytest_path(store, tree, folder)),
        *_set_by_the_command(trace, check.cwd),
        *_sources_of_tox(variables, workbench.checkout),
        check.cwd,
    ]
    # A conftest.py or a script may add one of these by itself, which cannot be seen without running it.
    usual = [posixpath.join(folder, name) for folder in folders for name in (".", *_USUAL_SOURCE_FOLDERS)]
    return Stage(
        tree=tree,
        head=record.base,
        environment=record.environment,
        python=_python_of(check, trace, workbench.checkout, search=variables.get("PATH", os.defpath)),
        cwd=check.cwd,
        env=env,
        first=first,
        last=[*usual, *_test_folders(paths)],
    )


def _python_of(check: Check, trace: Trace, checkout: Path, *, search: str) -> str:
    folder = checkout / check.cwd
    search = os.pathsep.join(os.path.normpath(folder / entry) for entry in search.split(os.pathsep))

    def behind(word: str) -> str | None:
        program = os.path.normpath(folder / word) if "/" in word else shutil.which(word, path=search)
        return _python_behind(Path(program)) if program and lies_beside_python(program) else None

    if direct := behind(check.argv[0]):
        return direct
    for wanted in sorted(trace.environments):
        for environment in built_environments.find(wanted, checkout).environments:
            return f"{environment}/bin/python"
    # Of the words of a script, one with a path or a version says the most.
    words = sorted(trace.words, key=lambda word: ("/" not in word, not word.startswith("python3."), word))
    return next(filter(None, map(behind, words)), "python3")


def _python_behind(program: Path) -> str | None:
    """The program itself, or the Python that it is a script of."""
    if not (program.is_file() and os.access(program, os.X_OK)):
        return None
    if _PYTHON.fullmatch(program.name):
        return str(program)
    with suppress(OSError):
        for python in [*shebang(program)[:1], str(program.with_name("python"))]:
            if _PYTHON.fullmatch(os.path.basename(python)) and os.path.isfile(python):
                return python
    return None


def _folders_of(check: Check, trace: Trace, paths: Sequence[str]) -> list[str]:
    """The check's folder, those above it, and each project of the tree that its command names."""
    present = set(paths)
    named = sorted(posixpath.normpath(posixpath.join(check.cwd, word)) for word in trace.words)
    projects = [folder for folder in named if any(f"{folder}/{name}" in present for name in _PYTEST_SETTINGS)]
    above = reversed(disk.folders_above(check.cwd))
    return list(dict.fromkeys([*projects, check.cwd, *above, "."]))


def _pytest_path(store: Store, tree: str, folder: str) -> list[str]:
    """pytest's `pythonpath`, from the first of its files in this folder that sets it."""
    for name, section in _PYTEST_SETTINGS.items():
        text = (store.contents(tree, posixpath.normpath(f"{folder}/{name}")) or b"").decode("utf-8-sig", "replace")
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError, configparser.Error):
            value = _settings_in(name, text, section)["pythonpath"]
            entries = shlex.split(value) if isinstance(value, str) else value
            return [posixpath.join(folder, entry) for entry in entries]
    return []


def _settings_in(name: str, text: str, section: str) -> Any:
    if not name.endswith(".toml"):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(text)
        return parser[section]
    settings = tomllib.loads(text)
    for key in section.split("."):
        settings = settings[key]
    return settings.get("ini_options", settings)


def _set_by_the_command(trace: Trace, cwd: str) -> Iterator[str]:
    """As in `PYTHONPATH=src pytest`, or `pytest -o pythonpath=src`."""
    for word in sorted(trace.words):
        name, _, value = word.partition("=")
        if name.upper() == "PYTHONPATH":
            entries = [_LEADING_VARIABLE.sub("", entry) for entry in re.split("[: ]", value)]
            yield from (posixpath.join(cwd, entry) for entry in entries if entry)


def _sources_of_tox(variables: Mapping[str, str], checkout: Path) -> list[str]:
    """Where the tree has what tox installed as a copy."""
    return [os.path.relpath(path, checkout) for path in variables.get("SOL_TOX_SOURCES", "").split(os.pathsep) if path]


def _test_folders(paths: Sequence[str]) -> list[str]:
    """pytest imports each test file and conftest.py from the nearest folder above it that is no package."""
    present = set(paths)
    found = set()
    for path in paths:
        if path.endswith(".py") and (is_test_module(path) or posixpath.basename(path) == "conftest.py"):
            folder = posixpath.dirname(path)
            while f"{folder}/__init__.py" in present:
                folder = posixpath.dirname(folder)
            found.add(folder or ".")
    return sorted(found, key=lambda folder: (folder.count("/"), folder))[:_MOST_TEST_FOLDERS]
