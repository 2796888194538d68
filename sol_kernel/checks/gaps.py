"""Finds what a failed run lacked that this machine has: a path, a program, a module, a port or a variable.

An error alone shows little, since the task may be to mend it. So a gap needs an error that names a thing, and a
sign that the thing belongs to the set-up. Most often, that it exists outside the sandbox.
"""

from __future__ import annotations

import functools
import importlib.machinery
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import psutil

from sol_kernel.base.masking import text_of
from sol_kernel.domain.jobs import Result, Setting
from sol_kernel.domain.testids import file_of, plain
from sol_kernel.sandbox.toolchain import system_folders
from sol_kernel.workspace.store import Store

_MOST_GAPS = 20
_LONGEST_LINE = 1000
_LARGEST_FILE_READ = 1 << 20
_NO_PATH = re.compile(
    r"(?i)no such file|not found|does not exist|doesn't exist|permission denied|ENOENT|EACCES"
    r"|cannot (?:open|find|access)|could not (?:open|find|read)|unable to open|FileNotFoundError"
)
_QUOTED_OR_BARE = re.compile(r"""["'`‘]([^"'`’\n]{1,300})["'`’]|([^\s"'`‘’:,()]{2,300})""")  # noqa: RUF001
_NO_PROGRAM = re.compile(
    r"([\w.+-]+): (?:command )?not found|(?:No such file or directory|Permission denied): '([\w.+-]+)'"
    r"|([\w.+-]+): Permission denied|spawn(?:Sync)? ([\w.+-]+) E(?:NOENT|ACCES)"
    r"""|"([\w.+-]+)": executable file not found"""
)
_NO_MODULE = re.compile(r"No module named '?([\w.]+)|cannot import name '(\w+)' from '([\w.]+)'")
_NO_PACKAGE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)")
_NO_VARIABLE = re.compile(
    r"(?i)\b(?:not set|unset|must be set|unbound variable|env(?:ironment)? var"
    r"|ImproperlyConfigured|UndefinedValueError)"
)
_NO_KEY = re.compile(r"KeyError: '(\w+)'")  # of a variable, if the traceback goes through `os.environ`
_LOOKED_UP = re.compile(r"""(?i:getenv|environ|env::var|process\.env)(?:\.get)?\W{1,4}([A-Z][A-Z0-9_]{2,})\b""")
_FAILING_LINE = re.compile(r"\s*(?:> |E |(?:self\.)?assert)")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
_ASSIGNED = re.compile(r"(?m)^\s*(?:export +)?(\w+)\s*=")
_REFUSED = re.compile(
    r"(?i)connection ?refused|ECONNREFUSED|connect call failed|(?:could not|can't|failed to) connect"
    r"|connect(?:ion)?\b.{0,80}(?:failed|EACCES|EPERM)|PermissionError: \[Errno (?:1|13)\] [\w ]+$"
)
_PORT = re.compile(r"""(?i)(?:localhost|127\.0\.0\.1|::1\]?|\bport|\.s\.PGSQL)['"\s,:=.]{1,5}(\d{2,5})\b""")
_DATABASE_PORTS = {1433, 3306, 5432, 5672, 6379, 9092, 9200, 11211, 27017}
_UNSETS = re.compile(rb"delenv|environ\.(?:pop|clear)|del os\.environ|clear ?= ?True|delete process\.env")
_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Name or service not known|nodename nor servname|Could not resolve host"
    r"|getaddrinfo (?:EAI_AGAIN|ENOTFOUND)|Network is unreachable|dial tcp: lookup"
)
# Quoted source in a traceback, which may spell an error that never came.
_SOURCE_LINE = re.compile(r"(?:>| {4})\s*(?:raise|except|with|assert|return|if|def|throw|#|\"\"\")|\s*>?\s*\d+ ?\|")
_ALWAYS_THERE = {"PATH", "HOME", "TMPDIR", "PWD", "TERM", "LANG", "EDITOR", "PAGER"}
_NEVER_NEEDED = {"RUST_BACKTRACE"}  # every panic names it
NETWORK = "the network"


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Its text comes from a run's output, and so is model text."""

    thing: str  # as a task would name it
    advice: str  # what is missing, and the setting that lets it in
    tests: frozenset[str] = frozenset()  # the failing tests that lack it. Empty if it is not known which
    path: Path | None = None  # where the thing is a path outside the checkout
    is_variable: bool = False
    module: str = ""  # where the thing is one: the last part of its name


