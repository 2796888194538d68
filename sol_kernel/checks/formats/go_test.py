"""Reads what `go test -v` or `go test -json` prints."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from sol_kernel.checks.outcomes import CUT_SHORT, Reading, Sources, worst
from sol_kernel.domain.jobs import Status

# A test may print without a line break, so its marks need not start their line.
_LINE = re.compile(
    r"=== RUN +(?P<started>\S+)$"
    r"|--- (?P<verdict>PASS|FAIL|SKIP): (?P<ended>\S+) \([\d.]+s\)$"
    r"|^(?P<result>ok  |FAIL)\t(?P<package>\S+)"
    r"|^(?P<error>\S+\.go:\d+:\d+: .*|panic: .*)",
    re.MULTILINE,
)
_JSON_LINE = re.compile(r'^\{"(?:Time|Action|ImportPath)":.*', re.MULTILINE)
_MARK = re.compile(r"=== (?:RUN|PAUSE|CONT|NAME) +(\S*)\n")
_QUIET_END = re.compile(r" *--- (?:PASS|SKIP): \S+ \([\d.]+s\)\n|PASS\n")
_ENDED_WELL = re.compile(r"--- (?:PASS|SKIP): (\S+) \(")
_PACKAGE_END = re.compile(r"^(?:ok  |FAIL)\t.*\n", re.MULTILINE)
_PROGRAM_END = re.compile(r"^(?:PASS|FAIL)$", re.MULTILINE)
_MODULE = re.compile(r'^\s*module\s+"?([^\s"]+)', re.MULTILINE)
_TEST_FUNCTION = re.compile(r"^func +((?:Test|Example|Fuzz)\w*) *\(", re.MULTILINE)
# Such a file may be left out of the build.
_CONSTRAINT = re.compile(r"^// ?(?:go:|\+)build ", re.MULTILINE)
_PLATFORM = re.compile(r"_(?:windows|darwin|linux|plan9|solaris|\w*bsd|js|wasm|amd64|arm64|arm|386)_test\.go$")
_STATUSES = {"PASS": Status.PASSED, "FAIL": Status.FAILED, "SKIP": Status.SKIPPED}
_LOOSE_FILES = "command-line-arguments"  # the package of files that were named one by one


class _JsonEvent(msgspec.Struct, rename="pascal"):
    package: str = ""
    output: str = ""


def read(output: str, sources: Sources) -> Reading:
    reading = Reading()
    packages = _Packages(sources)
    tests: dict[str, Status | None] = {}  # of the package so far; None until a test ends
    error = ""
    text = _as_text(output)
    if "--- FAIL" in text and "=== RUN" not in text:
        return reading  # a run that is not verbose names only its failures
    for line in _LINE.finditer(text):
        if line["started"]:
            tests.setdefault(line["started"], None)
        elif line["ended"]:
            status = _STATUSES[line["verdict"]]
            if line["ended"] in tests:
                tests[line["ended"]] = worst(status, tests[line["ended"]] or status)
        elif line["error"]:
            error = error or line["error"]
        else:
            package = packages.tests_of(line["package"])
            _add_package(reading, package, tests, failed=line["result"] == "FAIL", error=error)
            tests = {}
    if tests and _PROGRAM_END.search(text, text.rfind("=== RUN")):  # built with `go test -c`, it names no package
        _add_package(reading, packages.tests_of(_LOOSE_FILES), tests, failed=False, error=error)
    elif tests:
        reading.problem = CUT_SHORT
    return reading


def _add_package(
    reading: Reading, package: _Package, tests: dict[str, Status | None], *, failed: bool, error: str
) -> None:
    statuses = []
    files = set()
    for name, ended in tests.items():
        file = package.file_of(name)
        if package.files and not file:
            continue  # a test printed it
        statuses.append(ended or Status.FAILED)
        reading.add(file, name if file else f"{package.path} > {name}", statuses[-1])
        files.add(file)
    if not failed or Status.FAILED in statuses:
        return
    # It does not build, or it failed before or after its tests.
    blamed = sorted(filter(None, files)) or package.always_built
    for file in blamed:
        reading.add_file(file, Status.UNLOADABLE, error)
    if not blamed:
        reading.problem = "a package failed outside its tests"


def _as_text(output: str) -> str:
    """The output, with the text inside its lines of JSON in their place at the end, one package after another."""
    texts: dict[str, list[str]] = {}
    for line in _JSON_LINE.finditer(output):
        with suppress(msgspec.DecodeError):
            event = msgspec.json.decode(line[0], type=_JsonEvent)
            texts.setdefault(event.package, []).append(event.output)
    return "".join([_JSON_LINE.sub("", output), "\n", *map("".join, texts.values())]) if texts else output


class _Package:
    def __init__(self, path: str, files: list[str], sources: Sources) -> None:
        self.path = path
        self.files = files
        self.always_built: list[str] = []  # the files with tests that run on every machine
        self._homes: dict[str, str] = {}
        for file in files:
            text = sources.text(file)
            names = [name for name in _TEST_FUNCTION.findall(text) if name != "TestMain"]
            is_constrained = _CONSTRAINT.search(text) or _PLATFORM.search(file)
            if not is_constrained and any(name.startswith("Test") for name in names):
                self.always_built.append(file)
            for name in names:
                if name not in self._homes or not is_constrained or file.endswith("_linux_test.go"):
                    self._homes[name] = file

    def file_of(self, test: str) -> str | None:
        return self._homes.get(test.partition("/")[0])


class _Packages:
    """Finds the test files of a package by its import path."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def tests_of(self, path: str) -> _Package:
        if path == _LOOSE_FILES:
            package = _Package(path, [file for files in self._by_folder.values() for file in files], self._sources)
            package.always_built = []  # which of them were named is not known
            return package
        files = next(filter(None, map(self._by_folder.get, self._folders(path))), [])
        return _Package(path, files, self._sources)

    def _folders(self, path: str) -> Iterator[str]:
        for module, folder in self._modules:
            if f"{path}/".startswith(f"{module}/"):
                yield posixpath.normpath(f"{folder}/{path.removeprefix(module)}")

    @functools.cached_property
    def _modules(self) -> list[tuple[str, str]]:
        """Each module's path and folder, the longest path first."""
        modules = []
        for manifest in self._sources.named("go.mod"):
            if declared := _MODULE.search(self._sources.text(manifest)):
                modules.append((declared[1], posixpath.dirname(manifest) or "."))
        return sorted(modules, key=lambda module: (-len(module[0]), len(module[1])))

    @functools.cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        by_folder: dict[str, list[str]] = {}
        for path in sorted(path for path in self._sources.paths if path.endswith("_test.go")):
            by_folder.setdefault(posixpath.dirname(path) or ".", []).append(path)
        return by_folder


def without_passes(output: str) -> str:
    """Verbose output, much as it would be without `-v`: the tests that did not fail are left out, with their logs."""
    pieces: list[str] = []
    start = 0
    for package_end in _PACKAGE_END.finditer(output):
        pieces += _failures_of_package(output[start : package_end.end()])
        start = package_end.end()
    return "".join([*pieces, output[start:]])  # the rest of a run that was stopped shows where it hung


def _failures_of_package(text: str) -> Iterator[str]:
    ended_well = set(_ENDED_WELL.findall(text))
    mark = ""  # it names the test whose lines follow, and is shown only if some do
    is_quiet = False
    for line in re.finditer(r".*\n", text):
        if speaker := _MARK.fullmatch(line[0]):
            is_quiet = speaker[1] in ended_well
            mark = "" if is_quiet else line[0]
        elif _QUIET_END.fullmatch(line[0]):
            is_quiet = False
        elif line[0].lstrip().startswith("--- FAIL"):
            is_quiet = False
            mark = ""
            yield line[0]
        elif not (is_quiet and line[0].startswith("    ")):
            yield mark + line[0]
            mark = ""
