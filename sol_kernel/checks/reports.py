"""Asks runners for JUnit XML, and reads it."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from sol_kernel.checks.commands import Trace
from sol_kernel.vocabulary import Word

MAX_REPORT = 32 << 20
# pytest expands variables in the path. This one is set only inside a test, so a pytest that a test starts writes
# elsewhere. The file is a pipe: each run of a wrapper adds its report, and none can replace another's.
PYTEST_PIPE = "$PYTEST_CURRENT_TEST.xml"
NODE_FILE = "node.xml"


class Status(Word):
    """From best to worst."""

    PASSED = "passed"
    SKIPPED = "skipped"  # by the test's own file
    DIVERTED = "diverted"  # skipped from elsewhere, or expected to fail
    FILE_SKIPPED = "file-skipped"
    FAILED = "failed"
    UNLOADABLE = "unloadable"  # a whole file

    @property
    def failing(self) -> bool:
        return self in (Status.FAILED, Status.UNLOADABLE)

    @property
    def skipped(self) -> bool:
        return not self.failing and self is not Status.PASSED


Tests = dict[str, Status]


class BadReport(Exception):
    pass


def reporting(argv: Sequence[str], found: Trace, folder: Path) -> tuple[list[str], dict[str, str]]:
    """The command and the variables that make the runners report every test into `folder`."""
    options = [
        f"--junitxml={folder / PYTEST_PIPE}",
        "-o",
        "junit_family=xunit1",
        "-o",
        "junit_logging=no",
        "--continue-on-collection-errors",
        "--maxfail=0",
    ]
    variables, command = {"PYTEST_ADDOPTS": shlex.join(options)}, list(argv)
    if found.direct and "pytest" in found.runners and "--" not in argv:
        command += [options[0], "--maxfail=0"]  # the command line outranks the variable
    if "--test-reporter" not in found.words and (found.runners & {"node", "npm"} or not found.runners):
        destination = str(folder / NODE_FILE).replace("\\", "\\\\").replace('"', '\\"')
        variables["NODE_OPTIONS"] = (
            "--test-reporter=spec --test-reporter-destination=stdout"
            f' --test-reporter=junit --test-reporter-destination="{destination}"'
        )
    elif found.direct and argv[0].endswith("node"):
        return reporting(_without_reporters(command), Trace(runners={"node"}), folder)
    return command, variables


def _without_reporters(argv: list[str]) -> list[str]:
    flags = ("--test-reporter", "--test-reporter-destination")
    pairs = zip(["", *argv], argv, strict=False)
    return [word for before, word in pairs if before not in flags and word.partition("=")[0] not in flags]


def read_report(data: bytes, root: str, in_tree: Callable[[str], bool]) -> Tests:
    """Test ids and results, from one or more documents. Where they disagree, the worst result stands."""
    if len(data) > MAX_REPORT:
        raise BadReport(f"the report is over {MAX_REPORT >> 20} MiB")
    if b"<!ENTITY" in data:
        raise BadReport("the report declares entities")
    tests: Tests = {}
    order = list(Status)
    for document in filter(bytes.strip, re.split(rb"(?:(?<=</testsuites>)|(?<=</testsuite>))\s*(?=<\?xml)", data)):
        try:
            cases = list(_cases(ElementTree.fromstring(document.strip()), [], root, in_tree))
        except (ElementTree.ParseError, RecursionError, LookupError, ValueError) as error:
            raise BadReport("the report is not well-formed XML") from error
        seen: Counter[str] = Counter()
        for name, status in cases:
            seen[name] += 1
            # pytest's ids are unique, and a second entry is an error in teardown. Other runners allow namesakes.
            if seen[name] > 1 and ".py::" not in name:
                name = f"{name} #{seen[name]}"
            tests[name] = max(status, tests.get(name, status), key=order.index)
    return tests


def _cases(
    element: ElementTree.Element, suites: list[str], root: str, in_tree: Callable[[str], bool]
) -> Iterator[tuple[str, Status]]:
    for child in element:
        if child.tag == "testsuite":
            yield from _cases(child, [*suites, child.get("name", "")], root, in_tree)
        elif child.tag == "testcase":
            if "name" not in child.attrib:
                raise BadReport("the run was cut short in the middle of a test")
            name, group, file = (child.get(key, "").replace(f"{root}/", "") for key in ("name", "classname", "file"))
            if file.endswith(".py") or suites[:1] == ["pytest"]:
                name = _pytest_id(name, group, file, in_tree)
                whole_file = not group
            elif not (whole_file := in_tree(name)):
                parts = [part.replace(f"{root}/", "") for part in (*suites, group) if part not in ("", "test")]
                name = (f"{file}::" if file else "") + " > ".join(dict.fromkeys([*parts, name]))
            yield name, _status(child, name, whole_file)


def _pytest_id(name: str, group: str, file: str, in_tree: Callable[[str], bool]) -> str:
    """Undo the dotting of a node id. `file` is where the test is defined, which for an inherited one is elsewhere."""
    if not group:
        return file or name.replace(".", "/") + ".py"
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group.removeprefix(module).split(".")[1:], name])
    parts = group.split(".")
    fallback = next((n for n, part in enumerate(parts) if n and part[:1].isupper()), len(parts))
    cut = next((n for n in range(len(parts), 0, -1) if in_tree("/".join(parts[:n]) + ".py")), fallback)
    return "::".join(["/".join(parts[:cut]) + ".py", *parts[cut:], name])


def _status(case: ElementTree.Element, name: str, whole_file: bool) -> Status:
    if case.find("failure") is not None or case.find("error") is not None:
        return Status.UNLOADABLE if whole_file else Status.FAILED
    if (skip := case.find("skipped")) is None:
        return Status.PASSED
    if whole_file:
        return Status.FILE_SKIPPED
    origin = (skip.text or "").partition(":")[0]
    return Status.SKIPPED if origin and origin.endswith(name.partition("::")[0]) else Status.DIVERTED
