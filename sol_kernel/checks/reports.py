"""Asks runners for a report, and reads JUnit XML."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from xml.etree import ElementTree

from sol_kernel.checks.outcomes import Outcome, Register, worst
from sol_kernel.checks.runners import RUNNERS, reportings
from sol_kernel.checks.runners.runner import Case, Command, Identity, ReportRequest
from sol_kernel.domain.jobs import Status, Tests
from sol_kernel.domain.testids import file_of

MAX_REPORT = 32 << 20
_ID_NUMBERS = 100_000  # few enough to say next to nothing of a secret
_ERROR_LINES = 3  # the last ones, which name the exception
_LONGEST_TEST_SECONDS = 86_400
_EMPTY_GROUPS = ("", "test")  # what runners call a suite or a class when there is none


class BadReport(Exception):
    """The report cannot be believed. The message says why."""


def with_reporting(argv: Sequence[str], request: ReportRequest) -> Command:
    """The command, with the variables that make the runners report every test into the request's folder."""
    command = Command(argv=tuple(argv))
    for reporting in reportings():
        command = reporting.ask(command, request)
    return command


def read_report(data: bytes, root: str, files: Collection[str], seconds: dict[str, float] | None = None) -> Tests:
    """Test ids and results, from one or more documents. Namesakes are numbered, so none hides another.

    `root` is where the tree lay during the run, and `files` are its paths. `seconds` is filled with the time that
    each of those files' tests took. Raises BadReport.
    """
    require_size(data)
    if b"<!ENTITY" in data:
        raise BadReport("the report declares entities")
    reader = _Reader(root, files)
    for document in _documents(data):
        reader.add(document)
    if seconds is not None:
        seconds.update(reader.seconds)
    return reader.register.tests


def require_size(data: bytes) -> None:
    """Raises BadReport if a report is over the limit."""
    if len(data) > MAX_REPORT:
        raise BadReport(f"the report is over {MAX_REPORT >> 20} MiB")


def reasons_not_run(data: bytes) -> list[str]:
    """The distinct errors, and then reasons for skipping, in a report that `read_report` has accepted."""
    errors = []
    skips = []
    for document in _documents(data):
        report = ElementTree.fromstring(document)
        for error in report.iter("error"):
            lines = (error.text or error.get("message", "")).strip().splitlines()
            errors.append("\n".join(lines[-_ERROR_LINES:]))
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


def _documents(data: bytes) -> list[bytes]:
    parts = re.split(rb"(?:(?<=</testsuites>)|(?<=</testsuite>))\s*(?=<\?xml)", data)
    return [part.strip() for part in parts if part.strip()]


def _seconds(case: ElementTree.Element) -> float:
    """Zero if the time makes no sense, as under a frozen clock."""
    with suppress(ValueError):
        seconds = float(case.get("time", 0))
        return seconds if 0 <= seconds <= _LONGEST_TEST_SECONDS else 0
    return 0


class _Reader:
    """Gathers the tests of one run's documents."""

    def __init__(self, root: str, files: Collection[str]) -> None:
        self.register = Register()
        self.seconds: dict[str, float] = {}  # by file
        self._root = root
        self._files = files
        self._dialects = [runner.dialect for runner in RUNNERS if runner.dialect]

    def add(self, document: bytes) -> None:
        try:
            outcomes = list(self._outcomes(ElementTree.fromstring(document), suites=[]))
        except (ElementTree.ParseError, RecursionError, LookupError, ValueError) as error:
            raise BadReport("the report is not well-formed XML") from error
        folder = self._root_folder([outcome.test for outcome in outcomes])
        listed_as: dict[str, str] = {}
        tests = self.register.tests
        for outcome in outcomes:
            if (file := folder + file_of(outcome.test)) in self._files:
                self.seconds[file] = self.seconds.get(file, 0) + outcome.seconds
            if outcome.test in listed_as and any(dialect.may_repeat(outcome.test) for dialect in self._dialects):
                test = listed_as[outcome.test]
                tests[test] = worst(tests[test], outcome.status)
            else:
                listed_as[outcome.test] = self.register.add(folder + outcome.test, outcome.status)

    def _root_folder(self, tests: Sequence[str]) -> str:
        for dialect in self._dialects:
            if folder := dialect.root_folder(tests, self._files):
                return folder
        return ""

    def _outcomes(self, element: ElementTree.Element, suites: list[str]) -> Iterator[Outcome]:
        for child in element:
            if child.tag == "testsuite":
                yield from self._outcomes(child, [*suites, self._attribute(child, "name")])
            elif child.tag == "testcase":
                identity = self._identify(self._case(child, suites))
                yield Outcome(test=identity.test, status=self._status(child, identity), seconds=_seconds(child))

    def _attribute(self, element: ElementTree.Element, name: str) -> str:
        return element.get(name, "").replace(f"{self._root}/", "")

    def _case(self, element: ElementTree.Element, suites: list[str]) -> Case:
        if "name" not in element.attrib:
            raise BadReport("the run was cut short in the middle of a test")
        return Case(
            name=self._attribute(element, "name"),
            classname=self._attribute(element, "classname"),
            file=self._attribute(element, "file"),
            suites=suites,
        )

    def _identify(self, case: Case) -> Identity:
        for dialect in self._dialects:
            if identity := dialect.identify(case, self._files):
                return identity
        if case.name in self._files:
            return Identity(test=case.name, is_whole_file=True)
        groups = [group for group in (*case.suites, case.classname) if group not in _EMPTY_GROUPS]
        title = " > ".join(dict.fromkeys([*groups, case.name]))
        return Identity(test=f"{case.file}::{title}" if case.file else title)

    def _status(self, case: ElementTree.Element, identity: Identity) -> Status:
        for dialect in self._dialects:
            if status := dialect.status(case, identity):
                return status
        if case.find("failure") is not None or case.find("error") is not None:
            return Status.UNLOADABLE if identity.is_whole_file else Status.FAILED
        if case.find("skipped") is None:
            return Status.PASSED
        # Plain JUnit does not say who asked for a skip, so it cannot count as the test's own.
        return Status.FILE_SKIPPED if identity.is_whole_file else Status.DIVERTED
