"""What can be known of one tool that a check may run. A tool fills in only the parts that apply to it.

Patterns are regular expressions, unless a comment says otherwise.
"""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from xml.etree.ElementTree import Element

from sol_kernel.checks.outcomes import Reading, Sources
from sol_kernel.domain.config import Check
from sol_kernel.domain.jobs import Shard, Status

# In the folder for reports.
NOTES = "guest/observed.jsonl"
FAILURES_PIPE = "failures"


@dataclass(frozen=True, kw_only=True)
class CommandLine:
    """How to follow the tool's command. Its flags are recognised in any command, since a wrapper may pass them on."""

    has_version_suffix: bool = False  # its program may be named like `python3.12`
    is_common_word: bool = False  # its name also names folders and formats, so it counts only as a program
    runs_scripts: bool = False  # the next plain word is a script
    test_flags: tuple[str, ...] = ()  # the words after one of these are tests, and not scripts
    loading_flags: tuple[str, ...] = ()  # each is followed by a file that the tool loads
    plugin_flags: tuple[str, ...] = ()  # each is followed by a module that the tool loads
    report_flags: tuple[str, ...] = ()  # each is followed by the path of a report
    starts: tuple[Runner, ...] = ()  # tools that it is taken to run in turn
    is_opaque: bool = False  # it may run any tool, and its recipes are not followed
    script_pattern: str | None = None  # a script (other than a shell script) with this text is taken to run the tool
    # Given the tool's arguments and the folders that it may run in, traces the commands that it runs in turn.
    follow: Callable[[Tracer, Sequence[str], Sequence[str]], None] | None = None
    # Given the tree's paths and a way to read them, returns the modules that its configuration loads.
    find_plugins: Callable[[Sequence[str], Callable[[str], str]], set[str]] | None = None
    # Given those two and the scripts found so far, returns the files that its configuration loads.
    find_setup: Callable[[Sequence[str], Callable[[str], str], Collection[str]], set[str]] | None = None


@dataclass(frozen=True, kw_only=True)
class PythonTool:
    """A tool that Python's own start-up files and import path can change."""

    modules: tuple[str, ...] = ()  # globs for what it imports, which a new file could stand in for
    program_prefix: str | None = None  # a program whose name starts so lies in the environment that the check uses
    imports_project: bool = False  # so the packages of the `python3` on the path count, if no other is named
    must_be_installed: bool = False  # `python -m NAME` is refused before any work starts, if it is not


@dataclass(frozen=True, kw_only=True)
class Reporting:
    """How to ask the tool for the result of each test."""

    file: str | None = None  # the report's name, in the request's folder
    is_pipe: bool = False  # each run then adds its report, and none can replace another's
    # Returns the command, changed so that the tool reports. It is called for every check, whatever its trace shows.
    ask: Callable[[Command, ReportRequest], Command] = lambda command, request: command
    # Given the check's argv and the runner that each word names, says whether no wrapper stands before the tool.
    is_direct: Callable[[Sequence[str], Sequence[Runner | None]], bool]
    selects_tests: bool = False  # `ask` heeds `leave_out` and `list_only`
    is_certain: bool = True  # run directly, it reports whatever its version and options
    read: Callable[[bytes, Sources], Reading] | None = None  # reads the file, if that is not JUnit XML
    selects_files: bool = False  # asking for its report heeds `only` and `shard`, behind any wrapper
    # Given a direct command, says whether `ask` can narrow it to the folders in `only`.
    selects_folders: Callable[[Sequence[str]], bool] = lambda argv: False
    isolates: bool = False  # each such file or folder runs apart from the others, so it leaves them no state