@dataclass(frozen=True, kw_only=True)
class Scene:
    """Where a check ran."""

    checkout: Path
    store: Store
    tree: str
    left_out: Mapping[str, str]  # as in the snapshot
    setting: Setting
    cwd: str
    variables: Collection[str]  # the names that the check itself sets

    def gives(self, variable: str) -> bool:
        setting = self.setting
        return variable in {*_ALWAYS_THERE, *setting.sandbox.env, *setting.environment.variables, *self.variables}


def programs_not_found(output: str) -> list[str]:
    """The names that a shell, Python, Node or Go says it could not start."""
    return list(dict.fromkeys("".join(match.groups(default="")) for match in _NO_PROGRAM.finditer(output)))


def find_gaps(result: Result, scene: Scene) -> list[Gap]:
    if result.status == 0:
        return []
    reader = _Reader(scene)
    result = _as_on_the_host(result, scene.checkout)
    found: dict[str, Gap] = {}
    for tests, lines in output_by_test(result):
        for gap in reader.gaps_in(lines, tests):
            earlier = found.get(gap.advice, gap)
            found[gap.advice] = replace(gap, tests=earlier.tests | tests)
    return list(found.values())[:_MOST_GAPS]


def variables_withheld(test: str, scene: Scene) -> list[str]:
    """The variables that a test's file reads, and that are set here but not in the sandbox."""
    source = text_of(scene.store.contents(scene.tree, file_of(test)) or b"")
    return [name for name in dict.fromkeys(_LOOKED_UP.findall(source)) if name in os.environ and not scene.gives(name)]


def _as_on_the_host(result: Result, checkout: Path) -> Result:
    """The result, with the user's folders in its output where the run had its own."""
    output = result.output
    for private, users in ((result.home, Path.home()), (result.root, checkout)):
        if private:
            output = output.replace(private, str(users))
    return msgspec.structs.replace(result, output=output)


def output_by_test(result: Result) -> Iterator[tuple[frozenset[str], list[str]]]:
    """The output in parts. Every runner heads a failure with its test's name, so a part starts at such a name."""
    by_name: dict[str, set[str]] = {}
    for test in result.failing:
        name = re.split(r"::| > ", plain(test))[-1]
        by_name.setdefault(name, set()).add(test)
    parts: dict[frozenset[str], list[str]] = {}
    titles = [name for name in by_name if " " in name]
    current: frozenset[str] = frozenset()
    for whole_line in result.output.splitlines():
        line = whole_line[:_LONGEST_LINE]
        words = {*re.findall(r"\w+", line), *re.findall(r"[\w./-]+", line)}
        named = [*words.intersection(by_name), *(title for title in titles if title in line)]
        if named:
            current = frozenset(test for name in named for test in by_name[name])
        parts.setdefault(current, []).append(line)
    yield from parts.items()


