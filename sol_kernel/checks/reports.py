"""Asks runners for JUnit XML, and reads it."""

from __future__ import annotations

import re
import shlex
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from sol_kernel.checks.commands import Trace
from sol_kernel.domain.jobs import Status, Tests

MAX_REPORT = 32 << 20
# pytest expands variables in the path. This one is set only inside a test, so a pytest that a test starts writes
# elsewhere. The file is a pipe: each run of a wrapper adds its report, and none can replace another's.
PYTEST_PIPE = "$PYTEST_CURRENT_TEST.xml"
NODE_FILE = "node.xml"
_MOST_LEFT_OUT = 200  # a variable holds only so much
_ID_NUMBERS = 100_000  # few enough to say next to nothing of a secret
_RANDOM = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b|(?<= at )0x[0-9a-f]+")


class BadReport(Exception):
    pass


def reporting(
    argv: Sequence[str], found: Trace, folder: Path, leave_out: Sequence[str] = (), *, list_only: bool = False
) -> tuple[list[str], dict[str, str]]:
    """The command and the variables that make the runners report every test into `folder`.

    With `list_only`, pytest reports its tests without running them.
    """
    options = [
        f"--junitxml={folder / PYTEST_PIPE}",
        "-o",
        "junit_family=xunit1",
        "-o",
        "junit_logging=no",
        "--continue-on-collection-errors",
        "--maxfail=0",
    ]
    if list_only:
        options.append("--setup-plan")
    for test in leave_out[:_MOST_LEFT_OUT]:
        file, named, rest = test.partition("::")
        # pytest counts from its own root, which may be any folder on the way.
        for tail in ("/".join(file.split("/")[n:]) for n in range(file.count("/") + 1)):
            options.append(f"--deselect={tail}::{re.sub(r'( #[0-9]+)+$', '', rest)}" if named else f"--ignore={tail}")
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


def read_report(data: bytes, root: str, files: Collection[str]) -> Tests:
    """Test ids and results, from one or more documents. Namesakes are numbered, so none hides another."""
    if len(data) > MAX_REPORT:
        raise BadReport(f"the report is over {MAX_REPORT >> 20} MiB")
    if b"<!ENTITY" in data:
        raise BadReport("the report declares entities")
    tests: Tests = {}
    seen: Counter[str] = Counter()
    for document in _documents(data):
        try:
            cases = list(_cases(ElementTree.fromstring(document), [], root, files.__contains__))
        except (ElementTree.ParseError, RecursionError, LookupError, ValueError) as error:
            raise BadReport("the report is not well-formed XML") from error
        folder, last, name = _folder_of({n.partition("::")[0] for n, _ in cases if ".py" in n}, files), "", ""
        for given, status in cases:
            if given != last or ".py::" not in given:  # pytest repeats a test for an error in its teardown
                name = folder + _RANDOM.sub("*", given)
                seen[name] += 1
                name += f" #{seen[name]}" * (seen[name] > 1)
            last, tests[name] = given, max(status, tests.get(name, status), key=list(Status).index)
    return tests


def _documents(data: bytes) -> list[bytes]:
    parts = re.split(rb"(?:(?<=</testsuites>)|(?<=</testsuite>))\s*(?=<\?xml)", data)
    return [part.strip() for part in parts if part.strip()]


def reasons_not_run(data: bytes) -> list[str]:
    """The distinct errors, and then reasons for skipping, in a report that `read_report` has accepted."""
    errors = []
    skips = []
    for document in _documents(data):
        report = ElementTree.fromstring(document)
        for error in report.iter("error"):
            last_lines = (error.text or error.get("message", "")).strip().splitlines()[-3:]
            errors.append("\n".join(last_lines))
        for skip in report.iter("skipped"):
            skips.append(f"skipped: {skip.text or skip.get('message', '')}")
    return list(dict.fromkeys([*errors, *skips]))


def masked_ids(tests: Tests, mask: Callable[[str], str]) -> Tests:
    """The tests with the secrets in their ids masked.

    A masked id gains a number that comes from the real one. So two that differ only in a secret stay two, and each
    is the same in every run.
    """
    masked: Tests = {}
    for test, status in tests.items():
        name = mask(test)
        if name != test:
            name += f" #{zlib.crc32(test.encode(errors='replace')) % _ID_NUMBERS}"
        while name in masked:
            name += " #2"
        masked[name] = status
    return masked


def _folder_of(named: set[str], files: Collection[str]) -> str:
    """pytest counts from its own root. Ours is the checkout's."""
    if not named or any(name in files for name in named):
        return ""
    one = min(named)
    folders = [path.removesuffix(one) for path in files if path.endswith(f"/{one}")]
    fitting = [folder for folder in folders if all(folder + name in files for name in named)]
    return fitting[0] if len(fitting) == 1 else ""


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
    if problems := [*case.findall("failure"), *case.findall("error")]:
        if all(problem.get("message", "").startswith("[XPASS(strict)]") for problem in problems):
            return Status.XPASSED
        return Status.UNLOADABLE if whole_file else Status.FAILED
    if (skip := case.find("skipped")) is None:
        return Status.PASSED
    if whole_file:
        return Status.FILE_SKIPPED
    if skip.get("type") == "pytest.xfail":
        return Status.XFAILED
    origin = (skip.text or "").partition(":")[0]
    own = origin.endswith(name.partition("::")[0]) and not skip.get("message", "").startswith("got empty parameter set")
    return Status.SKIPPED if own else Status.DIVERTED