@dataclass(frozen=True, kw_only=True)
class Listening:
    """How to read the result of each test from what the tool prints."""

    # Whether to read this check's output, given also whether another report came.
    applies: Callable[[ReportRequest, bool], bool]
    read: Callable[[str, Sources], Reading]  # given the whole output, as plain text
    # Returns the output without what the tool printed only because we asked.
    tidy: Callable[[str, ReportRequest], str] = lambda output, request: output


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How to read the tool's JUnit XML, where the plain reading in `checks/reports.py` is wrong for it.

    A report does not say which tool wrote it. So every dialect sees every report, and must ignore others' cases.
    """

    # Given a case and the tree's paths, names the test. None leaves that to the plain reading.
    identify: Callable[[Case, Collection[str]], Identity | None]
    # Returns the test's outcome. None leaves that to the plain reading.
    status: Callable[[Element, Identity], Status | None] = lambda case, identity: None
    # Given all ids and the tree's paths, returns the folder to put before each id, if the tool ran in a subfolder.
    root_folder: Callable[[Collection[str], Collection[str]], str] = lambda tests, paths: ""
    # Whether this id, several times in one document, is one test.
    may_repeat: Callable[[str], bool] = lambda test: False


@dataclass(frozen=True, kw_only=True)
class Printed:
    """What the tool prints, for where there is no report. `^` and `$` match at each line."""

    total: str | None = None  # its closing count of tests, skipped ones included, in one group
    count: Callable[[str], int] = int  # turns that group into a number
    skipped: str | None = None  # a count of skipped tests, in one group
    passed: str | None = None  # shows that a test passed, where the counts can mislead
    cannot_start: str | None = None  # the tool, or what it was asked to run, is missing
    stopped_before_report: str | None = None  # it would have reported, but the project's code stopped it first


@dataclass(frozen=True, kw_only=True)
class Compiling:
    """What the tool compiles into folders of its own, and can use again. See `checks/build_caches.py`."""

    # Those folders, each from the workspace's root, or else an absolute path in the request's folder.
    folders: Callable[[ReportRequest], Sequence[str]]
    # Given the tree's paths, returns the files whose changes the tool might not notice.
    overlooks: Callable[[Collection[str]], Iterable[str]]
    dated: Callable[[], float]  # the time that the kept files get
    # Given a file's path in its folder, and whether the run wrote or touched it, says whether it is worth keeping.
    keeps: Callable[[str, bool], bool]


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    """The check that `sol-kernel init` writes for a project that uses the tool."""

    name: str  # of the check, where a project gets several
    check: Callable[[Path], Check | None]  # given the project's folder; None if it does not seem to use the tool
    last_resort: bool = False  # only if no other tool is found


def as_check(find_argv: Callable[[Path], list[str] | None]) -> Callable[[Path], Check | None]:
    """For a suggestion that is only a command."""

    def find_check(folder: Path) -> Check | None:
        argv = find_argv(folder)
        return Check(argv=tuple(argv)) if argv else None

    return find_check


def file_matches(file: Path, pattern: bytes) -> bool:
    return file.is_file() and re.search(pattern, file.read_bytes()) is not None


def starts_with(*words: str) -> Callable[[Sequence[str], Sequence[Runner | None]], bool]:
    """An `is_direct` for the tool that these words start. `npx` may come first, since it runs nothing else."""

    def is_direct(argv: Sequence[str], _named: Sequence[Runner | None]) -> bool:
        plain = [posixpath.basename(word) for word in argv if not word.startswith(("-", "+"))]
        if plain[:1] == ["npx"]:
            del plain[0]
        return tuple(plain[: len(words)]) == words

    return is_direct


@dataclass(frozen=True, kw_only=True, eq=False)
class Runner:
    """One tool: a test runner, a linter, or a wrapper that starts others."""

    name: str
    programs: tuple[str, ...]  # the words that start it
    files: tuple[str, ...] = ()  # its configuration, as globs for the end of a path. The tamper gate guards them
    sections: tuple[str, ...] = ()  # its parts of the files in `shared_files.py`, which are guarded too
    assumed: bool = True  # its files are guarded when a command cannot be followed to its test tool
    is_wrapper: bool = False  # it only starts other tools, so finding it does not show which of them tests
    is_linter: bool = False  # it reads the code, and runs no test
    linting_commands: tuple[str, ...] = ()  # the subcommands with which it only lints
    manifests: tuple[str, ...] = ()  # patterns for the names of files that list its dependencies
    offline: Mapping[str, str] = field(default_factory=dict)  # variables that keep it from downloading
    mentions: tuple[str, ...] = ()  # patterns by which tested code could tell that the tool is running it
    command: CommandLine = CommandLine()
    python: PythonTool | None = None
    reporting: Reporting | None = None
    listening: Listening | None = None
    compiling: Compiling | None = None
    dialect: Dialect | None = None
    printed: Printed = Printed()
    suggestion: Suggestion | None = None


# What the functions above are given, and return.


@dataclass(frozen=True, kw_only=True, order=True)
class Wanted:
    """An environment that a wrapper would run its command in."""

    tool: str  # the runner's name
    folder: str  # of the project, in the tree
    name: str = ""  # empty for the tool's usual one, or where the command does not say which
    is_named: bool = False  # the command itself asks for it, so it must exist


@dataclass(kw_only=True)
class Trace:
    """What a check's command was seen to load."""

    runners: set[Runner] = field(default_factory=set)
    scripts: set[str] = field(default_factory=set)  # files that it runs, or is configured by
    package_scripts: set[str] = field(default_factory=set)  # the scripts of package.json that it may run
    plugins: set[str] = field(default_factory=set)  # modules that a runner is told to load
    reports: set[str] = field(default_factory=set)  # where a wrapper sends a runner's report
    words: set[str] = field(default_factory=set)
    calls: list[tuple[Runner, Sequence[str]]] = field(default_factory=list)  # each start of a runner, with its words
    environments: set[Wanted] = field(default_factory=set)
    direct: bool = False  # no wrapper stands between the check and a runner that reports
    promises_report: bool = False  # and that runner is certain to

    def calls_of(self, runner: Runner) -> list[Sequence[str]]:
        """The arguments of each start of the runner."""
        return [arguments for called, arguments in self.calls if called is runner]

    @property
    def hides_its_tools(self) -> bool:
        """Whether it may start a test tool that was not seen."""
        if self.direct:
            return False
        return all(runner.is_wrapper for runner in self.runners) or any(r.command.is_opaque for r in self.runners)

    @property
    def only_lints(self) -> bool:
        """Whether it runs linters and, as far as it can be followed, no test."""
        has_unknown_steps = any(script.endswith(".py") for script in self.scripts)
        return bool(self._tools) and not has_unknown_steps and not self.starts_a_test_tool

    @property
    def starts_a_test_tool(self) -> bool:
        return "--test" in self.words or not all(map(self._only_lints_with, self._tools))

    @property
    def _tools(self) -> list[Runner]:
        return [runner for runner in self.runners if not (runner.is_wrapper or runner.command.runs_scripts)]

    def _only_lints_with(self, runner: Runner) -> bool:
        calls = self.calls_of(runner)
        return runner.is_linter or (bool(calls) and all(set(call) & set(runner.linting_commands) for call in calls))

    @property
    def can_select_tests(self) -> bool:
        """Whether a run can leave tests out, or list them without running them."""
        return any(runner.reporting and runner.reporting.selects_tests for runner in self.runners)

    @property
    def can_select_files(self) -> bool:
        return self.can_select_tests or any(r.reporting and r.reporting.selects_files for r in self.runners)

    @property
    def isolates_its_tests(self) -> bool:
        """Whether no test file leaves state in a process for another. A script may run more than was seen."""
        tools = [runner for runner in self._tools if not self._only_lints_with(runner)]
        has_unknown_steps = "--test" in self.words or self.hides_its_tools or self.may_test_python
        return bool(tools) and not has_unknown_steps and all(r.reporting and r.reporting.isolates for r in tools)

    @property
    def may_test_python(self) -> bool:
        """Whether it starts Python on the project's code, or a wrapper that cannot be followed and so may."""
        if any(runner.python and runner.python.imports_project for runner in self.runners):
            return True
        if self.runners:
            return any(runner.command.is_opaque for runner in self.runners) or all(r.is_wrapper for r in self.runners)
        return bool(self.scripts)