class _Reader:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._checkout = scene.checkout
        self._settings = scene.setting.sandbox

    def gaps_in(self, lines: list[str], tests: Iterable[str]) -> Iterator[Gap]:
        errors = [line for line in dict.fromkeys(lines) if not _SOURCE_LINE.match(line)]
        readers: list[Callable[[str], Iterable[Gap | None]]] = [self._paths, self._programs, self._modules]
        for line in errors:
            for read in readers:
                yield from filter(None, read(line))
        names = [name for line in filter(_NO_VARIABLE.search, errors) for name in _VARIABLE.findall(line)]
        names += [name for line in filter(_FAILING_LINE.match, lines) for name in _LOOKED_UP.findall(line)]
        reads_environ = any("environ" in line or "<frozen os>" in line for line in lines)
        keys = _NO_KEY.findall("\n".join(errors)) if reads_environ else []
        if (names or keys) and not self._unset_variables(tests):
            yield from (replace(gap, is_variable=True) for gap in self._variables(names, keys))
        if self._settings.network:
            return
        if any(map(_REFUSED.search, errors)):
            yield from self._ports("\n".join(lines))
        if any(map(_NO_NETWORK.search, errors)):
            yield Gap(thing=NETWORK, advice="the network: set sandbox.network = true")

    def _paths(self, line: str) -> Iterator[Gap | None]:
        if not _NO_PATH.search(line):
            return
        for quoted, bare in _QUOTED_OR_BARE.findall(line):
            if quoted or "/" in bare or "." in bare.strip("."):
                typed = os.path.expanduser(quoted or bare)
                yield self._path(Path(os.path.normpath(self._checkout / self._scene.cwd / typed)))

    def _path(self, path: Path) -> Gap | None:
        if "\0" in str(path) or not os.path.exists(path):
            return None
        if not path.is_relative_to(self._checkout):
            if self._is_visible(path):
                return None
            shown = f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
            return Gap(thing=path.name, advice=f"the path {shown}: add it to sandbox.read_only", path=path)
        name = path.relative_to(self._checkout).as_posix()
        if name == "." or self._is_in_workspace(name):
            return None
        if why := self._scene.left_out.get(name):
            return Gap(thing=path.name, advice=f"the file {name} ({why}): add it to sandbox.include_ignored")
        return Gap(thing=path.name, advice=f"the ignored path {name}: add it to sandbox.include_ignored")

    def _is_visible(self, path: Path) -> bool:
        if Path.home().is_relative_to(path) or self._checkout.is_relative_to(path):  # nobody means to let those in
            return True
        shown = [*system_folders(), *self._scene.setting.environment.read_only, "/dev", "/proc"]
        return any(path.is_relative_to(folder) for folder in shown)

    def _is_in_workspace(self, name: str) -> bool:
        environment = self._scene.setting.environment
        attached = (*environment.snapshots, *environment.linked, ".git")
        if any(f"{name}/".startswith(f"{folder}/") for folder in attached):
            return True
        return self._scene.store.lookup(self._scene.tree, name) is not None

    def _programs(self, line: str) -> Iterator[Gap]:
        for name in programs_not_found(line):
            program = shutil.which(name)
            if program and not self._is_visible(Path(program)) and not program.startswith(f"{self._checkout}/"):
                yield Gap(thing=name, advice=f"the program {program}: add it to sandbox.read_only")

    def _modules(self, line: str) -> Iterator[Gap | None]:
        for missing, attribute, package in _NO_MODULE.findall(line):
            dotted = missing.rstrip(".") or f"{package}.{attribute}"
            gap = self._ignored_module(dotted) or (self._outside_module(dotted) if missing else None)
            yield gap and replace(gap, thing=dotted.rpartition(".")[2], module=dotted.rpartition(".")[2])
        for package in _NO_PACKAGE.findall(line):
            if self._is_declared(package) and not self._is_installed(package):
                yield Gap(thing=package, advice=f"the package {package}, which is declared: install it")

    def _ignored_module(self, dotted: str) -> Gap | None:
        for root in {".", "src", self._scene.cwd, f"{self._scene.cwd}/src"}:
            stem = self._checkout / root / dotted.replace(".", "/")
            for ending in ("/__init__.py", *importlib.machinery.all_suffixes()):
                if gap := self._path(Path(f"{stem}{ending}")):
                    return gap
        return None

    def _outside_module(self, dotted: str) -> Gap | None:
        top = dotted.partition(".")[0]
        if "PYTHONPATH" not in self._settings.env:
            for folder in filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
                if importlib.machinery.PathFinder.find_spec(top, [folder]):
                    how = "add PYTHONPATH to sandbox.env"
                    if not Path(folder).is_relative_to(self._checkout):
                        how += ", and that folder to sandbox.read_only"
                    return Gap(thing=top, advice=f"the module {top}, in {folder}: {how}")
        is_the_projects = any(
            top in path.removesuffix(".py").split("/") for path in self._scene.store.paths(self._scene.tree)
        )
        if top == dotted and not is_the_projects and self._is_declared(top):
            return Gap(thing=top, advice=f"the module {top}, which is declared: install it where the check runs")
        return None

    def _is_installed(self, package: str) -> bool:
        folders = (self._checkout, self._checkout / self._scene.cwd)
        return any((folder / "node_modules" / package).exists() for folder in folders)

    def _is_declared(self, name: str) -> bool:
        spelling = re.sub(r"\\?[_-]", "[_-]", re.escape(name))
        return bool(
            re.search(rf"""(?im)(?:^|["']|- )\s*(?:py(?:thon-)?)?{spelling}\s*(?:$|["'=<>~!;\[])""", self._manifests)
        )

    @functools.cached_property
    def _manifests(self) -> str:
        scene = self._scene
        paths = [path for path in scene.setting.environment.manifests if "lock" not in path]
        return "\n".join(scene.store.text(scene.tree, path) for path in paths)

    def _unset_variables(self, tests: Iterable[str]) -> bool:
        """Whether the tests take variables away themselves, and so mean them to be missing."""
        scene = self._scene
        return any(_UNSETS.search(scene.store.contents(scene.tree, file) or b"") for file in set(map(file_of, tests)))

    def _variables(self, names: Iterable[str], keys: Collection[str]) -> Iterator[Gap]:
        """`names` only stand in an error. `keys` were looked up in vain, so they count even if they are unset here."""
        for name in (*names, *keys):
            if self._scene.gives(name) or name in _NEVER_NEEDED:
                continue
            if name in os.environ:
                yield Gap(thing=name, advice=f"the variable {name}: add it to sandbox.env")
            elif (file := self._in_settings_files.get(name)) and (gap := self._path(file)):
                yield Gap(thing=name, advice=f"the variable {name}, from {gap.advice}")
            elif name in keys and _VARIABLE.fullmatch(name):
                how = "set it before the kernel starts, and add it to sandbox.env; or give it in the check's env"
                yield Gap(thing=name, advice=f"the variable {name}, which is not set here either: {how}")

    @functools.cached_property
    def _in_settings_files(self) -> dict[str, Path]:
        """The variables that a `.env` sets. Their values are not kept."""
        found = {}
        for file in {self._checkout / ".env", self._checkout / self._scene.cwd / ".env"}:
            with suppress(OSError):
                if file.is_file() and file.stat().st_size < _LARGEST_FILE_READ:
                    found.update(dict.fromkeys(_ASSIGNED.findall(text_of(file.read_bytes())), file))
        return found

    def _ports(self, text: str) -> Iterator[Gap]:
        for port in sorted(set(map(int, _PORT.findall(text)))):
            steps = [] if port in self._listening else ["start it"]
            if port not in self._settings.ports:
                steps.append("add that port to sandbox.ports")
            # With no server there, only a well-known port shows that it is not one of the test's own.
            if steps and (port in self._listening or port in {*_DATABASE_PORTS, *self._settings.ports}):
                yield Gap(thing=str(port), advice=f"the server on port {port}: {', and '.join(steps)}")

    @functools.cached_property
    def _listening(self) -> Collection[int]:
        """Read from the system's table, so that no server is disturbed."""
        try:
            connections = psutil.net_connections("tcp")
        except psutil.AccessDenied:  # as on macOS: the error must then speak for itself
            return range(1 << 16)
        return {one.laddr.port for one in connections if one.laddr and one.status == psutil.CONN_LISTEN}
