"""pytest. It reports from behind any wrapper, since it takes options from a variable."""

from __future__ import annotations

import functools
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from sol_kernel.checks.runners.runner import (
    Case,
    Command,
    CommandLine,
    Dialect,
    Identity,
    Printed,
    PythonTool,
    Reporting,
    ReportRequest,
    Runner,
    Trace,
)
from sol_kernel.domain.jobs import Status
from sol_kernel.domain.testids import file_of

# pytest expands variables in the path. This one is set only inside a test, so a pytest that a test starts writes
# elsewhere.
_REPORT = "$PYTEST_CURRENT_TEST.xml"
_RAN_IN = "pytest in "  # starts the suite's name, where the check has a folder of its own
_PASSED_AS_A_WHOLE = "properties/property[@name='sol-kernel'][@value='passed']"  # from the guest code's plugin
_MOST_LEFT_OUT = 200  # a variable holds only so much
_MAY_NAME_PLUGINS = ("conftest.py", "pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")


def _find_plugins(paths: Sequence[str], text_of: Callable[[str], str]) -> set[str]:
    """The modules named by `-p` or by `pytest_plugins`."""
    plugins = set()
    for path in paths:
        if not path.endswith(_MAY_NAME_PLUGINS):
            continue
        text = text_of(path)
        plugins.update(re.findall(r"""[\s"']-p[\s"',]{0,8}([\w.]+)""", text))
        for listed in re.findall(r"pytest_plugins\s*=\s*([\[(][^\])]*|.*)", text):
            plugins.update(re.findall(r"""["']([\w.]+)["']""", listed))
    return plugins


# Asking for a report.


def _is_direct(_argv: Sequence[str], named: Sequence[Runner | None]) -> bool:
    return RUNNER in named


def _ask(command: Command, request: ReportRequest) -> Command:
    report = f"--junitxml={request.folder / _REPORT}"
    never_stop = "--maxfail=0"
    options = [report, "-o", "junit_family=xunit1", "-o", "junit_logging=no"]
    options += ["--continue-on-collection-errors", never_stop]
    if request.cwd != ".":
        options += ["-o", f"junit_suite_name={_RAN_IN}{request.cwd}"]
    if request.list_only:
        options.append("--setup-plan")
    for test in request.leave_out[:_MOST_LEFT_OUT]:
        options += _options_to_leave_out(test)
    argv = command.argv
    if _takes_more_options(argv, request.trace):
        argv = (*argv, report, never_stop)  # the command's own options would outrank the variable
    own_options = request.variables.get("PYTEST_ADDOPTS", "")
    all_options = f"{own_options} {shlex.join(options)}".lstrip()
    return Command(argv=argv, variables={**command.variables, "PYTEST_ADDOPTS": all_options})


def _takes_more_options(argv: Sequence[str], trace: Trace) -> bool:
    names_pytest = any(posixpath.basename(word) in RUNNER.programs for word in argv)  # another tool may be direct
    return trace.direct and names_pytest and "--" not in argv


def _options_to_leave_out(test: str) -> Iterator[str]:
    file, separator, numbered_name = test.partition("::")
    name = re.sub(r"( #[0-9]+)+$", "", numbered_name)
    parts = file.split("/")
    # pytest counts from its own root, which may be any folder on the way.
    for start in range(len(parts)):
        path = "/".join(parts[start:])
        yield f"--deselect={path}::{name}" if separator else f"--ignore={path}"


# Reading the report. It tells some outcomes apart only by their messages.


def _identify(case: Case, files: Collection[str]) -> Identity | None:
    suite = case.suites[0] if case.suites else ""
    if suite != "pytest" and not suite.startswith(_RAN_IN) and not case.file.endswith(".py"):
        return None
    cwd = suite.removeprefix(_RAN_IN) if suite.startswith(_RAN_IN) else "."

    def in_tree(path: str) -> str | None:
        return next((file for file in _possible_paths(cwd, path) if file in files), None)

    if not case.classname:
        file = case.file or case.name.replace(".", "/") + ".py"
        return Identity(test=in_tree(file) or file, is_whole_file=True)
    file, _, title = _node_id(case, in_tree).partition("::")
    return Identity(test=f"{in_tree(file) or file}::{title}")


@functools.lru_cache(maxsize=256)  # the tests of one file stand together
def _possible_paths(cwd: str, path: str) -> list[str]:
    """pytest counts from its own root, which is usually the check's folder or one above it."""
    start = PurePosixPath(cwd)
    return [posixpath.normpath(folder / path) for folder in (start, *start.parents)]


