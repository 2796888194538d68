"""Reads what `cargo test` and `cargo nextest run` print."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field

from sol_kernel.checks.formats.crates import Crates
from sol_kernel.checks.outcomes import CUT_SHORT, Reading, Sources
from sol_kernel.domain.jobs import Status

_LINE = re.compile(
    r"^ +Running (?:unittests )?(?:(?P<root>\S+) \(|`)\S*/(?P<program>\w+)-[0-9a-f]{16}\b"
    r"|^ +Doc-tests (?P<library>\S+)$"
    r"|^running (?P<count>\d{1,9}) tests?$"
    r"|^test result: \w+\. (?P<passed>\d{1,9}) passed; (?P<failed>\d{1,9}) failed; (?P<ignored>\d{1,9}) ignored"
    r"|^(?P<details>failures|successes):\n(?P<listed>(?>(?:    \S.*\n)*))"
    # A program that a test starts may print before the name, or between the name and the verdict.
    r"|test (?P<test>\S{1,999}+(?: - .{1,300}?)?) ++\.\.\. (?P<verdict>ok$|FAILED$|ignored|bench:)?"
    r"|^(?P<target_failed>error: (?:doc)?test failed)",
    re.MULTILINE,
)
_MODE = re.compile(r" - (?:should panic|compile(?: fail)?)$")
_DOCTEST = re.compile(r"(?P<file>\S+) - (?P<item>.*?) ?\(line (?P<line>\d{1,9})\)")
_UNCOMPILED = re.compile(r'^error: could not compile `(\S+)`(?: \((\w+)(?: "(\S+)")?)?', re.MULTILINE)
_COMPILER_ERROR = re.compile(r"^error(?:\[E\d+\])?: .*", re.MULTILINE)
_NEXTEST_LINE = re.compile(
    r"^ ++(?:(?P<start>Starting \d+ tests? across)"
    r"|(?P<end>Summary) \[.{1,20}\] +(?P<of_more>\d+/)?"
    r"|(?:TRY \d+ )?(?P<verdict>[A-Z][A-Z+ -]{2,14}?) \[[ \d.s]*\] (?:\(.{1,20}?\) )?(?P<binary>\S+) +(?P<test>\S+)$)",
    re.MULTILINE,
)
_NEXTEST_STATUSES = {"PASS": Status.PASSED, "LEAK": Status.PASSED, "SKIP": Status.SKIPPED}
_NEXTEST_NEWS = ("START", "SLOW", "RETRY", "DELAY", "TERMINATING")  # these end no test
_STATUSES = {"ok": Status.PASSED, "bench:": Status.PASSED, "FAILED": Status.FAILED, "ignored": Status.SKIPPED}
_OUTSIDE_TESTS = "a target failed outside its tests"


@dataclass(kw_only=True)
class _Run:
    """One run of the test harness."""

    program: str | None  # None for documentation, and where cargo did not say
    root: str | None
    count: int
    tests: dict[str, Status | None] = field(default_factory=dict)  # None where other text hid the verdict
    in_details: bool = False  # the tests' own output follows, which may look like anything
    failed: int | None = None  # by its summary


def read(output: str, sources: Sources) -> Reading:
    reading = Reading()
    crates = Crates(sources)
    runs = _runs(output, reading)
    if any(run.count and run.failed is not None and not run.tests for run in runs):
        return Reading()  # the harness was told to print dots
    for run in runs:
        _add_run(reading, run, crates, sources)
    _add_nextest(reading, output, crates)

    error = _COMPILER_ERROR.search(output)
    for package, kind, name in dict.fromkeys(_UNCOMPILED.findall(output)):
        files = crates.files_with_tests(package, kind or "lib", name)
        for file in files:
            reading.add_file(file, Status.UNLOADABLE, error[0] if error else "")
        if reading.outcomes and not files:
            reading.problem = _OUTSIDE_TESTS
    return reading


def _runs(output: str, reading: Reading) -> list[_Run]:
    runs: list[_Run] = []
    of_target: list[_Run] = []
    program = None
    root = None
    run = None  # until its summary
    for line in _LINE.finditer(output):
        if line["program"] or line["library"]:
            if run and run.in_details:
                continue
            program = line["program"]
            root = line["root"]
            of_target = []
            run = None
        elif line["count"] and not run:
            run = _Run(program=program, root=root, count=int(line["count"]))
            runs.append(run)
            of_target.append(run)
        elif line["target_failed"] and not (run and run.in_details):
            if not any(earlier.failed for earlier in of_target):
                reading.problem = _OUTSIDE_TESTS
        elif run and _take(run, line):
            run = None
    return runs


def _take(run: _Run, line: re.Match[str]) -> bool:
    """Add a line to the run. Returns whether it was the last."""
    if line["test"] and not run.in_details:
        run.tests[_MODE.sub("", line["test"])] = _STATUSES.get(line["verdict"])
    elif line["details"]:
        run.in_details = True
        listed = map(str.strip, line["listed"].splitlines()) if line["details"] == "failures" else ()
        for name in listed:
            if name in run.tests and not run.tests[name]:
                run.tests[name] = Status.FAILED
    elif line["passed"] and sum(map(int, line.group("passed", "failed", "ignored"))) == run.count:
        run.failed = int(line["failed"])
        return True
    return False


def _add_run(reading: Reading, run: _Run, crates: Crates, sources: Sources) -> None:
    hidden = Status.FAILED if run.failed is None else Status.PASSED
    tests = {name: status or hidden for name, status in run.tests.items()}
    if run.failed is None:
        reading.problem = CUT_SHORT
    elif len(tests) < run.count or list(tests.values()).count(Status.FAILED) != run.failed:
        reading.problem = "the tests that were named do not match the harness's own count"

    target = crates.target_that_ran(run.program, run.root, tests) if run.program else None
    examples = []
    for name, status in sorted(tests.items()):
        if example := _DOCTEST.fullmatch(name):
            examples.append((example, status))
        else:
            reading.add(crates.file_of(target, name) if target else None, name, status)
    # An edit above an example moves it, so only its place among those of its item names it.
    for example, status in sorted(examples, key=lambda pair: int(pair[0]["line"])):
        title = f"{example['item']} (doc)".strip()
        file = sources.find(example["file"])
        reading.add(file, title if file else f"{posixpath.normpath(example['file'])} > {title}", status)


def _add_nextest(reading: Reading, output: str, crates: Crates) -> None:
    tests: dict[tuple[str, str], Status] | None = None  # of the run that is under way
    for line in _NEXTEST_LINE.finditer(output):
        if line["start"]:
            tests = {} if tests is None else tests
        elif tests is None:
            continue
        elif line["end"]:
            for (binary, name), status in sorted(tests.items()):
                reading.add(_nextest_file(crates, binary, name), name, status)
            if line["of_more"]:
                reading.problem = CUT_SHORT
            tests = None
        elif not line["verdict"].startswith(_NEXTEST_NEWS):  # the last try counts
            tests[line["binary"], line["test"]] = _NEXTEST_STATUSES.get(line["verdict"], Status.FAILED)
    if tests is not None:
        reading.problem = CUT_SHORT


def _nextest_file(crates: Crates, binary: str, test: str) -> str | None:
    """A binary is named `PACKAGE`, `PACKAGE::TEST` or `PACKAGE::KIND/NAME`."""
    package, _, rest = binary.partition("::")
    kind, _, name = rest.rpartition("/")
    target = crates.target_named(package, kind or ("test" if name else "lib"), name)
    return crates.file_of(target, test) if target else None