class Tracer(Protocol):
    found: Trace

    def text(self, path: str) -> str:
        """A file of the tree; empty if there is none."""

    def first_visit(self, *key: str) -> bool:
        """Whether to follow what the key stands for. False if it was followed before, or too much was."""

    def shell(self, text: str, folders: Sequence[str]) -> None:
        """Trace shell code that runs in one of these folders."""


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)

    def setting(self, variable: str, value: str) -> Command:
        return Command(argv=self.argv, variables={**self.variables, variable: value})


@dataclass(frozen=True, kw_only=True)
class ReportRequest:
    trace: Trace
    folder: Path  # where reports go
    root: Path = Path()  # the workspace, as the check sees it
    cwd: str = "."  # where the check runs, below the root
    variables: Mapping[str, str] = field(default_factory=dict)  # those that the check has anyway
    leave_out: Sequence[str] = ()  # test ids
    list_only: bool = False  # report the tests without running them
    only: Sequence[str] = ()  # run at least these files, folders or tests. Empty stands for all
    shard: Shard | None = None
    sources: Sources = field(default_factory=Sources)

    @property
    def notes(self) -> Path:
        """The file to which code inside the check adds what it has seen."""
        return self.folder / NOTES

    def may_run(self, runner: Runner, manifest: str) -> bool:
        """Whether the check starts the runner, or may do so unseen in a project that has its manifest."""
        trace = self.trace
        if runner in trace.runners or not trace.hides_its_tools:
            return runner in trace.runners
        if self.sources.read(posixpath.normpath(f"{self.cwd}/{manifest}")) is not None:
            return True
        may_change_folder = bool(trace.runners or trace.scripts or "cd" in trace.words)  # else spare listing the tree
        return may_change_folder and any(path.endswith(manifest) for path in self.sources.paths)

    def may_replace(self, variable: str) -> bool:
        """Whether the check's own commands may set a variable, and so drop what we put in it."""
        makefile = posixpath.normpath(f"{self.cwd}/Makefile")
        texts = itertools.chain(self.trace.words, map(self.sources.text, [*self.trace.scripts, makefile]))
        return any(variable in text for text in texts)

    def value_of(self, variable: str, command: Command) -> str:
        """The value that the command would get so far."""
        return command.variables.get(variable, self.variables.get(variable, ""))


@dataclass(frozen=True, kw_only=True)
class Case:
    """The names on a `<testcase>`, without the path of the workspace."""

    name: str
    classname: str
    file: str
    suites: Sequence[str]  # those around it, outermost first


@dataclass(frozen=True, kw_only=True)
class Identity:
    # Its id: `PATH::TITLE`, with the file's exact path in the tree, so with no `./`. Only `TITLE` if no file is known.
    test: str
    is_whole_file: bool = False  # it stands for a file that did not load, or was skipped