def _node_id(case: Case, in_tree: Callable[[str], str | None]) -> str:
    """Undo the dotting of an id. `case.file` is where the test is defined, which for an inherited one is elsewhere."""
    module = case.file.removesuffix(".py").replace("/", ".")
    if case.file and f"{case.classname}.".startswith(f"{module}."):
        classes = case.classname.removeprefix(module).split(".")[1:]
        return "::".join([case.file, *classes, case.name])
    parts = case.classname.split(".")
    length = _module_length(parts, in_tree)
    file = "/".join(parts[:length]) + ".py"
    return "::".join([file, *parts[length:], case.name])


def _module_length(parts: Sequence[str], in_tree: Callable[[str], str | None]) -> int:
    """How many parts of a dotted name are the module's: the most that name a file, or else those before a class."""
    for length in range(len(parts), 0, -1):
        if in_tree("/".join(parts[:length]) + ".py"):
            return length
    for length in range(1, len(parts)):
        if parts[length][:1].isupper():
            return length
    return len(parts)


def _status(case: Element, identity: Identity) -> Status | None:
    if problems := [*case.findall("failure"), *case.findall("error")]:
        only_passed_unexpectedly = all(problem.get("message", "").startswith("[XPASS(strict)]") for problem in problems)
        return Status.XPASSED if only_passed_unexpectedly else None
    skip = case.find("skipped")
    if skip is None or identity.is_whole_file:
        return None
    if case.find(_PASSED_AS_A_WHOLE) is not None:  # only subtests were skipped
        return Status.PASSED
    if skip.get("type") == "pytest.xfail":
        return Status.XFAILED
    if skip.get("message", "").startswith("got empty parameter set"):
        return None
    skipped_in = (skip.text or "").partition(":")[0]
    file = file_of(identity.test)
    return Status.SKIPPED if skipped_in.endswith(file) or file.endswith(f"/{skipped_in}") else None


def _root_folder(tests: Collection[str], files: Collection[str]) -> str:
    """pytest counts from its own root. Returns the way there from the checkout, if only one folder fits."""
    named = {file_of(test) for test in tests if ".py" in test}
    if not named or any(name in files for name in named):
        return ""
    one = min(named)
    folders = [path.removesuffix(one) for path in files if path.endswith(f"/{one}")]
    fitting = [folder for folder in folders if all(folder + name in files for name in named)]
    return fitting[0] if len(fitting) == 1 else ""


def _may_repeat(test: str) -> bool:
    """pytest reports a test again for an error in its teardown."""
    return ".py::" in test


def _count_tests(outcomes: str) -> int:
    """The tests in a closing line such as `3 passed, 1 skipped, 2 warnings`."""
    return sum(map(int, re.findall(r"(\d+) (?:passed|failed|skipped|xfailed|xpassed)", outcomes)))


RUNNER: Runner = Runner(
    name="pytest",
    programs=("pytest", "py.test"),
    files=(
        "conftest.*",
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        ".coveragerc",
        "*-info/entry_points.txt",
    ),
    sections=("pytest", "coverage"),
    mentions=("pytest", "PYTEST_"),
    command=CommandLine(
        loading_flags=("--cov-config",),
        plugin_flags=("-p",),
        report_flags=("--junitxml", "--junit-xml"),
        script_pattern=r"\bpytest\b",
        find_plugins=_find_plugins,
    ),
    python=PythonTool(
        modules=(
            "pytest", "_pytest", "pytest_*", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup",
            "tomli", "xdist", "execnet", "hypothesis", "anyio", "colorama", "typing_extensions",
        ),
        imports_project=True,
        must_be_installed=True,
    ),
    reporting=Reporting(
        file=_REPORT,
        is_pipe=True,
        ask=_ask,
        is_direct=_is_direct,
        selects_tests=True,
    ),
    dialect=Dialect(identify=_identify, status=_status, root_folder=_root_folder, may_repeat=_may_repeat),
    printed=Printed(
        total=r"^=* ?(\d+ [a-z]+(?:, \d+ [a-z]+)*) in [\d.]+s",
        count=_count_tests,
        skipped=r"(\d+) (?:skipped|xfailed)\b",
        cannot_start=r"No module named '?pytest'?$|unrecognized arguments: .*\n +inifile:",
        stopped_before_report="while loading conftest",
    ),
)  # fmt: skip
